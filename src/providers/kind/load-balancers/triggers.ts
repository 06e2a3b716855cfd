import type { Outcome, TenantAccess } from '../../../cloud/load-balancers.ts';
import { TerminalError } from '../../../events/errors.ts';
import type { StringMap } from '../../../kube/objects.ts';
import { messageOf } from '../../../lib/errors.ts';
import { isBackend } from '../../../plans/backends.ts';
import type { KindCluster } from '../cluster.ts';
import { KIND_CLUSTER_LABEL } from '../machines/node-containers.ts';
import { healthChecksIn } from '../proxies/haproxy.ts';
import { PROXY_LOAD_BALANCER_LABEL, PROXY_ROLE_LABEL } from '../proxies/ownership.ts';
import { AddressRefusedError } from './main-proxy.ts';

/**
 * How a load balancer's latest reconcile ended, which decides the container events that queue its Service.
 * - `settled`: an event of one of its own proxies queues it.
 * - `addressRefused`: an event of any container queues it, because that container may have given up the address.
 * - `retrying`: the controller retries it with back-off, which the events of its own attempts must not cut short.
 */
type LatestResult = 'settled' | 'addressRefused' | 'retrying';

/** Queues a Service when something that its proxies depend on changes: a Node, a container or a health check. */
export class ReconcileTriggers {
  readonly #cluster: KindCluster;
  readonly #tenant: TenantAccess;
  readonly #signal: AbortSignal;
  /** The keys are load balancer names. An event that comes during a reconcile is judged once that reconcile has ended. */
  readonly #results = new Map<string, Promise<LatestResult>>();
  /** The IDs of the main proxies whose logs we are following. */
  readonly #followed = new Set<string>();

  constructor(cluster: KindCluster, tenant: TenantAccess, signal: AbortSignal) {
    this.#cluster = cluster;
    this.#tenant = tenant;
    this.#signal = signal;
    tenant.nodes.subscribe((_, after, before) => {
      if (!after || !before || isBackend(after) !== isBackend(before)) this.queueAll();
    }, signal);
    void cluster.engine.watch((attributes) => this.#onContainerEvent(attributes), signal);
  }

  /** Call it as each reconcile of a load balancer begins. */
  track(name: string, outcome: Promise<Outcome>): void {
    const result = outcome.then(resultOf, (): LatestResult => 'retrying');
    this.#results.set(name, result);
  }

  forget(name: string): void {
    this.#results.delete(name);
  }

  queueAll(): void {
    for (const name of this.#results.keys()) this.#tenant.changed(name);
  }

  /** Queues a Service whenever its main proxy logs a health check, so that the next reconcile passes the result on to nginx. */
  async followHealthChecks(name: string, mainId: string): Promise<void> {
    if (this.#followed.has(mainId)) return;
    this.#followed.add(mainId);
    try {
      for await (const line of this.#cluster.engine.logs(mainId, this.#signal)) {
        if (healthChecksIn([line]).size > 0) this.#tenant.changed(name);
      }
    } catch (error) {
      this.#cluster.log.debug({ error: messageOf(error) }, 'cannot follow health checks');
    } finally {
      // The log ends when the proxy or the engine stops. The engine watch then queues the Service, which follows it again.
      this.#followed.delete(mainId);
    }
  }

  #onContainerEvent(attributes: StringMap | undefined): void {
    if (!attributes || attributes[KIND_CLUSTER_LABEL] === this.#cluster.name) return this.queueAll();
    // Each refused attempt makes a trial container. If its events counted, refused Services would queue each other for ever.
    if (attributes[PROXY_ROLE_LABEL] === 'trial') return;
    for (const [name, pending] of this.#results) {
      const isOwnProxy = attributes[PROXY_LOAD_BALANCER_LABEL] === name;
      void pending.then((result) => {
        if (result === 'addressRefused' || (result === 'settled' && isOwnProxy)) this.#tenant.changed(name);
      });
    }
  }
}

function resultOf({ errors = [] }: Outcome): LatestResult {
  if (!errors.every((error) => error instanceof TerminalError)) return 'retrying';
  return errors.some((error) => error instanceof AddressRefusedError) ? 'addressRefused' : 'settled';
}
