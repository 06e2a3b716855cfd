import { isDeepStrictEqual } from 'node:util';
import type {
  Draft,
  EndpointSlice,
  KubeObject,
  Metadata,
  Service,
  ServicePort,
  StringMap,
} from '../../../kube/objects.ts';
import { familyOf } from '../../../lib/ip.ts';
import type { SliceEndpoint } from './endpoint-list.ts';

export const SLICE_SERVICE_LABEL = 'kubernetes.io/service-name';
export const SLICE_MANAGER_LABEL = 'endpointslice.kubernetes.io/managed-by';
export const OUR_MANAGER = 'underkube.io';

const WRITERS = new Map<string | undefined, 'underkube' | 'go' | 'kubernetes'>([
  [OUR_MANAGER, 'underkube'],
  ['kubevirt-eps-controller', 'go'],
  ['endpointslice-controller.k8s.io', 'kubernetes'],
]);

/** Kubernetes' own size for a slice, which bounds what one change sends to every infra Node. */
const SLICE_SIZE = 100;

/** What a mirror's EndpointSlices and v1 Endpoints should hold. */
export interface WantedEndpoints {
  mirror: Service;
  labels: StringMap;
  /** The mirror's ports, whose `targetPort` is the tenant's node port. */
  ports: ServicePort[];
  endpoints: SliceEndpoint[];
}

export interface SlicePlan {
  create: Draft<EndpointSlice>[];
  replace: EndpointSlice[];
  /** These are deleted last, so that no address is ever missing from all slices. */
  remove: EndpointSlice[];
}

export function serviceNameOf({ metadata }: EndpointSlice): string {
  return metadata.labels?.[SLICE_SERVICE_LABEL] ?? '';
}

export function writerOf({ metadata }: EndpointSlice): 'underkube' | 'go' | 'kubernetes' | 'other' {
  return WRITERS.get(metadata.labels?.[SLICE_MANAGER_LABEL]) ?? 'other';
}

export function readyEndpoints(slice: EndpointSlice): SliceEndpoint[] {
  return (slice.endpoints ?? []).filter(({ conditions }) => conditions?.ready !== false);
}

/** The writes that turn our slices of a mirror into the wanted ones. An address stays in the slice that it is in. */
export function planSlices(wanted: WantedEndpoints, existing: EndpointSlice[]): SlicePlan {
  const plan: SlicePlan = { create: [], replace: [], remove: [] };
  const families = wanted.mirror.spec?.ipFamilies ?? [];
  plan.remove.push(...existing.filter(({ addressType }) => !families.includes(addressType)));
  for (const family of families) {
    const current = new Map(
      existing.filter((one) => one.addressType === family).map((one) => [one.metadata.name, one]),
    );
    for (const [name, endpoints] of distribute(wanted, family, current)) {
      const slice = sliceOf(wanted, name, family, endpoints);
      const old = current.get(name);
      if (!old) plan.create.push(slice);
      else if (endpoints.length === 0) plan.remove.push(old);
      else if (!isSame(old, slice)) plan.replace.push(inPlaceOf(old, slice));
    }
  }
  return plan;
}

/** `draft` as an update of `old`, keeping the labels and annotations that others put on it. */
export function inPlaceOf<T extends KubeObject>(old: T, draft: Draft<T>): Draft<T> & KubeObject {
  const { labels, ownerReferences } = draft.metadata;
  return { ...draft, metadata: { ...old.metadata, labels: { ...old.metadata.labels, ...labels }, ownerReferences } };
}

export function endpointsOfFamily({ endpoints }: WantedEndpoints, family: string | undefined): SliceEndpoint[] {
  return endpoints.filter(({ addresses }) => familyOf(addresses[0] ?? '') === family);
}

export function endpointPorts({
  ports,
}: WantedEndpoints): { name: string; protocol?: string; port: number; appProtocol?: string }[] {
  return ports.map(({ name = '', protocol, appProtocol, targetPort }) => ({
    name,
    protocol,
    port: Number(targetPort),
    ...(appProtocol && { appProtocol }),
  }));
}

/** The owner reference that has Kubernetes delete an object with its mirror. */
export function ownedBy({ metadata: { name, uid } }: Service): NonNullable<Metadata['ownerReferences']> {
  return [{ apiVersion: 'v1', kind: 'Service', name, uid, controller: true }];
}

/** Spreads the endpoints of one family over slices, by slice name. A slice that is left with none is to be removed. */
function distribute(
  wanted: WantedEndpoints,
  family: string,
  current: Map<string, EndpointSlice>,
): Map<string, SliceEndpoint[]> {
  const unplaced = new Map(endpointsOfFamily(wanted, family).map((endpoint) => [endpoint.addresses[0], endpoint]));
  const take = ({ addresses: [address] }: SliceEndpoint): SliceEndpoint[] => {
    const endpoint = unplaced.get(address);
    unplaced.delete(address);
    return endpoint ? [endpoint] : [];
  };
  const slices = new Map([...current].map(([name, { endpoints }]) => [name, (endpoints ?? []).flatMap(take)]));
  const rest = [...unplaced.values()];
  for (let index = 0; rest.length > 0; index++) {
    const name = `${wanted.mirror.metadata.name}-${family.toLowerCase()}-${index}`;
    const placed = slices.get(name) ?? [];
    slices.set(name, [...placed, ...rest.splice(0, Math.max(SLICE_SIZE - placed.length, 0))]);
  }
  return slices;
}

function sliceOf(
  wanted: WantedEndpoints,
  name: string,
  family: string,
  endpoints: SliceEndpoint[],
): Draft<EndpointSlice> {
  const { mirror } = wanted;
  const labels = { ...wanted.labels, [SLICE_SERVICE_LABEL]: mirror.metadata.name, [SLICE_MANAGER_LABEL]: OUR_MANAGER };
  return {
    metadata: { name, labels, ownerReferences: ownedBy(mirror) },
    addressType: family,
    endpoints,
    ports: endpointPorts(wanted),
  };
}

function isSame(old: EndpointSlice, slice: Draft<EndpointSlice>): boolean {
  const content = ({ metadata, endpoints, ports }: EndpointSlice): unknown => [
    metadata.labels,
    metadata.ownerReferences,
    endpoints,
    ports,
  ];
  return isDeepStrictEqual(content(old), content(inPlaceOf(old, slice)));
}
