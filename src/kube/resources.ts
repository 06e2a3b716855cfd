import type { Endpoints, EndpointSlice, Event, Lease, Node, Pod, Service, WebhookConfiguration } from './objects.ts';

/** Where one kind of object lives in the API. */
export interface Resource<T> {
  /** Empty for the core group. */
  group: string;
  version: string;
  plural: string;
  /** Never set; it carries the objects' type. */
  object?: T;
}

export const NODES: Resource<Node> = { group: '', version: 'v1', plural: 'nodes' };
export const SERVICES: Resource<Service> = { group: '', version: 'v1', plural: 'services' };
export const PODS: Resource<Pod> = { group: '', version: 'v1', plural: 'pods' };
export const ENDPOINTS: Resource<Endpoints> = { group: '', version: 'v1', plural: 'endpoints' };
export const EVENTS: Resource<Event> = { group: '', version: 'v1', plural: 'events' };
export const LEASES: Resource<Lease> = { group: 'coordination.k8s.io', version: 'v1', plural: 'leases' };
export const ENDPOINT_SLICES: Resource<EndpointSlice> = {
  group: 'discovery.k8s.io',
  version: 'v1',
  plural: 'endpointslices',
};
export const WEBHOOK_CONFIGURATIONS: Resource<WebhookConfiguration> = {
  group: 'admissionregistration.k8s.io',
  version: 'v1',
  plural: 'mutatingwebhookconfigurations',
};

export function collectionPath({ group, version, plural }: Resource<unknown>, namespace?: string): string {
  const root = group ? `/apis/${group}/${version}` : `/api/${version}`;
  return namespace ? `${root}/namespaces/${encodeURIComponent(namespace)}/${plural}` : `${root}/${plural}`;
}
