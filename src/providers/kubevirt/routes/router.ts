import { loadBalancerName, type TenantAccess } from '../../../cloud/load-balancers.ts';
import type { Notice } from '../../../events/notice.ts';
import { hasCode } from '../../../kube/api-error.ts';
import { KubeClient } from '../../../kube/client.ts';
import { keyOf, type EndpointSlice, type Service } from '../../../kube/objects.ts';
import { pause } from '../../../lib/time.ts';
import { isExcludedByLabel } from '../../../plans/backends.ts';
import type { Scope } from '../config/scope.ts';
import { Inventory, isReachedBySelector } from '../infra/inventory.ts';
import { RouteCaches, type RouteChanges, type TenantSlice } from './caches.ts';
import { RouteRecord, type RouteChoice } from './choose.ts';
import { listEndpoints } from './endpoint-list.ts';
import { readRouteFacts, type RouteFacts } from './facts.ts';
import { exclusionIgnored, NO_ADDRESSES, noMatchingVm, noRunningVm, noSlices, UNTRUSTED_ADDRESSES } from './notices.ts';
import { Placement, type Backend, type ServiceBackends } from './placement.ts';
import { isParked, selectsPods } from './selector.ts';
import { readyEndpoints, writerOf, type WantedEndpoints } from './slice-plan.ts';
import { EndpointWriter } from './writer.ts';

/** A Service and its mirror, with the labels and ports that the mirror's endpoints get. */
export interface RoutedService extends Omit<WantedEndpoints, 'endpoints'> {
  service: Service;
}

/** How writing a mirror's slices went. */
export interface Served {
  /** What is wrong with the mirror's back ends. */
  notices: Notice[];
  hasEndpoints: boolean;
  /** The infra's words, if it refused the slices. */
  refusal?: string;
}

/** How long a selector stays parked at the least. We may not be able to see Kubernetes empty the v1 Endpoints. */
const PARKED_MS = 2_000;

/** Carries out the route that has been chosen for each mirror, and says what keeps traffic from the VMs. */
export class Router {
  readonly #scope: Scope;
  readonly #tenant: TenantAccess;
  readonly #inventory: Inventory;
  readonly #caches: RouteCaches;
  readonly #placement: Placement;
  readonly #writer: EndpointWriter;
  readonly #signal: AbortSignal;
  /** The mirrors whose selector is parked, and whether it has been so for long enough. */
  readonly #parked = new Map<string, { hasRested: boolean }>();
  #excluded: string[] = [];

  constructor(client: KubeClient, scope: Scope, tenant: TenantAccess, inventory: Inventory, signal: AbortSignal) {
    this.#scope = scope;
    this.#tenant = tenant;
    this.#inventory = inventory;
    this.#signal = signal;
    this.#placement = new Placement(tenant, inventory, scope.namespace, signal);
    const changes: RouteChanges = {
      mirror: (name) => tenant.services.has(name) && tenant.changed(name),
      tenantService: (key) => this.#placement.wake([key]),
      vmi: (name) => this.#placement.wakeForMachine(name),
    };
    this.#caches = new RouteCaches({ infra: client, tenant: tenant.client }, scope, changes, signal);
    this.#writer = new EndpointWriter(client, scope.namespace, this.#caches);
    // Slices that an earlier leader left must be found, even if no Service needs any now.
    this.#caches.slices.peek();
    this.#followBackends();
  }

  facts(service: Service, mirror: Service | undefined): Promise<RouteFacts> {
    const sources = { scope: this.#scope, inventory: this.#inventory, caches: this.#caches };
    return readRouteFacts(sources, service, mirror, { hasRested: mirror && this.#hasRested(mirror) });
  }

  /** Writes our slices for a mirror, and its v1 Endpoints where we may. */
  async serve(routed: RoutedService, { fromGo }: RouteRecord): Promise<Served> {
    const { mirror } = routed;
    const existing = (await this.#caches.slices.open())?.lookup(mirror.metadata.name) ?? [];
    const { wanted, backends, isStranded } = await this.#wanted(routed, fromGo);
    const hasEndpoints = wanted.endpoints.length > 0;
    const hasRunning = hasEndpoints || this.#inventory.summary().hasRunning;
    const lacksAddresses = backends.some(({ vmi, state }) => state === 'ready' && !vmi.halted) && !hasEndpoints;
    const hasNoSelector = mirror.spec?.selector === undefined;
    // The Go provider's slices may reach VMs that ours cannot yet, for want of a setting.
    const supersedesGo = hasRunning && !isStranded && !lacksAddresses && !this.#leavesOutVms(backends, wanted);
    const isSuperseded = (slice: EndpointSlice): boolean =>
      writerOf(slice) === 'go' ? supersedesGo : writerOf(slice) === 'kubernetes' && hasNoSelector;
    try {
      await this.#writer.writeSlices(wanted, existing.filter(isSuperseded));
    } catch (error) {
      // OpenShift, for one, wants `endpointslices/restricted` before it takes Pod addresses.
      if (hasCode(error, 403, 422)) return { notices: [], hasEndpoints: false, refusal: `It said: ${error.message}.` };
      throw error;
    }
    // The Go provider writes no Endpoints, so under its setting ours would go stale on the way back to it.
    const onlyIfOurs = this.#scope.config.loadBalancer.enableEPSController === true;
    if (hasNoSelector) await this.#writer.writeEndpoints(wanted, { onlyIfOurs });

    const notices: Notice[] = [];
    if (hasRunning && isStranded) notices.push(noMatchingVm('No VM with a ready Pod', this.#scope));
    else if (this.#leavesOutVms(backends, wanted)) notices.push(UNTRUSTED_ADDRESSES);
    else if (lacksAddresses) notices.push(NO_ADDRESSES);
    return { notices, hasEndpoints };
  }

  /** Deletes our slices of a mirror that has moved to another route. They are kept current until that route has a ready endpoint. */
  async retire(routed: RoutedService): Promise<void> {
    const { mirror } = routed;
    const all = this.#caches.slices.peek().lookup(mirror.metadata.name);
    // The Go provider also writes slices beside a `Local` mirror's selector, and they would go stale.
    const isRetiring = (slice: EndpointSlice): boolean =>
      writerOf(slice) === 'underkube' || (writerOf(slice) === 'go' && selectsPods(mirror));
    const retiring = all.filter(isRetiring);
    if (retiring.length === 0) return this.#placement.forget(mirror.metadata.name);
    const successors = all.filter((slice) => writerOf(slice) === (selectsPods(mirror) ? 'kubernetes' : 'other'));
    if (successors.some((slice) => readyEndpoints(slice).length > 0)) {
      // With a selector, Kubernetes overwrites our Endpoints itself.
      if (!mirror.spec?.selector) await this.#writer.writeEndpoints({ ...routed, endpoints: [] }, { onlyIfOurs: true });
      await this.#writer.deleteSlices(retiring);
    } else if (retiring.some((slice) => writerOf(slice) === 'underkube')) {
      await this.#writer.writeSlices((await this.#wanted(routed)).wanted);
    }
  }

  /** Deletes our slices of a mirror that is gone. Kubernetes' garbage collector would do it too, but later. */
  async release(name: string): Promise<void> {
    this.#placement.forget(name);
    this.#parked.delete(name);
    await this.#writer.deleteSlices(
      this.#caches.slices
        .peek()
        .lookup(name)
        .filter((slice) => writerOf(slice) === 'underkube'),
    );
  }

  /** What keeps traffic from the VMs on the chosen route. */
  async notices(service: Service, choice: RouteChoice, served: Served | undefined): Promise<Notice[]> {
    const { route, obstacle } = choice;
    if (route === 'external' || !this.#inventory.vmis.synced) return [];
    const backends = this.#inventory.summary();
    const notices: Notice[] = [];
    if (!backends.hasRunning && !served?.hasEndpoints)
      notices.push(backends.hasSelected ? noRunningVm(this.#scope) : noMatchingVm('No VM', this.#scope));
    if (obstacle && (route !== 'selector' || backends.needsSlices || (await this.#selectorDropsTraffic(service)))) {
      notices.push(noSlices(choice, obstacle, backends, served?.refusal));
    }
    if (route === 'selector' && backends.needsSlices && backends.hasUntrusted) notices.push(UNTRUSTED_ADDRESSES);
    if (route === 'selector' && this.#excluded.length > 0) notices.push(exclusionIgnored(this.#excluded));
    return [...notices, ...(served?.notices ?? [])];
  }

  /** Without the tenant's slices we cannot tell where the Pods are, and assume the worst. */
  async #selectorDropsTraffic(service: Service): Promise<boolean> {
    if (service.spec?.externalTrafficPolicy !== 'Local') return false;
    const slices = await this.#tenantSlicesOf(service);
    return !slices || !this.#placement.hasPodOnEveryVm(service, slices);
  }

  async #tenantSlicesOf({ metadata }: Service): Promise<TenantSlice[] | undefined> {
    const [cache] = await Promise.all([this.#caches.tenantSlices.open(), this.#tenant.nodes.ready()]);
    return cache?.lookup(keyOf(metadata));
  }

  async #wanted(
    { service, ...routed }: RoutedService,
    fromGo = false,
  ): Promise<ServiceBackends & { wanted: WantedEndpoints }> {
    const { namespace, config } = this.#scope;
    const isLocal = service.spec?.externalTrafficPolicy === 'Local';
    const [slices, pods] = await Promise.all([
      isLocal || fromGo ? this.#tenantSlicesOf(service) : undefined,
      this.#caches.pods.open(),
      this.#inventory.ready(),
      this.#tenant.nodes.ready(),
    ]);
    const withPods = slices && this.#placement.backendsWithPods(service, slices, fromGo);
    // Under the Cluster policy any VM forwards traffic, so all of them serve while no slice says where the Pods are.
    const followsPods = withPods && (isLocal || slices.length > 0);
    const placed = followsPods ? withPods : this.#placement.allBackends(service);
    const podsOf = pods && ((vmi: string) => pods.lookup(vmi));
    const endpoints = listEndpoints(placed.backends, {
      namespace,
      podsOf,
      hasGoForm: config.loadBalancer.enableEPSController === true,
    });
    return { ...placed, wanted: { ...routed, endpoints } };
  }

  /** Whether a back end is missing from the endpoints because its guest's addresses cannot be trusted. */
  #leavesOutVms(backends: Backend[], { endpoints }: WantedEndpoints): boolean {
    const untrusted = backends.filter(({ vmi }) => vmi.untrusted);
    return (
      untrusted.length > 0 &&
      (untrusted.some(({ vmi }) => !isReachedBySelector(vmi)) || endpoints.length < backends.length)
    );
  }

  #hasRested(mirror: Service): boolean {
    const { name } = mirror.metadata;
    if (!isParked(mirror)) this.#parked.delete(name);
    else if (!this.#parked.has(name)) void this.#rest(name);
    return this.#parked.get(name)?.hasRested ?? false;
  }

  async #rest(name: string): Promise<void> {
    const state = { hasRested: false };
    this.#parked.set(name, state);
    await pause(PARKED_MS, this.#signal);
    state.hasRested = true;
    if (this.#tenant.services.has(name)) this.#tenant.changed(name);
  }

  /** Queues every Service when something changes that the route or the notices of all of them depend on. */
  #followBackends(): void {
    const tenant = this.#tenant;
    const read = (): string => {
      this.#excluded = this.#placement.excludedButSelected();
      return JSON.stringify([this.#inventory.summary(), this.#excluded]);
    };
    let last = read();
    const onChange = (): void => {
      const before = last;
      last = read();
      if (last !== before) for (const service of tenant.services.values()) tenant.changed(loadBalancerName(service));
    };
    this.#inventory.subscribe(onChange, this.#signal);
    tenant.nodes.subscribe((_, after, before) => {
      if ([after, before].some((node) => node && isExcludedByLabel(node))) onChange();
    }, this.#signal);
  }
}
