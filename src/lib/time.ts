import { setTimeout as delay } from 'node:timers/promises';

/** Waits, and returns early without throwing when `signal` aborts. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await delay(ms, undefined, { signal }).catch(() => {});
}

/** Resolves when `signal` aborts. */
export function aborted(signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => signal.addEventListener('abort', () => resolve(), { once: true }));
}

/** How long to wait after the given number of failures in a row: doubling, capped, and jittered. */
export function backoff(failures: number, firstMs: number, capMs: number): number {
  return Math.min(firstMs * 2 ** (failures - 1), capMs) * (0.75 + Math.random() / 4);
}

/** Calls `task` every `ms` until `signal` aborts. */
export function every(ms: number, signal: AbortSignal, task: () => void): void {
  const timer = setInterval(task, ms);
  void aborted(signal).then(() => clearInterval(timer));
}

/** Settles as `work` does, or rejects once `ms` have passed. The work itself goes on. */
export function within<T>(ms: number, what: string, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`${what} took more than ${ms} ms`)), ms);
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
