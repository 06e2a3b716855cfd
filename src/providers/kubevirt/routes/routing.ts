import { isLoadBalancerName, type TenantAccess } from '../../../cloud/load-balancers.ts';
import type { Notice } from '../../../events/notice.ts';
import { hasCode } from '../../../kube/api-error.ts';
import type { Api } from '../../../kube/api.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { selectorOf } from '../../../kube/labels.ts';
import { trimMetadata, type EndpointSlice, type Service } from '../../../kube/objects.ts';
import { OptionalCache } from '../../../kube/optional-cache.ts';
import { ENDPOINT_SLICES } from '../../../kube/resources.ts';
import { WriteGuard } from '../../../safety/write-guard.ts';
import type { Scope } from '../config/scope.ts';
import type { Inventory } from '../infra/inventory.ts';
import { wantedLabels, wantedPorts, type Route } from '../mirrors/desired.ts';
import { selectsPods } from '../mirrors/plan.ts';
import { Placement } from './placement.ts';
import {
  GO_MANAGER,
  inPlaceOf,
  isOurSlice,
  planSlices,
  readyEndpoints,
  SLICE_MANAGER_LABEL,
  SLICE_SERVICE_LABEL,
  type SlicePlan,
} from './slice-plan.ts';

const TURN_ON = 'Remove enableEPSController: false from the cloud config.';
const NO_ENDPOINTS = 'They would hold no address yet, so the selector stays.';
const GRANT_INFRA = "Grant the provider get, list, watch, create, update and delete on the infra's endpointslices.";

/** Chooses how traffic gets from each mirror to the VMs, and writes the EndpointSlices where that is by ours. */
export class Routing {
  readonly #scope: Scope;
  readonly #tenant: TenantAccess;
  readonly #inventory: Inventory;
  readonly #api: Api<EndpointSlice>;
  /** Every mirror's slices, whoever writes them, by mirror name. */
  readonly #slices: OptionalCache<EndpointSlice>;
  readonly #placement: Placement;
  readonly #guard = new WriteGuard();

  constructor(client: KubeClient, scope: Scope, tenant: TenantAccess, inventory: Inventory, signal: AbortSignal) {
    const { namespace } = scope;
    this.#scope = scope;
    this.#tenant = tenant;
    this.#inventory = inventory;
    this.#api = client.api(ENDPOINT_SLICES, namespace);
    this.#placement = new Placement(tenant, inventory, namespace, signal);
    const mirrorOf = (slice: EndpointSlice | undefined): string => slice?.metadata.labels?.[SLICE_SERVICE_LABEL] ?? '';
    this.#slices = new OptionalCache(
      {
        client,
        namespace,
        resource: ENDPOINT_SLICES,
        verbs: ['create', 'update', 'delete'],
        query: { labelSelector: SLICE_SERVICE_LABEL },
        trim: (slice) => (isLoadBalancerName(mirrorOf(slice)) ? trimSlice(slice) : undefined),
        index: (slice) => [mirrorOf(slice)],
      },
      (_, after, before) => {
        for (const name of [mirrorOf(after), mirrorOf(before)]) if (tenant.services.has(name)) tenant.changed(name);
      },
      signal,
    );
    this.#slices.peek();
  }

  /** The best route that the config and RBAC allow. `obstacle` says why it is not the slices that the Service needs. */
  async choose(service: Service): Promise<{ route: Route; obstacle?: string }> {
    const { selectorless, enableEPSController } = this.#scope.config.loadBalancer;
    if (selectorless) return { route: enableEPSController ? 'slices' : 'external' };
    const isLocal = service.spec?.externalTrafficPolicy === 'Local';
    // A role that may not read VMs can still serve by selector. Any other failure leaves the route as it is.
    await this.#inventory.ready().catch((error: unknown) => {
      if (!hasCode(error, 403, 404)) throw error;
    });
    const { needsSlices, hasUnreachable } = this.#inventory.summary();
    if (!isLocal && !needsSlices) return { route: 'selector' };
    if (enableEPSController === false) return { route: 'selector', obstacle: TURN_ON };
    if (!(await this.#slices.open())) return { route: 'selector', obstacle: GRANT_INFRA };
    if (!needsSlices && hasUnreachable) return { route: 'selector', obstacle: UNTRUSTED_ADDRESSES.message };
    if (isLocal && !needsSlices && !(await this.#placement.seesPods())) {
      return { route: 'selector', obstacle: "Grant the provider list and watch on the tenant's endpointslices." };
    }
    return { route: 'slices' };
  }

  /** Makes our slices serve the mirror, then removes the Go provider's. Returns why that cannot be done, or notices. */
  async serve(service: Service, mirror: Service): Promise<{ obstacle?: string; notices: Notice[] }> {
    if (this.#scope.config.loadBalancer.enableEPSController === false) return { obstacle: TURN_ON, notices: [] };
    const cache = await this.#slices.open();
    if (!cache) return { obstacle: GRANT_INFRA, notices: [] };
    try {
      const { notices, unserved } = await this.#write(service, mirror, cache.lookup(mirror.metadata.name));
      // A selector that may be working is not given up for slices that lead nowhere.
      return unserved && selectsPods(mirror.spec ?? {}) ? { obstacle: NO_ENDPOINTS, notices } : { notices };
    } catch (error) {
      // OpenShift, for one, wants `endpointslices/restricted` before it takes Pod addresses.
      if (hasCode(error, 403, 422)) return { obstacle: `The infra refused them: ${error.message}.`, notices: [] };
      throw error;
    }
  }

  /** For a mirror that others route to. Our slices, if any are left, are kept right until theirs have taken over. */
  async retire(service: Service, mirror: Service): Promise<void> {
    const all = this.#slices.peek().lookup(mirror.metadata.name);
    const ours = all.filter(isOurSlice);
    if (ours.length === 0) return this.#placement.forget(mirror.metadata.name);
    const successors = all.filter((slice) => !isOurSlice(slice) && !isGoSlice(slice));
    if (successors.some((slice) => readyEndpoints(slice).length > 0)) await this.#remove(ours);
    else await this.#write(service, mirror, ours);
  }

  /** Kubernetes' garbage collector would do it too, but later. */
  async release(name: string): Promise<void> {
    this.#placement.forget(name);
    await this.#remove(this.#slices.peek().lookup(name).filter(isOurSlice));
  }

  /** What keeps traffic from the VMs, for a mirror that is routed by `route`. */
  notices(route: Route, obstacle: string | undefined): Notice[] {
    if (route === 'external' || !this.#inventory.vmis.synced) return [];
    const { hasBackends, needsSlices, hasUnreachable } = this.#inventory.summary();
    const notices: Notice[] = [];
    if (!hasBackends) notices.push(this.#noBackends('No VM'));
    if (hasUnreachable && (route === 'slices' || obstacle === NO_ENDPOINTS)) notices.push(UNTRUSTED_ADDRESSES);
    if (obstacle) notices.push(noSlices(route, needsSlices, obstacle));
    return notices;
  }

  async #write(
    service: Service,
    mirror: Service,
    existing: EndpointSlice[],
  ): Promise<{ notices: Notice[]; unserved: boolean }> {
    await this.#inventory.ready();
    const { backends, stranded } = await this.#placement.backendsOf(service);
    const labels = wantedLabels({ service, scope: this.#scope, tenantID: this.#tenant.identity() });
    const plan = planSlices({ mirror, labels, ports: wantedPorts(service), backends }, existing.filter(isOurSlice));
    const { hasBackends, hasUnreachable } = this.#inventory.summary();
    const wanted = backends.filter(({ state }) => state === 'ready');
    const unserved = stranded || (wanted.length > 0 && wanted.every(({ instance }) => instance.endpoints.length === 0));
    // The Go provider's slices may reach VMs that ours cannot yet, for want of a setting.
    const superseded = hasBackends && !hasUnreachable && !unserved ? existing.filter(isGoSlice) : [];
    const removed = [...plan.remove, ...superseded];
    if (plan.create.length + plan.replace.length + removed.length > 0) {
      const written = [...plan.create, ...plan.replace].map(({ endpoints, ports }) => [endpoints, ports]);
      await this.#guard.write(
        mirror.metadata.uid,
        "the load balancer's EndpointSlices",
        [written, removed.length],
        async () => {
          await this.#apply(plan);
          await this.#remove(removed);
        },
      );
    }
    if (stranded) return { notices: hasBackends ? [this.#noBackends('No VM with a ready Pod')] : [], unserved };
    return { notices: unserved && !hasUnreachable ? [NO_ADDRESSES] : [], unserved };
  }

  async #apply({ create, replace }: SlicePlan): Promise<void> {
    const cache = this.#slices.peek();
    for (const slice of create) {
      const written = await this.#api.create(slice).catch(async (error: unknown) => {
        // Ours by its name, though its labels no longer say so.
        if (!hasCode(error, 409)) throw error;
        return this.#api.replace(inPlaceOf(await this.#api.get(slice.metadata.name ?? ''), slice));
      });
      cache.remember(written);
    }
    for (const slice of replace) cache.remember(await this.#api.replace(slice));
  }

  async #remove(slices: EndpointSlice[]): Promise<void> {
    for (const { metadata } of slices) await this.#api.delete(metadata);
  }

  #noBackends(subject: string): Notice {
    const { vmSelector, namespace } = this.#scope;
    return {
      reason: 'NoBackends',
      message:
        `${subject} in ${namespace} matches ${selectorOf(vmSelector)}, so traffic has nowhere to go. ` +
        "Check --cluster-name and the VMs' labels, or set loadBalancer.vmSelector.",
    };
  }
}

function trimSlice({ metadata, addressType, endpoints, ports }: EndpointSlice): EndpointSlice {
  const slice = {
    metadata: { ...trimMetadata(metadata), ownerReferences: metadata.ownerReferences },
    addressType,
    endpoints,
    ports,
  };
  // Of another writer's slice, we need only know whether it routes anywhere.
  return isOurSlice(slice) ? slice : { ...slice, endpoints: readyEndpoints(slice).slice(0, 1) };
}

function isGoSlice({ metadata }: EndpointSlice): boolean {
  return metadata.labels?.[SLICE_MANAGER_LABEL] === GO_MANAGER;
}

function noSlices(route: Route, needsSlices: boolean, obstacle: string): Notice {
  let lost = 'Traffic also goes to VMs that have no Pod, where it is dropped.';
  if (needsSlices) lost = 'VMs that a selector cannot reach, such as those with no Pod network, get no traffic.';
  if (route === 'slices') lost = 'The load balancer has no selector, so its back ends do not follow the VMs.';
  return {
    reason: 'EndpointSlicesUnavailable',
    message: `${lost} That needs EndpointSlices in the infra. ${obstacle}`,
  };
}

const UNTRUSTED_ADDRESSES: Notice = {
  reason: 'UntrustedAddresses',
  message:
    'VMs on a Multus network are left out of the slices, because their guests report addresses that the operator has not vouched for. ' +
    "Add their network's CIDR to loadBalancer.endpointCIDRs.",
};

const NO_ADDRESSES: Notice = {
  reason: 'NoBackends',
  message: 'The VMs that should take traffic report no address. Check their networks and guest agents.',
};
