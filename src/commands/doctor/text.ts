import type { Finding } from '../../cloud/diagnostics.ts';
import { counted } from '../../lib/words.ts';
import { firstFew, paragraphs, printable, wrap } from '../report/layout.ts';

const RESULTS = { ok: 'ok', warning: 'WARNING', failed: 'FAILED' };
/** A check whose name is longer than this, such as one named after a Service, has its name on a line of its own. */
const MAX_CHECK_WIDTH = 26;

export function doctorText(findings: Finding[], width: number): string {
  const checkWidth = findings.reduce(
    (widest, { check }) => (check.length > MAX_CHECK_WIDTH ? widest : Math.max(widest, check.length)),
    5,
  );
  const lead = (result: string, check: string): string =>
    `${result.padEnd(7)}  ${printable(check).padEnd(checkWidth)}  `;
  const indent = lead('', '');
  const rows = findings.flatMap(({ check, result, detail, items = [], fix, isHarm }) => [
    ...(check.length > checkWidth
      ? [lead(RESULTS[result], check).trimEnd(), wrap(indent, detail, width)]
      : [wrap(lead(RESULTS[result], check), detail, width)]),
    ...(isHarm ? items : firstFew(items)).map((item) => wrap(`${indent}- `, item, width)),
    ...(fix ? [wrap(`${indent}Fix: `, fix, width)] : []),
  ]);
  const count = (wanted: Finding['result']): number => findings.filter(({ result }) => result === wanted).length;
  const summary = `${count('ok')} ok, ${counted(count('warning'), 'warning')}, ${count('failed')} failed.`;
  return paragraphs([`${lead('RESULT', 'CHECK')}DETAIL`, ...rows].join('\n'), summary);
}
