import type { Endpoints, EndpointSlice, Node, Service, StringMap } from '../../src/kube/objects.ts';
import { addressesOf } from '../objects.ts';
import { readyEndpoints, routeOf, sortedSet } from '../routes.ts';
import { RANGES_ANNOTATION } from './scenario.ts';

/** What clients rely on, by name. A fact that is missing has the empty value. */
export type Facts = StringMap;

export interface Observed {
  service: Service;
  mirror: Service | undefined;
  slices: EndpointSlice[];
  endpoints: Endpoints | undefined;
}

/** The changes that docs/migrating.md announces. */
export const EXCEPTIONS = {
  ranges: "a Service's own source ranges began to apply",
};

/** An annotation that the tenant adds under underkube, and that is meant to reach the mirror. */
export const NOTE_ANNOTATION = 'example.com/note';

/** These do no work on a mirror. The annotation of source ranges counts among the ranges. */
const IDLE_ANNOTATIONS = ['underkube.io/', 'meta.helm.sh/', NOTE_ANNOTATION, RANGES_ANNOTATION];

export function serviceFacts({ service, mirror, slices, endpoints }: Observed): Facts {
  const address = addressesOf(service).join();
  if (!mirror) return { address };
  const route = routeOf(mirror, slices, endpoints);
  const annotations = Object.entries(mirror.metadata.annotations ?? {})
    .filter(([key]) => !IDLE_ANNOTATIONS.some((idle) => key.startsWith(idle)))
    .map(([key, value]) => [`annotation ${key}`, value]);
  const ready = slices.flatMap(readyEndpoints).map(({ addresses, nodeName }) => `${addresses[0]} on ${nodeName}`);
  return {
    address,
    "mirror's UID": mirror.metadata.uid,
    "mirror's address": addressesOf(mirror).join(),
    loadBalancerIP: mirror.spec?.loadBalancerIP ?? '',
    externalIPs: mirror.spec?.externalIPs?.join() ?? '',
    'source ranges': rangesOf(mirror),
    'traffic policy': mirror.spec?.externalTrafficPolicy ?? '',
    selector: sortedSet(Object.entries(route.selector ?? {}).map((label) => label.join('='))).join(),
    'ready endpoints': sortedSet(ready).join(),
    'v1 Endpoints': route.endpoints.join(),
    ...Object.fromEntries(annotations),
  };
}

export function nodeFacts(node: Node | undefined): Facts {
  return {
    providerID: node?.spec?.providerID ?? '',
    addresses: node?.status?.addresses?.map(({ type, address }) => `${type} ${address}`).join() ?? '',
    zone: node?.metadata.labels?.['topology.kubernetes.io/zone'] ?? '',
  };
}

/** The exception that lets a fact of this Service take this value, if any does. */
export function exceptionFor(service: Service, fact: string, value: string): string | undefined {
  // underkube closes IPv6 with ::/128 when a dual-stack Service has only IPv4 ranges.
  const areOwnRanges = fact === 'source ranges' && value !== '' && value.replace(/,::\/128$/, '') === rangesOf(service);
  return areOwnRanges ? EXCEPTIONS.ranges : undefined;
}

function rangesOf({ spec, metadata }: Service): string {
  return spec?.loadBalancerSourceRanges?.join() ?? metadata.annotations?.[RANGES_ANNOTATION] ?? '';
}
