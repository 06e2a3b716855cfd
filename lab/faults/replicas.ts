import assert from 'node:assert/strict';
import type { Deployment } from '../deployment.ts';
import type { Product } from '../product.ts';

export const LEASE_MS = 2_000;

export const SHORT_LEASE = [
  `--leader-elect-lease-duration=${LEASE_MS}ms`,
  '--leader-elect-renew-deadline=1500ms',
  '--leader-elect-retry-period=200ms',
];

/** By its own log, so a frozen process still seems to lead. */
export function leads({ stderr }: Product): boolean {
  return stderr.lastIndexOf('"msg":"leading"') > stderr.lastIndexOf('"msg":"lost the Lease"');
}

/** The product's replicas, and what their kubelet does. */
export class Replicas {
  readonly all: Deployment[];
  readonly #ended = new Set<Product>();
  readonly #frozen = new Set<Product>();

  constructor(all: Deployment[]) {
    this.all = all;
  }

  /** The one at work or, between leaders, any that runs. */
  leader(): Product | undefined {
    const awake = this.all.map((one) => one.process).filter((one) => !this.#ended.has(one) && !this.#frozen.has(one));
    return awake.find(leads) ?? awake[0];
  }

  end(process: Product | undefined, signal: 'SIGKILL' | 'SIGTERM'): void {
    if (!process?.running) return;
    this.#ended.add(process);
    process.signal(signal);
  }

  /** Returns what wakes it. */
  freeze(process: Product | undefined): () => void {
    if (!process) return () => {};
    this.#frozen.add(process);
    process.signal('SIGSTOP');
    return () => {
      this.#frozen.delete(process);
      process.signal('SIGCONT');
    };
  }

  /** Starts again those that were ended. One that is still shutting down has had its grace period. */
  async revive(): Promise<void> {
    for (const replica of this.all.filter(({ process }) => this.#ended.has(process))) {
      await replica.kill();
      await replica.start({ wait: false });
    }
  }

  /**
   * The work that a leader will try again, each as a queue's name and a key. A back-off can outlast any quiet period, so
   * this follows each key in the debug log instead of counting retries.
   */
  backingOff(): string[] {
    return this.all.flatMap(({ process }) => {
      const keys = new Set<string>();
      for (const { msg, queue, key } of process.logs) {
        if (msg === 'leading' || msg === 'lost the Lease') keys.clear();
        if (msg === 'backing off') keys.add(`${String(queue)} ${String(key)}`);
        if (msg === 'no longer backing off') keys.delete(`${String(queue)} ${String(key)}`);
      }
      return [...keys];
    });
  }

  /** What the running processes have failed at outside their queues since `time`, such as a watch or a renewal of the Lease. */
  failuresSince(time: Date): string[] {
    return this.all
      .flatMap(({ process }) => process.logs)
      .filter((record) => record.msg.startsWith('cannot ') && new Date(String(record['time'])) > time)
      .map(({ msg }) => msg);
  }

  checkAlive(): void {
    for (const { process } of this.all) assert.ok(process.running, `a replica ended by itself:\n${process.tail()}`);
  }
}
