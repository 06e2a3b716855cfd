import { loadBalancerName, type Outcome, type Provisioner, type TenantAccess } from '../../../cloud/load-balancers.ts';
import { KnownError, TerminalError } from '../../../events/errors.ts';
import type { Notice } from '../../../events/notice.ts';
import type { Api } from '../../../kube/api.ts';
import type { KubeClient } from '../../../kube/client.ts';
import type { Event, Service } from '../../../kube/objects.ts';
import { OptionalCache } from '../../../kube/optional-cache.ts';
import { EVENTS, SERVICES } from '../../../kube/resources.ts';
import type { Versioned } from '../../../kube/watch-cache.ts';
import { whyNoLoadBalancer } from '../../../plans/service-review.ts';
import { ingressOf } from '../../../plans/service-status.ts';
import { wrongScope } from '../../../safety/scope-check.ts';
import { CLUSTER_NAME_LABEL, type Scope } from '../config/scope.ts';
import type { Inventory } from '../infra/inventory.ts';
import { Routing } from '../routes/routing.ts';
import { newMirror, TENANT_ID_LABEL, type MirrorInput } from './desired.ts';
import { planMirror } from './plan.ts';
import { MirrorStore } from './store.ts';

/** A Warning that the infra's allocator put on a mirror. */
interface InfraWarning extends Versioned {
  mirror: string;
  mirrorUID: string;
  at: string;
  text: string;
}

/** Serves each tenant Service by a mirror: an infra Service that sends traffic to the VMs' node ports. */
export class MirrorProvisioner implements Provisioner {
  readonly #scope: Scope;
  readonly #tenant: TenantAccess;
  readonly #api: Api<Service>;
  readonly #mirrors: MirrorStore;
  readonly #routing: Routing;
  readonly #warnings: OptionalCache<Event, InfraWarning>;
  readonly #client: KubeClient;
  /** The server on which each Service's mirror was seen. That it is gone from there can be believed without more evidence. */
  readonly #seenOn = new Map<string, string>();

  constructor(client: KubeClient, scope: Scope, tenant: TenantAccess, inventory: Inventory, signal: AbortSignal) {
    const { namespace } = scope;
    this.#scope = scope;
    this.#tenant = tenant;
    this.#client = client;
    this.#api = client.api(SERVICES, namespace);
    this.#mirrors = new MirrorStore(client, scope);
    this.#mirrors.cache.start(signal).subscribe((name, mirror) => {
      if (!mirror && !tenant.services.has(name)) this.#seenOn.delete(name);
      // One that has no Service may be an orphan, unless it is on its way out already.
      if (tenant.services.has(name) || (mirror && !mirror.metadata.deletionTimestamp)) tenant.changed(name);
    }, signal);
    this.#routing = new Routing(client, scope, tenant, inventory, signal);
    const query = { fieldSelector: 'involvedObject.kind=Service,type=Warning' };
    this.#warnings = new OptionalCache(
      { client, namespace, resource: EVENTS, query, trim: warningOf, index: ({ mirrorUID }) => [mirrorUID] },
      (_, warning) => warning && tenant.services.has(warning.mirror) && tenant.changed(warning.mirror),
      signal,
    );

    let summary = JSON.stringify(inventory.summary());
    inventory.subscribe(() => {
      const before = summary;
      summary = JSON.stringify(inventory.summary());
      if (summary === before) return;
      for (const service of tenant.services.values()) tenant.changed(loadBalancerName(service));
    }, signal);
  }

  async ensure(service: Service, { live }: { live: boolean }): Promise<Outcome> {
    const name = loadBalancerName(service);
    await this.#mirrors.cache.ready();
    const choice = await this.#routing.choose(service);
    const input: MirrorInput = { service, scope: this.#scope, tenantID: this.#tenant.identity(), route: choice.route };
    const mirror =
      (live ? await this.#mirrors.read(name) : this.#mirrors.cache.get(name)) ?? (await this.#create(input));
    if (mirror instanceof KnownError) return { ingress: [], notices: [], errors: [mirror] };
    if (this.#isAnothers(mirror)) {
      const message = `The infra Service ${name} belongs to another cluster. Recreate this Service to give it another name.`;
      throw new TerminalError({ reason: 'MirrorConflict', message });
    }
    this.#noteSeen(name);
    // It is made again once it is gone.
    if (mirror.metadata.deletionTimestamp) return { ingress: [], notices: [] };
    return this.#converge(input, mirror, choice.obstacle);
  }

  async remove(service: Service): Promise<boolean> {
    const name = loadBalancerName(service);
    const cached = this.#mirrors.cache.get(name);
    const mirror = cached && !cached.metadata.deletionTimestamp ? cached : await this.#api.find(name);
    if (mirror && this.#isAnothers(mirror)) return true;
    if (mirror) this.#noteSeen(name);
    else if (ingressOf(service).length > 0) await this.#assertAbsenceIsReal(name);
    if (mirror && !(await this.#api.delete(mirror.metadata))) return false;
    await this.#routing.release(name);
    this.#seenOn.delete(name);
    return true;
  }

  async #create(input: MirrorInput): Promise<Service | KnownError> {
    const { service } = input;
    if (ingressOf(service).length > 0) {
      const existing = await this.#mirrors.read(loadBalancerName(service));
      if (existing) return existing;
      await this.#assertAbsenceIsReal(loadBalancerName(service));
    }
    return whyNoLoadBalancer(service) ?? this.#mirrors.create(newMirror(input));
  }

  #noteSeen(name: string): void {
    if (!this.#seenOn.has(name)) this.#seenOn.set(name, this.#client.kubeconfig.server);
  }

  /** In a wrong namespace every mirror looks deleted. Believing that would give its Service a new address, or leak the real mirror. */
  async #assertAbsenceIsReal(name: string): Promise<void> {
    if (this.#seenOn.get(name) === this.#client.kubeconfig.server || (await this.#tenant.isScopeConfirmed())) return;
    throw new KnownError(wrongScope("The Service's load balancer", this.#scope.namespace));
  }

  /** Slices come before the selector is parked, and go after it is back, so that traffic never stops. */
  async #converge(input: MirrorInput, found: Service, chosenObstacle: string | undefined): Promise<Outcome> {
    const { service } = input;
    let plan = planMirror(input, found);
    let obstacle = chosenObstacle;
    let served: Awaited<ReturnType<Routing['serve']>> | undefined;
    if (!plan.selectsPods && input.route !== 'external') {
      served = await this.#routing.serve(service, found);
      obstacle = served.obstacle;
      if (obstacle && !this.#scope.config.loadBalancer.selectorless)
        plan = planMirror({ ...input, route: 'selector' }, found);
    } else if (input.route === 'slices') {
      obstacle = "The adopted load balancer's own selector is kept instead. Set loadBalancer.vmSelector to match it.";
    }
    const { mirror, refused } = await this.#mirrors.edit(found, plan.edits);
    if (!served) await this.#routing.retire(service, mirror);

    const route = input.route === 'external' ? 'external' : plan.selectsPods ? 'selector' : 'slices';
    const routeNotices = this.#routing.notices(route, obstacle);
    const ingress = mirror.spec?.type === 'LoadBalancer' ? ingressOf(mirror) : [];
    return {
      ingress: ingress.filter(({ ip, hostname }) => ip ?? hostname),
      notices: [
        ...(ingress.length === 0 ? this.#allocatorWarning(mirror) : []),
        ...routeNotices,
        ...(served?.notices ?? []),
        ...plan.notices,
      ],
      events: refused.length === 0 ? plan.events : [],
      errors: [
        ...refused,
        ...routeNotices
          .filter(({ reason }) => served?.obstacle && reason === 'EndpointSlicesUnavailable')
          .map((notice) => new KnownError(notice)),
      ],
    };
  }

  /** A mirror named for our Service's UID is ours, unless both its cluster name and its stamp say otherwise. */
  #isAnothers({ metadata: { labels = {} } }: Service): boolean {
    const differs = (key: string, ours: string | undefined): boolean =>
      labels[key] !== undefined && labels[key] !== ours;
    return (
      differs(CLUSTER_NAME_LABEL, this.#scope.labels[CLUSTER_NAME_LABEL]) &&
      differs(TENANT_ID_LABEL, this.#tenant.identity())
    );
  }

  #allocatorWarning({ metadata }: Service): Notice[] {
    const [latest] = this.#warnings
      .peek()
      .lookup(metadata.uid)
      .sort((a, b) => b.at.localeCompare(a.at));
    return latest ? [{ reason: 'InfraWarning', message: `The infra reports: ${latest.text}` }] : [];
  }
}

function warningOf({ metadata, involvedObject, reason, message, lastTimestamp, eventTime }: Event): InfraWarning {
  return {
    metadata: { uid: metadata.uid, resourceVersion: metadata.resourceVersion },
    mirror: involvedObject.name ?? '',
    mirrorUID: involvedObject.uid ?? '',
    at: lastTimestamp ?? eventTime ?? metadata.creationTimestamp ?? '',
    text: `${reason}: ${message}`,
  };
}
