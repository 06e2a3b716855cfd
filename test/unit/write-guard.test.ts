import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { WriteGuard } from '../../src/safety/write-guard.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Tries a write, and says whether it was made or why not. */
function attempt(guard: WriteGuard, { key = 'a', change = 'same' } = {}): Promise<string> {
  return guard.write(key, 'this Node', change, async () => 'written').catch(({ reason }) => reason);
}

async function contested(): Promise<WriteGuard> {
  const guard = new WriteGuard();
  for (let count = 0; count < 4; count++) expect(await attempt(guard)).toBe('written');
  expect(await attempt(guard)).toBe('Contested');
  return guard;
}

test('a change that keeps being undone is made four times, then at gaps that double up to 5 minutes', async () => {
  const guard = await contested();

  for (const seconds of [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]) {
    vi.advanceTimersByTime(seconds * 1000 - 1);
    expect(await attempt(guard)).toBe('Contested');
    vi.advanceTimersByTime(1);
    expect(await attempt(guard)).toBe('written');
  }
});

test('another object, or another change to the same one, is not slowed', async () => {
  const guard = await contested();

  expect(await attempt(guard, { key: 'b' })).toBe('written');
  expect(await attempt(guard, { change: 'other' })).toBe('written');
  expect(await attempt(guard)).toBe('written');
});

test('a write that the server refuses does not count', async () => {
  const guard = new WriteGuard();
  const refused = () => guard.write('a', 'this Node', 'same', () => Promise.reject(new Error('forbidden')));

  for (let count = 0; count < 10; count++) await expect(refused()).rejects.toThrow('forbidden');

  expect(await attempt(guard)).toBe('written');
});

test('a fight is forgotten after 15 quiet minutes', async () => {
  const guard = await contested();

  vi.advanceTimersByTime(15 * 60_000);

  for (let count = 0; count < 4; count++) expect(await attempt(guard)).toBe('written');
});
