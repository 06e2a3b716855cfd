import { CloudStackError } from '../client/errors.ts';
import type { AddressState } from '../state/address-state.ts';
import type { Journal } from '../state/journal.ts';

/**
 * Each attempt writes the journal, and each write to a Service has it reconciled at once, without back-off. A pause
 * after a refusal keeps that from becoming a loop of refused requests.
 */
const PAUSE_MS = 2000;

type LastAttempt =
  | { result: 'none' }
  /** CloudStack refused, and is known to have associated nothing. */
  | { result: 'refused'; error: CloudStackError; pausedUntil: number }
  /** The attempt failed, but CloudStack may still carry it out. */
  | { result: 'unknown'; at: number };

/** Remembers how one load balancer's last attempt to get an address failed. */
export class AcquireAttempts {
  readonly #journal: Journal;
  readonly #patienceMs: number;
  #last: LastAttempt = { result: 'none' };

  /** `patienceMs` is how long CloudStack may take to carry out a request that got no reply. */
  constructor(journal: Journal, patienceMs: number) {
    this.#journal = journal;
    this.#patienceMs = patienceMs;
  }

  /** CloudStack's last refusal, for as long as no new attempt should be made. */
  recentRefusal(): CloudStackError | undefined {
    const last = this.#last;
    return last.result === 'refused' && performance.now() < last.pausedUntil ? last.error : undefined;
  }

  forgetRefusal(): void {
    if (this.#last.result === 'refused') this.#last = { result: 'none' };
  }

  /** The address in the journal, if it is not among `states` and CloudStack may yet associate it. */
  pendingIp(states: readonly AddressState[]): string | undefined {
    const { acquiring } = this.#journal.entries;
    if (!acquiring || states.some(({ address }) => address.ipaddress === acquiring.ip)) return undefined;
    const since = this.#last.result === 'unknown' ? this.#last.at : Date.parse(acquiring.at);
    return Math.abs(Date.now() - since) < this.#patienceMs ? acquiring.ip : undefined;
  }

  async run<T>(acquire: () => Promise<T>): Promise<T> {
    try {
      return await acquire();
    } catch (error) {
      this.#last =
        error instanceof CloudStackError && !this.#journal.entries.acquiring
          ? { result: 'refused', error, pausedUntil: performance.now() + PAUSE_MS }
          : { result: 'unknown', at: Date.now() };
      throw error;
    }
  }
}
