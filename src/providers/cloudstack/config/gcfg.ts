export interface GcfgEntry {
  line: number;
  /** The section and the key are in lower case. The section is undefined for a line above the first header. */
  section: string | undefined;
  key: string;
  value: string;
}

const SECTION = /^\[\s*([^\]]*?)\s*\]\s*(?:[;#].*)?$/;
const ASSIGNMENT = /^([A-Za-z][\w-]*)\s*(?:=\s*(.*)|[;#].*)?$/;
const VALUE = /^((?:"(?:[^"\\]|\\.)*"|[^";#])*)(?:[;#].*)?$/;

/**
 * Reads INI as Go's gcfg does. The `ini` package cannot: it cuts `"a;b" ; note` at the first semicolon, and skips lines
 * that it does not understand. A problem gives its line and quotes nothing, since the file holds keys.
 */
export function parseGcfg(text: string): { entries: GcfgEntry[]; problems: string[] } {
  const entries: GcfgEntry[] = [];
  const problems: string[] = [];
  let section: string | undefined;
  for (const [index, untrimmed] of text.split(/\r\n|\r|\n/).entries()) {
    const [line, content] = [index + 1, untrimmed.trim()];
    if (/^([;#]|$)/.test(content)) continue;
    const header = SECTION.exec(content)?.[1];
    // A key alone is a boolean that is set.
    const [, key, written = 'true'] = ASSIGNMENT.exec(content) ?? [];
    const value = VALUE.exec(written)?.[1];
    if (header !== undefined) section = header.toLowerCase();
    else if (key === undefined) problems.push(`line ${line}: expected [Global] or key = value`);
    else if (value === undefined) problems.push(`line ${line}: a double quote is not closed`);
    else entries.push({ line, section, key: key.toLowerCase(), value: unquote(value.trim()) });
  }
  return { entries, problems };
}

function unquote(value: string): string {
  return (
    /^'(.*)'$/.exec(value)?.[1] ??
    value.replace(/"((?:[^"\\]|\\.)*)"/g, (_, quoted: string) => quoted.replace(/\\(["\\])/g, '$1'))
  );
}
