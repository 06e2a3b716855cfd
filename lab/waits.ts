import { pause } from '../src/lib/time.ts';

const TIMEOUT_MS = 45_000;

/** Repeats `check` until it neither throws nor returns false, and returns its value. In the end it throws as `check` did. */
export async function eventually<T>(check: () => T | Promise<T>, { timeoutMs = TIMEOUT_MS } = {}): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (let waitMs = 5; ; waitMs = Math.min(waitMs * 2, 100)) {
    try {
      return await attempt(check);
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    await pause(waitMs);
  }
}

/** Repeats `find` until it returns something. */
export function found<T>(what: string, find: () => T | undefined | Promise<T | undefined>): Promise<T> {
  return eventually(async () => {
    const value = await find();
    if (value === undefined) throw new Error(`gave up waiting for ${what}`);
    return value;
  });
}

/** Repeats `check` for a while, and fails as soon as it throws or returns false. For what must not happen. */
export async function consistently(check: () => unknown, { forMs = 1_000 } = {}): Promise<void> {
  const deadline = performance.now() + forMs;
  while (performance.now() < deadline) {
    await attempt(check);
    await pause(100);
  }
  await attempt(check);
}

async function attempt<T>(check: () => T | Promise<T>): Promise<T> {
  const value = await check();
  if (value === false) throw new Error(`this does not hold: ${check.toString()}`);
  return value;
}
