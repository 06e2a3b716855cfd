import { isDeepStrictEqual } from 'node:util';
import type { EndpointSlice, Service } from '../../src/kube/objects.ts';
import { ENDPOINT_SLICES, SERVICES, type Resource } from '../../src/kube/resources.ts';
import { WatchCache } from '../../src/kube/watch-cache.ts';
import type { Cluster } from '../cluster.ts';
import { eventually } from '../waits.ts';

type Routing = Service | EndpointSlice;

/** A write to a Service or an EndpointSlice. A creation has no `before`, and a deletion has no `after`. */
export interface RoutingChange {
  time: string;
  /** For example, `infra endpointslices/NAME`. */
  object: string;
  before?: object;
  after?: object;
}

/**
 * Watches the Services that the clusters' namespaces hold now, and their EndpointSlices, until `signal` aborts. The
 * function that it returns gives every change to their routing so far, even one that was undone a moment later.
 */
export async function watchRouting(clusters: Cluster[], signal: AbortSignal): Promise<() => Promise<RoutingChange[]>> {
  const changes: RoutingChange[] = [];
  const caughtUp: (() => Promise<boolean>)[] = [];
  for (const { client, namespace, services } of clusters) {
    const existing = new Set((await services.list()).map(({ metadata }) => metadata.name));
    const trim = (object: Routing) => (existing.has(serviceNameOf(object)) ? object : undefined);
    for (const resource of [SERVICES, ENDPOINT_SLICES] satisfies Resource<Routing>[]) {
      const cache = new WatchCache<Routing>({ client, resource, namespace, trim }).start(signal);
      await cache.ready();
      cache.subscribe((name, ...versions) => {
        const [after, before] = versions.map((object) => object && routingOf(object));
        const object = `${client.name} ${resource.plural}/${name}`;
        if (!isDeepStrictEqual(before, after)) changes.push({ time: new Date().toISOString(), object, before, after });
      }, signal);
      caughtUp.push(async () => {
        const stored = (await client.api<Routing>(resource, namespace).list()).filter(trim);
        return isDeepStrictEqual(versionsOf(stored), versionsOf([...cache.values()]));
      });
    }
  }
  return async () => {
    for (const check of caughtUp) await eventually(check);
    return changes;
  };
}

function serviceNameOf({ metadata }: Routing): string {
  return metadata.labels?.['kubernetes.io/service-name'] ?? metadata.name;
}

/** The fields that kube-proxy or an address allocator acts on. */
function routingOf(object: Routing): object {
  const { labels, annotations, deletionTimestamp } = object.metadata;
  if ('addressType' in object) return { labels, deletionTimestamp, endpoints: object.endpoints, ports: object.ports };
  return { labels, annotations, deletionTimestamp, spec: object.spec, loadBalancer: object.status?.loadBalancer };
}

function versionsOf(objects: Routing[]): Set<string> {
  return new Set(objects.map(({ metadata }) => metadata.resourceVersion));
}
