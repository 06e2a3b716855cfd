import { isDeepStrictEqual } from 'node:util';
import { isLoadBalancerName } from '../../../cloud/load-balancers.ts';
import { KubeClient } from '../../../kube/client.ts';
import { selectorOf } from '../../../kube/labels.ts';
import {
  keyOf,
  trimMetadata,
  type Endpoints,
  type EndpointSlice,
  type Metadata,
  type Pod,
} from '../../../kube/objects.ts';
import { OptionalCache } from '../../../kube/optional-cache.ts';
import { ENDPOINT_SLICES, ENDPOINTS, PODS } from '../../../kube/resources.ts';
import type { Versioned } from '../../../kube/watch-cache.ts';
import type { Scope } from '../config/scope.ts';
import type { RouteGrants } from './choose.ts';
import { OUR_ENDPOINTS_LABELS } from './endpoints-plan.ts';
import { launcherPodOf, type LauncherPod } from './launcher-pod.ts';
import { readyEndpoints, serviceNameOf, SLICE_SERVICE_LABEL, writerOf } from './slice-plan.ts';

/** The state of a tenant's Pod. A `draining` one is terminating but still answers, and is used when none is ready. */
export type PodState = 'ready' | 'draining' | 'unready';

/** What we keep of a tenant's EndpointSlice. */
export interface TenantSlice extends Versioned {
  /** The Service's `namespace/name`. */
  service: string;
  /** An endpoint with no Node could be served from any of them. */
  endpoints: { node: string | undefined; state: PodState }[];
}

/** Who hears of changes in the caches. */
export interface RouteChanges {
  mirror(name: string): void;
  tenantService(key: string): void;
  vmi(name: string): void;
}

/** The caches that routes need beyond the VMs. RBAC may allow none of them, and each starts only when it is first used. */
export class RouteCaches {
  /** The EndpointSlices of mirrors, whoever writes them, indexed by the mirror's name. */
  readonly slices: OptionalCache<EndpointSlice>;
  /** The v1 Endpoints that we wrote, by the mirror's name. */
  readonly endpoints: OptionalCache<Endpoints>;
  /** The launcher Pods that the VM selector picks, indexed by the VMI's name. */
  readonly pods: OptionalCache<Pod, LauncherPod>;
  /** The tenant's EndpointSlices, indexed by their Service's `namespace/name`. */
  readonly tenantSlices: OptionalCache<EndpointSlice, TenantSlice>;

  constructor(
    clients: { infra: KubeClient; tenant: KubeClient },
    scope: Scope,
    changed: RouteChanges,
    signal: AbortSignal,
  ) {
    const inInfra = { client: clients.infra, namespace: scope.namespace };
    this.slices = new OptionalCache(
      {
        ...inInfra,
        resource: ENDPOINT_SLICES,
        verbs: ['create', 'update', 'delete'],
        query: { labelSelector: SLICE_SERVICE_LABEL },
        trim: trimSlice,
        index: (slice) => [serviceNameOf(slice)],
      },
      (_, after, before) => [after, before].forEach((slice) => slice && changed.mirror(serviceNameOf(slice))),
      signal,
    );
    this.endpoints = new OptionalCache(
      {
        ...inInfra,
        resource: ENDPOINTS,
        verbs: ['create', 'update'],
        query: { labelSelector: selectorOf(OUR_ENDPOINTS_LABELS) },
        trim: ({ metadata, subsets }): Endpoints => ({ metadata: withOwners(metadata), subsets }),
      },
      (name) => changed.mirror(name),
      signal,
    );
    this.pods = new OptionalCache(
      {
        ...inInfra,
        resource: PODS,
        query: { labelSelector: selectorOf(scope.vmSelector), smallPages: true },
        trim: launcherPodOf,
        index: ({ vmi }) => [vmi],
      },
      (_, after, before) => {
        const pod = after ?? before;
        if (pod && !isDeepStrictEqual({ ...after, metadata: 0 }, { ...before, metadata: 0 })) changed.vmi(pod.vmi);
      },
      signal,
    );
    this.tenantSlices = new OptionalCache(
      { client: clients.tenant, resource: ENDPOINT_SLICES, trim: tenantSliceOf, index: ({ service }) => [service] },
      (_, after, before) => [after, before].forEach((slice) => slice && changed.tenantService(slice.service)),
      signal,
    );
  }

  async grants(): Promise<RouteGrants> {
    const caches = [this.slices, this.pods, this.endpoints, this.tenantSlices];
    const [slices = false, pods = false, endpoints = false, tenantSlices = false] = await Promise.all(
      caches.map((cache) => cache.isPermitted()),
    );
    return { slices, podsAndEndpoints: pods && endpoints, tenantSlices };
  }
}

function withOwners(metadata: Metadata): Metadata {
  return { ...trimMetadata(metadata), ownerReferences: metadata.ownerReferences };
}

function trimSlice(whole: EndpointSlice): EndpointSlice | undefined {
  if (!isLoadBalancerName(serviceNameOf(whole))) return undefined;
  const { metadata, addressType, ports } = whole;
  // Of another writer's slice, we need only know whether it routes anywhere.
  const endpoints = writerOf(whole) === 'underkube' ? whole.endpoints : readyEndpoints(whole).slice(0, 1);
  return { metadata: withOwners(metadata), addressType, endpoints, ports };
}

function tenantSliceOf(slice: EndpointSlice): TenantSlice | undefined {
  const { namespace, uid, resourceVersion } = slice.metadata;
  const name = serviceNameOf(slice);
  if (!name) return undefined;
  return {
    metadata: { uid, resourceVersion },
    service: keyOf({ namespace, name }),
    endpoints: (slice.endpoints ?? []).map(({ nodeName, conditions: { ready = true, serving, terminating } = {} }) => ({
      node: nodeName,
      state: ready ? 'ready' : serving && terminating ? 'draining' : 'unready',
    })),
  };
}
