import { messageOf } from '../lib/errors.ts';
import { pause } from '../lib/time.ts';
import { hasCode } from './api-error.ts';
import type { Api } from './api.ts';
import type { KubeClient } from './client.ts';
import type { Lease } from './objects.ts';
import { LEASES } from './resources.ts';

export interface ElectionOptions {
  namespace: string;
  name: string;
  identity: string;
  leaseMs: number;
  renewDeadlineMs: number;
  retryMs: number;
}

/** One uninterrupted period in which this replica holds the Lease. */
export interface Term {
  signal: AbortSignal;
  /** Throws once the term is over. It reads the clock, because a process that was frozen handles replies before its timers fire. */
  assertLeading: () => void;
  /** When underkube last got the Lease back from another program, such as the Go provider. Absent if it never has. */
  takeover?: string;
}

/** The Lease's `leaseTransitions` when an underkube last acquired it. Another program that acquires it does not update this. */
const TRANSITIONS_ANNOTATION = 'underkube.io/transitions';
const TAKEOVER_ANNOTATION = 'underkube.io/takeover';

/** The `takeover` of a term that begins at `now`, given the Lease as it is before then. */
export function takeoverAfter(lease: Lease | undefined, now: string): string | undefined {
  const { [TRANSITIONS_ANNOTATION]: transitions, [TAKEOVER_ANNOTATION]: takeover } = lease?.metadata.annotations ?? {};
  const wasHeldByAnother = transitions !== undefined && transitions !== String(lease?.spec?.leaseTransitions ?? 0);
  return wasHeldByAnother ? now : takeover;
}

/** Leader election on a Lease, by client-go's protocol, so that a Go provider and ours never lead together. */
export class Election {
  readonly #client: KubeClient;
  readonly #options: ElectionOptions;
  readonly #leases: Api<Lease>;
  /** The Lease as last seen, and when it last changed. Expiry is timed on our clock, since the holder's may differ. */
  #seen: { lease: Lease; since: number } | undefined;

  constructor(client: KubeClient, options: ElectionOptions) {
    this.#client = client;
    this.#options = options;
    this.#leases = client.api(LEASES, options.namespace, options.renewDeadlineMs / 2);
  }

  /** Runs `lead` whenever we hold the Lease, until `signal` aborts. A lost Lease ends a term, not the process. */
  async run(lead: (term: Term) => Promise<void>, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const asked = performance.now();
      if (await this.#tryToHold()) await this.#serveTerm(asked, lead, signal);
      else await pause(this.#options.retryMs, signal);
    }
    await this.#release();
  }

  async #serveTerm(since: number, lead: (term: Term) => Promise<void>, signal: AbortSignal): Promise<void> {
    const { renewDeadlineMs, retryMs } = this.#options;
    const lost = new AbortController();
    const term = AbortSignal.any([signal, lost.signal]);
    let endsAt = 0;
    const expireFrom = (asked: number): NodeJS.Timeout => {
      endsAt = asked + renewDeadlineMs;
      return setTimeout(() => lost.abort(), endsAt - performance.now());
    };
    const assertLeading = (): void => {
      if (performance.now() >= endsAt) lost.abort();
      term.throwIfAborted();
    };
    let expiry = expireFrom(since);
    const work = lead({
      signal: term,
      assertLeading,
      takeover: this.#seen?.lease.metadata.annotations?.[TAKEOVER_ANNOTATION],
    }).finally(() => lost.abort());
    work.catch(() => {});
    for (await pause(retryMs, term); !term.aborted; await pause(retryMs, term)) {
      const asked = performance.now();
      if (await this.#tryToHold()) {
        clearTimeout(expiry);
        expiry = expireFrom(asked);
      } else if (this.#seen && !this.#isOurs(this.#seen.lease)) {
        lost.abort();
      }
    }
    clearTimeout(expiry);
    if (!signal.aborted) this.#client.telemetry.log.warn('lost the Lease');
    await work;
  }

  async #tryToHold(): Promise<boolean> {
    const { name, namespace } = this.#options;
    const held = this.#seen && this.#isOurs(this.#seen.lease) ? this.#seen.lease : undefined;
    try {
      const lease = held ?? (await this.#leases.find(name));
      if (lease && !this.#isOurs(lease) && !this.#isFree(lease)) return false;
      const spec = this.#claim(lease);
      const takeover = takeoverAfter(lease, new Date().toISOString());
      const annotations = {
        ...lease?.metadata.annotations,
        [TRANSITIONS_ANNOTATION]: String(spec?.leaseTransitions ?? 0),
        ...(takeover && { [TAKEOVER_ANNOTATION]: takeover }),
      };
      const stored = await (lease
        ? this.#leases.replace({ ...lease, metadata: { ...lease.metadata, annotations }, spec })
        : this.#leases.create({ metadata: { name, namespace, annotations }, spec }));
      this.#seen = { lease: stored, since: performance.now() };
      return true;
    } catch (error) {
      if (!hasCode(error, 404, 409)) {
        this.#client.telemetry.log.warn({ error: messageOf(error) }, 'cannot take or renew the Lease');
        return false;
      }
      this.#seen = undefined;
      // Our copy may be old only because the reply to a renewal was lost.
      return held !== undefined && this.#tryToHold();
    }
  }

  #isOurs(lease: Lease): boolean {
    return lease.spec?.holderIdentity === this.#options.identity;
  }

  #isFree(lease: Lease): boolean {
    if (this.#seen?.lease.metadata.resourceVersion !== lease.metadata.resourceVersion) {
      this.#seen = { lease, since: performance.now() };
    }
    const { holderIdentity, leaseDurationSeconds = 0 } = lease.spec ?? {};
    return !holderIdentity || performance.now() - this.#seen.since > leaseDurationSeconds * 1000;
  }

  #claim(lease: Lease | undefined): Lease['spec'] {
    // The server wants six fractional digits.
    const now = new Date().toISOString().replace('Z', '000Z');
    const renewal = { renewTime: now, leaseDurationSeconds: Math.ceil(this.#options.leaseMs / 1000) };
    if (lease && this.#isOurs(lease)) return { ...lease.spec, ...renewal };
    const leaseTransitions = lease ? (lease.spec?.leaseTransitions ?? 0) + 1 : 0;
    return { ...lease?.spec, ...renewal, holderIdentity: this.#options.identity, acquireTime: now, leaseTransitions };
  }

  async #release(): Promise<void> {
    const lease = this.#seen?.lease;
    if (!lease || !this.#isOurs(lease)) return;
    try {
      await this.#leases.replace({ ...lease, spec: { ...lease.spec, holderIdentity: '', leaseDurationSeconds: 1 } });
    } catch (error) {
      this.#client.telemetry.log.warn({ error: messageOf(error) }, 'cannot release the Lease; it will expire');
    }
  }
}
