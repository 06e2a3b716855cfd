import { loadBalancerName, type Outcome, type Provisioner, type TenantAccess } from '../../../cloud/load-balancers.ts';
import { trimMetadata, type Node, type Service } from '../../../kube/objects.ts';
import { SERVICES } from '../../../kube/resources.ts';
import { messageOf } from '../../../lib/errors.ts';
import { Locks } from '../../../lib/locks.ts';
import { pause } from '../../../lib/time.ts';
import { isBackend } from '../../../plans/backends.ts';
import type { Inventory } from '../machines/inventory.ts';
import { Backends } from '../rules/backends.ts';
import { Survey } from '../state/listing.ts';
import { Balancer, type Surroundings } from './balancer.ts';

/** Nodes come and go in bursts, and each change of members is a job for every rule. */
const SETTLE_MS = 250;

/** Keeps a Balancer for each Service, and wakes those whose Nodes or whose part of the cloud have changed. */
export class CloudStackProvisioner implements Provisioner {
  readonly #around: Surroundings;
  readonly #tenant: TenantAccess;
  readonly #inventory: Inventory;
  readonly #signal: AbortSignal;
  readonly #balancers = new Map<string, Balancer>();
  readonly #locks = new Locks();
  #backends: Backends | undefined;
  #settling = false;
  #audits = 0;

  constructor(around: Surroundings, tenant: TenantAccess, inventory: Inventory, signal: AbortSignal) {
    this.#around = around;
    this.#tenant = tenant;
    this.#inventory = inventory;
    this.#signal = signal;
  }

  start(): this {
    const placeOf = (node: Node | undefined) => node && `${isBackend(node)} ${node.spec?.providerID}`;
    this.#tenant.nodes.subscribe((_, after, before) => {
      if (placeOf(after) !== placeOf(before)) void this.#reviseBackends();
    }, this.#signal);
    this.#inventory.subscribe(() => void this.#reviseBackends(), this.#signal);
    void this.#patrol();
    return this;
  }

  ensure(service: Service, { live }: { live: boolean }): Promise<Outcome> {
    return this.#withBalancer(service, async (balancer) => {
      await Promise.all([this.#tenant.nodes.ready(), this.#inventory.ready()]);
      this.#backends ??= this.#currentBackends();
      return balancer.ensure(service, this.#backends, live);
    });
  }

  remove(service: Service): Promise<boolean> {
    return this.#withBalancer(service, async (balancer) => {
      const gone = await balancer.remove(service, () => this.#tenant.isScopeConfirmed());
      if (gone) this.#balancers.delete(loadBalancerName(service));
      return gone;
    });
  }

  /** Ends the work on Services whose finalizer was stripped, so that the sweep of orphans finds all of theirs tagged. */
  async dismissDeparted(): Promise<void> {
    if (this.#signal.aborted) return;
    for (const name of this.#balancers.keys()) {
      if (this.#tenant.services.has(name)) continue;
      await this.#locks.hold(name, async () => {
        if (await this.#balancers.get(name)?.bequeath()) this.#balancers.delete(name);
      });
    }
  }

  #withBalancer<T>(service: Service, task: (balancer: Balancer) => Promise<T>): Promise<T> {
    const name = loadBalancerName(service);
    return this.#locks.hold(name, async () => {
      const balancer = this.#balancers.get(name) ?? new Balancer(this.#around, await this.#reread(service));
      this.#balancers.set(name, balancer);
      return task(balancer);
    });
  }

  /** The cache may lack what the last leader wrote in the journal. Of a Service that has gone, it is all that is left. */
  async #reread(cached: Service): Promise<Service> {
    const { namespace, name, uid } = cached.metadata;
    const live = await this.#tenant.client.api(SERVICES, namespace).find(name);
    return live?.metadata.uid === uid ? { metadata: trimMetadata(live.metadata), spec: live.spec } : cached;
  }

  #currentBackends(): Backends {
    return new Backends([...this.#tenant.nodes.values()], this.#inventory);
  }

  async #reviseBackends(): Promise<void> {
    if (this.#settling || !this.#backends) return;
    this.#settling = true;
    await pause(SETTLE_MS, this.#signal);
    this.#settling = false;
    const backends = this.#currentBackends();
    if (this.#signal.aborted || backends.fingerprint === this.#backends.fingerprint) return;
    this.#backends = backends;
    for (const name of this.#balancers.keys()) this.#tenant.changed(name);
  }

  /** CloudStack has no watch. However many Services there are, a period costs one listing of each kind. */
  async #patrol(): Promise<void> {
    const { api, log } = this.#around;
    for (;;) {
      await pause(api.connection.config.refreshMs, this.#signal);
      if (this.#signal.aborted) return;
      if (this.#balancers.size === 0) continue;
      try {
        const since = performance.now();
        const withForwards = [...this.#balancers.values()].some((balancer) => balancer.waitsForPort);
        const survey = await Survey.take(api, { withForwards });
        for (const [name, balancer] of this.#balancers) {
          if (!this.#tenant.services.has(name) || balancer.compare(name, survey, since)) this.#tenant.changed(name);
        }
        for (const { name, tenant, cluster } of survey.owners()) {
          const isOurs = cluster === this.#around.cluster && tenant === this.#tenant.identity();
          if (isOurs && !this.#tenant.services.has(name)) this.#tenant.changed(name);
        }
        await this.#auditOneRule();
      } catch (error) {
        if (!this.#signal.aborted) log.warn({ error: messageOf(error) }, 'cannot list CloudStack load balancers');
      }
    }
  }

  /** Members are listed only rule by rule, so the rules take turns. */
  async #auditOneRule(): Promise<void> {
    const rules = [...this.#balancers].flatMap(([name, balancer]) =>
      balancer.members.ruleIds().map((id) => ({ name, balancer, id })),
    );
    const rule = rules[this.#audits++ % rules.length];
    if (rule && (await rule.balancer.audit(rule.id))) this.#tenant.changed(rule.name);
  }
}
