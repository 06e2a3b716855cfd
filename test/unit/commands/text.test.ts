import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { doctorText } from '../../../src/commands/doctor/text.ts';
import { table, wrap } from '../../../src/commands/report/layout.ts';
import { withProgress } from '../../../src/commands/report/progress.ts';

afterEach(() => vi.useRealTimers());

test('columns line up, an empty cell is a dash, and a column with nothing in it is left out', () => {
  const rows = [{ name: 'a-long-name', count: 0 }, { name: 'b' }];

  expect(table(rows, { NAME: ({ name }) => name, HOST: () => undefined, COUNT: ({ count }) => count })).toBe(
    ['NAME         COUNT', 'a-long-name  0', 'b            -'].join('\n'),
  );
});

test("a tenant's text can neither steer the terminal nor add a row", () => {
  const text = fc.string({ unit: fc.constantFrom('a', ' ', '\n', '\r', '\u001B', '\u009B', '\u202E', '[2J') });
  fc.assert(
    fc.property(text, (message) => {
      const printed = [table([`x${message}`], { CELL: (cell) => cell }), wrap('* ', message, 1000)].join('\n');
      expect(printed).toMatch(/^CELL\n[ -~]*\n[ -~]*$/);
    }),
    { seed: 1 },
  );
});

test('a finding is wrapped to the terminal, with its first ten items and its fix', () => {
  const items = Array.from({ length: 500 }, (_, at) => `worker-${at}`);
  const finding = {
    check: 'Nodes',
    result: 'failed' as const,
    detail: 'No machine matches. '.repeat(10),
    items,
    fix: 'Do this.',
  };

  const lines = doctorText([finding], 80).split('\n');

  expect(Math.max(...lines.map(({ length }) => length))).toBeLessThanOrEqual(80);
  expect(lines.slice(-5).map((line) => line.trim())).toEqual([
    '- worker-9',
    '- and 490 more (see -o json)',
    'Fix: Do this.',
    '',
    '0 ok, 0 warnings, 1 failed.',
  ]);
});

test.each([
  ['quick work shows none', true, 900, /^$/],
  ['a pipe gets a line now and then', false, 7_000, /^Listing \(1 s\)\nListing \(6 s\)\n$/],
  ['a terminal gets one line, which is erased at the end', true, 7_000, /^[^\n]*Listing \(7 s\)\r.\[K$/],
])('progress: %s', async (_, isTTY, ms, expected) => {
  vi.useFakeTimers();
  let written = '';

  await withProgress({ isTTY, write: (text) => (written += text) }, async (progress) => {
    progress('Listing');
    await vi.advanceTimersByTimeAsync(ms);
  });

  expect(written).toMatch(expected);
});
