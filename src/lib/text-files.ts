import { readFileSync } from 'node:fs';
import { LineCounter, parseDocument } from 'yaml';

/** A UTF-8 file's text, without its byte order mark. */
export function readText(file: string): string {
  return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
}

/**
 * Parses YAML or JSON. An error gives the place and the kind of fault and quotes nothing, since these files hold keys.
 * With `scalarsAsText`, every scalar is the string that was typed, so `1.10` and `007` survive.
 */
export function parseYaml(text: string, { scalarsAsText = false } = {}): unknown {
  const lineCounter = new LineCounter();
  const scalars = scalarsAsText ? { schema: 'failsafe', customTags: ['null' as const] } : {};
  // A lone carriage return ends a line in YAML, and the library would read on past it.
  const document = parseDocument(text.replace(/\r\n?/g, '\n'), {
    lineCounter,
    prettyErrors: false,
    merge: true,
    ...scalars,
  });
  const [error] = document.errors;
  try {
    if (!error) return document.toJS();
  } catch {
    throw new Error('not valid YAML: an alias or a merge cannot be followed; quote a value that starts with *');
  }
  const { line, col } = lineCounter.linePos(error.pos[0]);
  const hint = error.code.endsWith('IMPLICIT_KEY') ? '; expected one "key: value" to a line, with a plain space' : '';
  const fault = error.code.toLowerCase().replaceAll('_', ' ');
  throw new Error(`not valid YAML at line ${line}, column ${col}: ${fault}${hint}`);
}
