import type { Endpoints, EndpointSlice, Service, StringMap } from '../src/kube/objects.ts';

export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';

/** Where the infra sends a mirror's traffic, as each kind of reader sees it. Addresses are sorted and listed once. */
export interface Route {
  /** Allocators compare this. */
  selector: StringMap | undefined;
  /** The ready addresses of all the mirror's EndpointSlices, whoever wrote them. kube-proxy reads these. */
  slices: string[];
  /** The ready addresses of its v1 Endpoints, which some allocators and CNIs read. */
  endpoints: string[];
}

export function routeOf(mirror: Service, slices: EndpointSlice[], endpoints: Endpoints | undefined): Route {
  const ready = slices.flatMap(readyEndpoints).flatMap(({ addresses }) => addresses[0] ?? []);
  const legacy = endpoints?.subsets?.flatMap(({ addresses = [] }) => addresses.map(({ ip }) => ip)) ?? [];
  return { selector: mirror.spec?.selector, slices: sortedSet(ready), endpoints: sortedSet(legacy) };
}

export function readyEndpoints({ endpoints }: EndpointSlice) {
  return endpoints?.filter(({ conditions }) => conditions?.ready !== false) ?? [];
}

export function sortedSet(items: string[]): string[] {
  return [...new Set(items)].sort();
}
