import { KnownError } from '../events/errors.ts';
import { digestOf } from '../lib/digest.ts';

const FREE_REPEATS = 4;
const MAX_GAP_MS = 5 * 60_000;
const FORGET_AFTER_MS = 3 * MAX_GAP_MS;

/** Keeps us from fighting another writer: a change that keeps being undone is made again at ever longer gaps. */
export class WriteGuard {
  /** The last successful write under each key, oldest first. */
  readonly #writes = new Map<string, { change: string; repeats: number; at: number }>();
  readonly #advice: string;

  /** `advice` ends the `Contested` message, and tells the user how to find the other writer. */
  constructor(advice = 'Find it in metadata.managedFields and stop it.') {
    this.#advice = advice;
  }

  /**
   * Runs `write`, or throws `Contested` when the same `change` has been written too often. `what` names the object in
   * that message. Only a write that succeeds is counted, so `write` must throw when the server refuses it.
   */
  async write<T>(key: string, what: string, change: unknown, write: () => Promise<T>): Promise<T> {
    const now = performance.now();
    for (const [old, { at }] of this.#writes) {
      if (now - at < FORGET_AFTER_MS) break;
      this.#writes.delete(old);
    }
    const digest = digestOf(change);
    const last = this.#writes.get(key);
    const repeats = last?.change === digest ? last.repeats + 1 : 0;
    if (last && repeats >= FREE_REPEATS && now - last.at < Math.min(1000 * 2 ** (repeats - FREE_REPEATS), MAX_GAP_MS)) {
      throw new KnownError({
        reason: 'Contested',
        message: `Something else keeps changing ${what}, so repairs are slowed. ${this.#advice}`,
      });
    }
    const result = await write();
    this.#writes.delete(key);
    this.#writes.set(key, { change: digest, repeats, at: now });
    return result;
  }
}
