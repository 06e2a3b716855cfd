import { loadBalancerName, type Provisioned } from '../../cloud/load-balancers.ts';
import { keyOf } from '../../kube/objects.ts';
import { SERVICES } from '../../kube/resources.ts';
import { pause } from '../../lib/time.ts';
import { IDENTITY_SERVICE } from '../caches.ts';
import type { Context } from '../context.ts';
import { Queue, type Result } from '../queue.ts';

/** A sweep waits this long. That lets the first Services go ahead at a start, and makes one listing serve a burst of deletions. */
const DELAY_MS = 1_000;
const REMOVAL_POLL_MS = 5_000;

/** Removes the load balancers that we made for Services that no longer exist. */
export class OrphanCollector {
  readonly #context: Context;
  readonly #identity: () => string;
  readonly #queue: Queue;
  /** The load balancers that have this cluster's name but not its identity. Each has been logged once. */
  #foreign = new Set<string>();

  constructor(context: Context, identity: () => string) {
    this.#context = context;
    this.#identity = identity;
    const { telemetry, signal } = context;
    this.#queue = new Queue({ ...telemetry, name: 'orphans', workers: 1, reconcile: () => this.#sweep() }, signal);
  }

  run(): Promise<void> {
    this.#queue.add('sweep');
    return this.#queue.stopped();
  }

  /** Brings the next sweep forward, for a load balancer that seems to have no Service. */
  suspect(name: string): void {
    if (!this.#foreign.has(name)) this.#queue.add('sweep');
  }

  async #sweep(): Promise<Result> {
    const { cloud, services, settings, signal, telemetry } = this.#context;
    const { log } = telemetry;
    await pause(DELAY_MS, signal);
    if (signal.aborted) return 'done';
    const unclaimed = (await cloud.loadBalancers.list()).filter(({ name }) => !services.has(name));
    const identity = this.#identity();
    const foreign = unclaimed.filter(({ tenant }) => tenant !== identity);
    for (const { name, description, tenant } of foreign) {
      if (this.#foreign.has(name)) continue;
      const message = "left alone: it has this cluster's name and no Service here, but is not stamped as ours";
      log.warn({ loadBalancer: description, stamp: tenant }, message);
    }
    this.#foreign = new Set(foreign.map(({ name }) => name));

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

  /**
   * Returns the load balancers that a live listing shows to have no Service. They are matched by the Service's UID,
   * since labels and tags can be edited.
   */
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
    // A rotated kubeconfig may lead to another cluster, so the identity is taken from the same listing as the Services.
    return suspects.filter(({ name, tenant }) => tenant === identity && !wanted.has(name));
  }
}
