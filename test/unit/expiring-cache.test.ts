import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ExpiringCache } from '../../src/lib/expiring-cache.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const value = (text: string) => async () => text;
const failure = () => Promise.reject(new Error('down'));

test('callers of one key share one load, and other keys have their own', async () => {
  const cache = new ExpiringCache<string>({ valueMs: () => 0, failureMs: 0 });

  const results = [cache.get('a', value('first')), cache.get('a', value('second')), cache.get('b', value('third'))];

  expect(await Promise.all(results)).toEqual(['first', 'first', 'third']);
  expect(cache.size).toBe(0);
});

test('a value is kept for its own time, counted from the end of its load', async () => {
  const cache = new ExpiringCache<string>({ valueMs: (text) => (text === 'lasting' ? Infinity : 100), failureMs: 0 });
  void cache.get('a', () => new Promise((resolve) => setTimeout(resolve, 500, 'slow')));
  void cache.get('b', value('lasting'));

  await vi.advanceTimersByTimeAsync(599);
  expect(await cache.get('a', value('new'))).toBe('slow');
  await vi.advanceTimersByTimeAsync(1);

  expect([cache.has('a'), cache.has('b')]).toEqual([false, true]);
  expect(await cache.get('a', value('new'))).toBe('new');
});

test('a failure is kept for failureMs, and then the load is tried again', async () => {
  const cache = new ExpiringCache<string>({ valueMs: () => 1_000, failureMs: 50 });
  await expect(cache.get('a', failure)).rejects.toThrow('down');

  await expect(cache.get('a', value('up'))).rejects.toThrow('down');
  await vi.advanceTimersByTimeAsync(50);

  expect(await cache.get('a', value('up'))).toBe('up');
});

test('with serveStale, an expired value answers until a successor has loaded, even through a failure', async () => {
  const cache = new ExpiringCache<string>({ valueMs: () => 100, failureMs: 50, serveStale: true });
  await cache.get('a', value('old'));

  await vi.advanceTimersByTimeAsync(100);
  expect(await cache.get('a', failure)).toBe('old');
  await vi.advanceTimersByTimeAsync(49);
  expect(await cache.get('a', value('too early'))).toBe('old');
  await vi.advanceTimersByTimeAsync(1);
  expect(await cache.get('a', value('new'))).toBe('old');

  expect(await cache.get('a', value('newer'))).toBe('new');
});

test('with serveStale, a first load that fails is not served for ever', async () => {
  const cache = new ExpiringCache<string>({ valueMs: () => 100, failureMs: 0, serveStale: true });
  await expect(cache.get('a', failure)).rejects.toThrow('down');

  expect(await cache.get('a', value('up'))).toBe('up');
});
