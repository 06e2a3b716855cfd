import { loadBalancerName, type LoadBalancers, type Provisioned } from '../../cloud/load-balancers.ts';
import { IDENTITY_SERVICE } from '../caches.ts';
import { keyOf } from '../../kube/objects.ts';
import { SERVICES } from '../../kube/resources.ts';
import { pause } from '../../lib/time.ts';
import type { Context } from '../context.ts';
import { Queue, type Result } from '../queue.ts';

/** Lets the first Services go ahead at a start, and gathers the suspicions of a burst into one listing. */
const DELAY_MS = 1_000;
const REMOVAL_POLL_MS = 5_000;

/** Removes the load balancers that we made for Services that no longer exist. */
export class OrphanCollector {
  readonly #context: Context;
  readonly #loadBalancers: LoadBalancers;
  readonly #identity: () => string;
  readonly #queue: Queue;
  /** Those that only look like ours, which have been reported. */
  #strangers = new Set<string>();

  constructor(context: Context, loadBalancers: LoadBalancers, identity: () => string) {
    this.#context = context;
    this.#loadBalancers = loadBalancers;
    this.#identity = identity;
    const { client, signal } = context;
    this.#queue = new Queue(
      { ...client.telemetry, name: 'orphans', workers: 1, reconcile: () => this.#sweep() },
      signal,
    );
  }

  run(): Promise<void> {
    this.#queue.add('sweep');
    return this.#queue.stopped();
  }

  /** Brings the next sweep forward, for a load balancer that seems to have no Service. */
  suspect(name: string): void {
    if (!this.#strangers.has(name)) this.#queue.add('sweep');
  }

  async #sweep(): Promise<Result> {
    const { client, services, settings, signal } = this.#context;
    const { log } = client.telemetry;
    await pause(DELAY_MS, signal);
    if (signal.aborted) return 'done';
    const unclaimed = (await this.#loadBalancers.list()).filter(({ name }) => !services.has(name));
    const identity = this.#identity();
    const strangers = unclaimed.filter(({ tenant }) => tenant !== identity);
    for (const { name, description, tenant } of strangers) {
      if (this.#strangers.has(name)) continue;
      const message = "left alone: it has this cluster's name and no Service here, but is not stamped as ours";
      log.warn({ loadBalancer: description, stamp: tenant }, message);
    }
    this.#strangers = new Set(strangers.map(({ name }) => name));

    let afterMs = settings.orphanSweepMs;
    const failures: unknown[] = [];
    for (const orphan of await this.#confirm(unclaimed.filter(({ tenant }) => tenant === identity))) {
      if (signal.aborted || services.has(orphan.name)) continue;
      log.info({ loadBalancer: orphan.description, addresses: orphan.addresses }, 'removing an orphan');
      try {
        if (!(await orphan.remove())) afterMs = Math.min(afterMs, REMOVAL_POLL_MS);
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw new AggregateError(failures);
    return { afterMs };
  }

  /** Those that a live listing shows to have no Service. It goes by UID, since labels and tags can be edited. */
  async #confirm(suspects: Provisioned[]): Promise<Provisioned[]> {
    if (suspects.length === 0) return [];
    const wanted = new Set<string>();
    let identity: string | undefined;
    for await (const { items } of this.#context.client.api(SERVICES).pages()) {
      for (const service of items ?? []) {
        if (service.spec?.type === 'LoadBalancer') wanted.add(loadBalancerName(service));
        if (keyOf(service.metadata) === IDENTITY_SERVICE) identity = service.metadata.uid;
      }
    }
    // The listing speaks only for the cluster that gave it, which a rotated kubeconfig can change.
    return suspects.filter(({ name, tenant }) => tenant === identity && !wanted.has(name));
  }
}
