import type { TenantHandler, TenantSource, TenantSpec } from '../cloud/tenant-source.ts';
import { messageOf, UsageError } from '../lib/errors.ts';
import { aborted, backoff, pause } from '../lib/time.ts';
import { Tenant, type TenantOptions } from './tenant.ts';

export interface Shutdown {
  /** Aborts first. No tenant is added after it, and all controllers stop. */
  draining: AbortSignal;
  /** Aborts once the webhook need not answer any more. The tenants then stop. */
  stopped: AbortSignal;
}

interface Supervised {
  /** Absent between a failure and the next start. */
  tenant?: Tenant;
  stop: AbortController;
  done?: Promise<void>;
}

/** Runs a Tenant for each cluster of a source, and starts one again when it fails. One cluster is a fleet of one. */
export class Supervisor implements TenantHandler {
  readonly #options: TenantOptions;
  readonly #shutdown: Shutdown;
  readonly #supervised = new Map<string, Supervised>();
  /** Aborts with a UsageError, which no restart can mend. */
  readonly #failed = new AbortController();

  constructor(options: TenantOptions, shutdown: Shutdown) {
    this.#options = options;
    this.#shutdown = shutdown;
  }

  /** Resolves once every tenant has stopped. */
  async run(source: TenantSource): Promise<void> {
    const { draining, stopped } = this.#shutdown;
    const failed = this.#failed.signal;
    try {
      await source.follow(this, AbortSignal.any([draining, failed]));
      await Promise.race([aborted(stopped), aborted(failed)]);
    } finally {
      await Promise.all([...this.#supervised.keys()].map((name) => this.remove(name)));
    }
    failed.throwIfAborted();
  }

  /** The running tenant of that cluster name. */
  get(name: string): Tenant | undefined {
    return this.#supervised.get(name)?.tenant;
  }

  async add(spec: TenantSpec): Promise<void> {
    const { name } = spec.cluster;
    await this.remove(name);
    const supervised: Supervised = { stop: new AbortController() };
    this.#supervised.set(name, supervised);
    supervised.done = this.#keepRunning(spec, supervised);
  }

  async remove(name: string): Promise<void> {
    const supervised = this.#supervised.get(name);
    this.#supervised.delete(name);
    supervised?.stop.abort();
    await supervised?.done;
  }

  async #keepRunning(spec: TenantSpec, supervised: Supervised): Promise<void> {
    const { signal } = supervised.stop;
    const { draining } = this.#shutdown;
    for (let failures = 1; !signal.aborted && !draining.aborted; failures++) {
      const attempt = new AbortController();
      try {
        supervised.tenant = new Tenant(spec, this.#options, AbortSignal.any([signal, attempt.signal]));
        await supervised.tenant.run(draining);
      } catch (error) {
        if (error instanceof UsageError) return this.#failed.abort(error);
        const fields = { cluster: spec.cluster.name, error: messageOf(error) };
        if (!signal.aborted) this.#options.telemetry.log.warn(fields, 'cannot serve the cluster; will start it again');
      } finally {
        supervised.tenant = undefined;
        attempt.abort();
      }
      await pause(backoff(failures, 250, 30_000), signal);
    }
  }
}
