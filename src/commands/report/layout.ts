const GAP = '  ';
const SHOWN_ITEMS = 10;

/** Tenants write some of the text that is shown, so control characters must not reach the operator's terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\u2028\u2029]+/gu, ' ');
}

/** Columns as kubectl sets them. An empty cell is a dash, and a column that is empty throughout is left out. */
export function table<Row>(rows: Row[], columns: Record<string, (row: Row) => string | number | undefined>): string {
  const filled = Object.entries(columns).flatMap(([heading, cellOf]) => {
    const cells = rows.map((row) => printable(String(cellOf(row) ?? '')));
    if (!cells.some(Boolean)) return [];
    const width = cells.reduce((widest, cell) => Math.max(widest, cell.length), heading.length);
    return [[heading, ...cells].map((cell) => (cell || '-').padEnd(width))];
  });
  const line = (at: number): string => filled.map((cells) => cells[at]).join(GAP);
  return Array.from({ length: rows.length + 1 }, (_, at) => line(at).trimEnd()).join('\n');
}

/** Breaks text between words. The first line starts with `lead`, and the others hang under its end. */
export function wrap(lead: string, text: string, width: number): string {
  const room = Math.max(width - lead.length, 40);
  const lines: string[] = [];
  for (const word of printable(text).split(' ').filter(Boolean)) {
    const last = lines.pop();
    if (last === undefined) lines.push(word);
    else lines.push(...(last.length + 1 + word.length <= room ? [`${last} ${word}`] : [last, word]));
  }
  return lead + lines.join(`\n${' '.repeat(lead.length)}`);
}

/** Returns the first few items, followed by a line that says how many are left out. */
export function firstFew(items: string[]): string[] {
  const more = items.length - SHOWN_ITEMS;
  return more > 1 ? [...items.slice(0, SHOWN_ITEMS), `and ${more} more (see -o json)`] : items;
}

export function paragraphs(...blocks: (string | false | undefined)[]): string {
  return blocks.filter(Boolean).join('\n\n');
}
