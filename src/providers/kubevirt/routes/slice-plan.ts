import { isDeepStrictEqual } from 'node:util';
import type { Draft, EndpointSlice, Service, StringMap } from '../../../kube/objects.ts';
import { familyOf } from '../../../lib/ip.ts';
import type { VmiRecord } from '../infra/vmi.ts';
import type { Port } from '../mirrors/desired.ts';

export const SLICE_SERVICE_LABEL = 'kubernetes.io/service-name';
export const SLICE_MANAGER_LABEL = 'endpointslice.kubernetes.io/managed-by';
export const OUR_MANAGER = 'underkube.io';
export const GO_MANAGER = 'kubevirt-eps-controller';

/** Kubernetes' own size for a slice, which bounds what one change sends to every infra Node. */
const SLICE_SIZE = 100;

type Endpoint = NonNullable<EndpointSlice['endpoints']>[number];

export interface Backend {
  instance: VmiRecord;
  /** `draining`: its Pods are terminating but still answer, and kube-proxy uses it when nothing is ready. */
  state: 'ready' | 'draining' | 'unready';
}

export interface SliceInput {
  mirror: Service;
  labels: StringMap;
  ports: Port[];
  backends: Backend[];
}

export interface SlicePlan {
  create: Draft<EndpointSlice>[];
  replace: EndpointSlice[];
  /** To be done last, so that no address is ever missing from all slices. */
  remove: EndpointSlice[];
}

export function isOurSlice({ metadata }: EndpointSlice): boolean {
  return metadata.labels?.[SLICE_MANAGER_LABEL] === OUR_MANAGER;
}

export function readyEndpoints(slice: EndpointSlice): Endpoint[] {
  return (slice.endpoints ?? []).filter(({ conditions }) => conditions?.ready !== false);
}

/** The writes that turn our slices of a mirror into the wanted ones. An address stays in the slice that it is in. */
export function planSlices(input: SliceInput, existing: EndpointSlice[]): SlicePlan {
  const plan: SlicePlan = { create: [], replace: [], remove: [] };
  const families = input.mirror.spec?.ipFamilies ?? [];
  plan.remove.push(...existing.filter(({ addressType }) => !families.includes(addressType)));
  for (const family of families) {
    const current = new Map(
      existing.filter((one) => one.addressType === family).map((one) => [one.metadata.name, one]),
    );
    for (const [name, endpoints] of pack(input, family, current)) {
      const slice = sliceOf(input, name, family, endpoints);
      const old = current.get(name);
      if (!old) plan.create.push(slice);
      else if (endpoints.length === 0) plan.remove.push(old);
      else if (!isSame(old, slice)) plan.replace.push(inPlaceOf(old, slice));
    }
  }
  return plan;
}

/** `slice` as an update of `old`, keeping the labels and annotations that others put on it. */
export function inPlaceOf(old: EndpointSlice, slice: Draft<EndpointSlice>): EndpointSlice {
  const { labels, ownerReferences } = slice.metadata;
  return { ...slice, metadata: { ...old.metadata, labels: { ...old.metadata.labels, ...labels }, ownerReferences } };
}

function pack(
  { mirror, backends }: SliceInput,
  family: string,
  current: Map<string, EndpointSlice>,
): Map<string, Endpoint[]> {
  const unplaced = new Map<string, Endpoint>();
  for (const { instance, state } of backends) {
    const address = instance.endpoints.find((ip) => familyOf(ip) === family);
    if (!address) continue;
    const ready = instance.ready && state === 'ready';
    const terminating = instance.ready && state === 'draining';
    const conditions = { ready, serving: ready || terminating, terminating };
    unplaced.set(address, { addresses: [address], conditions, ...(instance.host && { nodeName: instance.host }) });
  }
  const take = (address = ''): Endpoint[] => {
    const endpoint = unplaced.get(address);
    unplaced.delete(address);
    return endpoint ? [endpoint] : [];
  };

  const packed = new Map<string, Endpoint[]>();
  for (const [name, { endpoints }] of current)
    packed.set(
      name,
      (endpoints ?? []).flatMap(({ addresses }) => take(addresses[0])),
    );
  const rest = [...unplaced.values()];
  for (let index = 0; rest.length > 0; index++) {
    const name = `${mirror.metadata.name}-${family.toLowerCase()}-${index}`;
    const held = packed.get(name) ?? [];
    packed.set(name, [...held, ...rest.splice(0, Math.max(SLICE_SIZE - held.length, 0))]);
  }
  return packed;
}

function sliceOf(
  { mirror, labels, ports }: SliceInput,
  name: string,
  family: string,
  endpoints: Endpoint[],
): Draft<EndpointSlice> {
  const owner = {
    apiVersion: 'v1',
    kind: 'Service',
    name: mirror.metadata.name,
    uid: mirror.metadata.uid,
    controller: true,
  };
  return {
    metadata: {
      name,
      labels: { ...labels, [SLICE_SERVICE_LABEL]: owner.name, [SLICE_MANAGER_LABEL]: OUR_MANAGER },
      ownerReferences: [owner],
    },
    addressType: family,
    endpoints,
    ports: ports.map(({ name: portName = '', protocol, appProtocol, targetPort }) => ({
      name: portName,
      protocol,
      port: Number(targetPort),
      ...(appProtocol && { appProtocol }),
    })),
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
