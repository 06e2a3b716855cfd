import { expect, test } from 'vitest';
import { chart } from '../../bench/chart.ts';
import { Bench, FLOOR, PRODUCT, type Metric, type Settings } from '../../bench/scenario.ts';
import { median, percentile } from '../../bench/statistics.ts';
import { table } from '../../bench/table.ts';

const settings: Settings = { command: [], peers: [], scale: 1, rounds: undefined, only: undefined, patienceMs: 20 };
const latency: Metric = { title: 'A <new> Service', unit: 'ms', target: { ratio: 1.5 } };
const never = () => new Promise(() => {});

function measured(samples: Record<string, number[]>, metric = latency): Bench {
  const bench = new Bench(settings);
  for (const [name, values] of Object.entries(samples)) for (const value of values) bench.record(metric, name, value);
  return bench;
}

test('medians and percentiles do not depend on the order of the samples', () => {
  expect(median([100, 9, 20])).toBe(20);
  expect(median([100, 9, 20, 30])).toBe(25);
  expect([10, 50, 99].map((percent) => percentile([100, 9, 20], percent))).toEqual([9, 20, 100]);
});

test.each([
  { ours: [12, 15, 40], cell: '15 ms (12–40), 1.50×', verdict: 'met' },
  { ours: [15.1], cell: '15.1 ms, 1.51×', verdict: 'missed' },
  { ours: [2500, 900, 2600], cell: '2.5 s (0.9–2.6), 250×', verdict: 'missed' },
  { ours: [Infinity], cell: 'over 20 ms', verdict: 'missed' },
])('the table shows $cell as $verdict', ({ ours, cell, verdict }) => {
  const row = table(measured({ [PRODUCT]: ours, [FLOOR]: [10] }).rows, 20).split('\n')[2]!;
  expect(row.split(/ *\| */).slice(1, -1)).toEqual([latency.title, '10 ms', cell, `≤ 1.5×: ${verdict}`]);
});

test('a target is not judged without the floor to judge it by', () => {
  const text = table(measured({ [PRODUCT]: [1] }).rows, 20);

  expect(text).toContain(latency.title);
  expect(text).not.toMatch(/met|missed/);
});

test('each round starts with the next contender, and a peer runs once', async () => {
  const order: string[] = [];
  const contenders = [{ name: 'a' }, { name: 'peer', once: true }, { name: 'b' }];
  await new Bench(settings).interleave(3, contenders, async ({ name }) => void order.push(name));
  expect(order).toEqual(['a', 'b', 'b', 'a', 'a', 'b', 'peer']);
});

test('a peer that takes too long is recorded as that, and the product taking too long fails the scenario', async () => {
  const bench = new Bench(settings);
  const hang = ({ name }: { name: string }) => bench.time(latency, name, never);
  await bench.interleave(1, [{ name: 'peer' }], hang);
  expect(bench.rows[0]?.samples.get('peer')).toEqual([Infinity]);
  await expect(bench.interleave(1, [{ name: PRODUCT }], hang)).rejects.toThrow('took more than 20 ms');
});

test('the chart draws a longer bar for a slower contender, and escapes titles', () => {
  const svg = chart(measured({ [FLOOR]: [10], [PRODUCT]: [12], peer: [1000] }).rows, 20);
  const widths = [...svg.matchAll(/<rect x="350" y="\d+" width="(\d+)"/g)].map(([, width]) => Number(width));
  expect(widths).toHaveLength(2);
  expect(widths[1]).toBeGreaterThan(widths[0]!);
  expect(svg).toContain('A &lt;new> Service');
  expect(svg).toContain('100×, 1 s');
});
