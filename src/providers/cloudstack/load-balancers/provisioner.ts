import { loadBalancerName, type Outcome, type Provisioner, type TenantAccess } from '../../../cloud/load-balancers.ts';
import { trimMetadata, type Node, type Service } from '../../../kube/objects.ts';
import { SERVICES } from '../../../kube/resources.ts';
import { Locks } from '../../../lib/locks.ts';
import { pause } from '../../../lib/time.ts';
import { isBackend } from '../../../plans/backends.ts';
import { Backends } from '../machines/backends.ts';
import { Balancer } from './balancer.ts';
import type { CloudStackContext } from './context.ts';
import { pollForDrift } from './drift.ts';

/** Changes of Nodes are collected for this long, because they come in bursts and each costs a job for every rule. */
const SETTLE_MS = 250;

/** Keeps a Balancer for each Service, and queues the Services whose Nodes or CloudStack resources have changed. */
export class CloudStackProvisioner implements Provisioner {
  readonly #context: CloudStackContext;
  readonly #tenant: TenantAccess;
  readonly #signal: AbortSignal;
  readonly #balancers = new Map<string, Balancer>();
  readonly #locks = new Locks();
  #backends: Backends | undefined;
  #settling = false;

  constructor(context: CloudStackContext, tenant: TenantAccess, signal: AbortSignal) {
    this.#context = context;
    this.#tenant = tenant;
    this.#signal = signal;
  }

  start(): this {
    const membership = (node: Node | undefined) => node && `${isBackend(node)} ${node.spec?.providerID}`;
    this.#tenant.nodes.subscribe((_, after, before) => {
      if (membership(after) !== membership(before)) void this.#updateBackends();
    }, this.#signal);
    this.#context.inventory.subscribe(() => void this.#updateBackends(), this.#signal);
    void pollForDrift(this.#context, this.#tenant, this.#balancers, this.#signal);
    return this;
  }

  ensure(service: Service, { live }: { live: boolean }): Promise<Outcome> {
    return this.#withBalancer(service, async (balancer) => {
      await Promise.all([this.#tenant.nodes.ready(), this.#context.inventory.ready()]);
      this.#backends ??= this.#currentBackends();
      return balancer.ensure(service, this.#backends, live);
    });
  }

  remove(service: Service): Promise<boolean> {
    return this.#withBalancer(service, async (balancer) => {
      const gone = await balancer.remove(service);
      if (gone) this.#balancers.delete(loadBalancerName(service));
      return gone;
    });
  }

  /**
   * Drops the balancers of Services that were deleted after someone stripped their finalizer. It first waits for their
   * reconciles to end and tags what those left, so that the collector of orphans finds every resource.
   */
  async forgetDeletedServices(): Promise<void> {
    if (this.#signal.aborted) return;
    for (const name of this.#balancers.keys()) {
      if (this.#tenant.services.has(name)) continue;
      await this.#locks.hold(name, async () => {
        if (await this.#balancers.get(name)?.tagLeftovers()) this.#balancers.delete(name);
      });
    }
  }

  #withBalancer<T>(service: Service, use: (balancer: Balancer) => Promise<T>): Promise<T> {
    const name = loadBalancerName(service);
    return this.#locks.hold(name, async () => {
      const balancer =
        this.#balancers.get(name) ?? new Balancer(this.#context, this.#tenant, await this.#readLive(service));
      this.#balancers.set(name, balancer);
      return use(balancer);
    });
  }

  /** Reads a Service from the API server, for its newest journal. If the Service has been deleted, the cached copy must do. */
  async #readLive(cached: Service): Promise<Service> {
    const { namespace, name, uid } = cached.metadata;
    const live = await this.#tenant.client.api(SERVICES, namespace).find(name);
    return live?.metadata.uid === uid ? { metadata: trimMetadata(live.metadata), spec: live.spec } : cached;
  }

  #currentBackends(): Backends {
    return new Backends([...this.#tenant.nodes.values()], this.#context.inventory);
  }

  async #updateBackends(): Promise<void> {
    if (this.#settling || !this.#backends) return;
    this.#settling = true;
    await pause(SETTLE_MS, this.#signal);
    this.#settling = false;
    const backends = this.#currentBackends();
    if (this.#signal.aborted || backends.equals(this.#backends)) return;
    this.#backends = backends;
    for (const name of this.#balancers.keys()) this.#tenant.changed(name);
  }
}
