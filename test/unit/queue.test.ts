import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Queue } from '../../src/controller/queue.ts';
import { TerminalError } from '../../src/events/errors.ts';
import { createLogger } from '../../src/telemetry/log.ts';
import { createMetrics } from '../../src/telemetry/metrics.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Each reconcile takes 10 ms, and is recorded as `key@start`. */
function recorded(workers, result = (_key) => 'done') {
  const stop = new AbortController();
  const calls: string[] = [];
  const began = Date.now();
  const reconcile = async (key) => {
    calls.push(`${key}@${Date.now() - began}`);
    await new Promise((resolve) => setTimeout(resolve, 10));
    return result(key);
  };
  const metrics = createMetrics().forTenant(undefined, stop.signal);
  const queue = new Queue({ name: 'test', workers, reconcile, log: createLogger('silent'), metrics }, stop.signal);
  const errors = async () => (await metrics.reconcileErrors.get()).values[0]?.value ?? 0;
  return { queue, calls, stop, errors };
}

test('keys run in order, once however often they were added, on no more than the workers', async () => {
  const { queue, calls } = recorded(2);
  for (const key of 'abacb') queue.add(key);
  await vi.runAllTimersAsync();
  expect(calls).toEqual(['a@0', 'b@0', 'c@10']);
});

test('a key that is added while it runs runs once more, afterwards', async () => {
  const { queue, calls } = recorded(2);
  queue.add('a');
  await vi.advanceTimersByTimeAsync(5);
  queue.add('a');
  queue.add('a');
  await vi.runAllTimersAsync();
  expect(calls).toEqual(['a@0', 'a@10']);
});

test('a key that waits holds no worker', async () => {
  const { queue, calls } = recorded(1, (key) => (key === 'a' ? { afterMs: 100 } : 'done'));
  queue.add('a');
  queue.add('b');
  await vi.advanceTimersByTimeAsync(150);
  expect(calls).toEqual(['a@0', 'b@10', 'a@110']);
});

test('a key that fails backs off to about two tries a minute', async () => {
  const { queue, calls } = recorded(1, () => Promise.reject(new Error('down')));
  queue.add('a');
  await vi.advanceTimersByTimeAsync(60_000);
  const early = calls.length;
  await vi.advanceTimersByTimeAsync(60_000);
  expect(early).toBeLessThan(12);
  expect(calls.length - early).toBeOneOf([2, 3]);
});

test('a failure is counted each time that it is retried, and a terminal one is neither retried nor counted', async () => {
  const typo = new TerminalError({ reason: 'InvalidSourceRange', message: 'A typo.' });
  const terminal = recorded(1, () => Promise.reject(typo));
  const retried = recorded(1, () => Promise.reject(new Error('down')));
  for (const { queue } of [terminal, retried]) queue.add('a');
  await vi.advanceTimersByTimeAsync(10_000);
  expect([terminal.calls, await terminal.errors()]).toEqual([['a@0'], 0]);
  expect(await retried.errors()).toBeGreaterThan(4);
});

test('stopping waits for the work in hand, and starts no more', async () => {
  const { queue, calls, stop } = recorded(1);
  queue.add('a');
  queue.add('b');
  await vi.advanceTimersByTimeAsync(5);
  stop.abort();
  const stopped = vi.fn();
  void queue.stopped().then(stopped);
  await vi.advanceTimersByTimeAsync(4);
  expect(stopped).not.toHaveBeenCalled();
  await vi.runAllTimersAsync();
  expect([stopped.mock.calls.length, calls]).toEqual([1, ['a@0']]);
});
