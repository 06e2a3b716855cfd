import { TerminalError } from '../events/errors.ts';
import { hasCode } from '../kube/api-error.ts';
import { messageOf } from '../lib/errors.ts';
import { aborted, backoff } from '../lib/time.ts';
import type { TenantTelemetry } from '../telemetry/telemetry.ts';

/**
 * What a reconcile that did not fail asks for: nothing more, another look after a delay, or another look after a delay
 * that grows each time. A reconcile that fails throws, and is retried with back-off unless its error is terminal.
 */
export type Result = 'done' | { afterMs: number } | 'backOff';

export interface QueueOptions extends TenantTelemetry {
  name: string;
  workers: number;
  reconcile: (key: string) => Promise<Result>;
}

interface Running {
  work?: Promise<void>;
  /** Whether the key was added again since the work began. */
  again: boolean;
}

const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 30_000;

/** Reconciles keys in the order that they came, each on one worker at a time, however often it is added meanwhile. */
export class Queue {
  readonly #options: QueueOptions;
  readonly #signal: AbortSignal;
  /** The keys in order of arrival. A key that is running stays out of it, so that taking the next one costs O(1). */
  readonly #waiting = new Set<string>();
  readonly #running = new Map<string, Running>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #failures = new Map<string, number>();

  constructor(options: QueueOptions, signal: AbortSignal) {
    this.#options = options;
    this.#signal = signal;
  }

  add(key: string): void {
    if (this.#signal.aborted) return;
    const running = this.#running.get(key);
    if (running) {
      running.again = true;
    } else {
      // Work starts once the current batch of watch events is in the caches.
      if (this.#waiting.size === 0) queueMicrotask(() => this.#dispatch());
      this.#waiting.add(key);
    }
  }

  /** How many reconciles of the key have backed off in a row. When it is not zero, a retry is on its way. */
  failures(key: string): number {
    return this.#failures.get(key) ?? 0;
  }

  /** Resolves when the signal has aborted and the work in hand has ended. */
  async stopped(): Promise<void> {
    await aborted(this.#signal);
    for (const timer of this.#timers.values()) clearTimeout(timer);
    this.#waiting.clear();
    this.#dispatch();
    for (const { work } of this.#running.values()) await work;
  }

  #dispatch(): void {
    const { workers, metrics, name } = this.#options;
    for (const key of this.#waiting) {
      if (this.#running.size >= workers || this.#signal.aborted) break;
      this.#waiting.delete(key);
      const running: Running = { again: false };
      this.#running.set(key, running);
      running.work = this.#run(key).then(() => {
        this.#running.delete(key);
        if (running.again && !this.#signal.aborted) this.#waiting.add(key);
        this.#dispatch();
      });
    }
    metrics.queueDepth.set({ queue: name }, this.#waiting.size);
  }

  async #run(key: string): Promise<void> {
    const { log, name } = this.#options;
    clearTimeout(this.#timers.get(key));
    this.#timers.delete(key);
    let result = await this.#options.reconcile(key).catch((error: unknown) => this.#onError(key, error));
    if (this.#signal.aborted) return;
    if (result === 'backOff') {
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      result = { afterMs: backoff(failures, FIRST_RETRY_MS, MAX_RETRY_MS) };
      log.debug({ queue: name, key, failures }, 'backing off');
    } else if (this.#failures.delete(key)) {
      log.debug({ queue: name, key }, 'no longer backing off');
    }
    if (result === 'done') return;
    const timer = setTimeout(() => this.add(key), Math.max(result.afterMs, 1));
    this.#timers.set(key, timer);
  }

  #onError(key: string, error: unknown): Result {
    if (error instanceof TerminalError) return 'done';
    const { log, metrics, name } = this.#options;
    // A conflict only means that our copy of the object was a moment old.
    const isExpected = hasCode(error, 409) || this.#signal.aborted;
    if (!isExpected) metrics.reconcileErrors.inc({ queue: name });
    log[isExpected ? 'debug' : 'warn']({ queue: name, key, error: messageOf(error) }, 'will retry');
    return 'backOff';
  }
}
