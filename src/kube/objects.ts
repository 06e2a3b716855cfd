import type {
  CoreV1Event,
  V1Condition,
  V1Endpoints,
  V1EndpointSlice,
  V1Lease,
  V1LoadBalancerIngress,
  V1MutatingWebhookConfiguration,
  V1Node,
  V1ObjectMeta,
  V1Pod,
  V1Service,
} from '@kubernetes/client-node';

/** A client-node model as it is on the wire, where times are strings. */
export type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

/** `name`, `uid` and `resourceVersion` are on every stored object; one under admission may lack them. */
export type Metadata = Wire<V1ObjectMeta> & { name: string; uid: string; resourceVersion: string };

export interface KubeObject {
  metadata: Metadata;
}

/** A stored object of a client-node model. */
export type Stored<T> = Omit<Wire<T>, 'metadata'> & KubeObject;

/** An object that has not been created yet. */
export type Draft<T> = Omit<T, 'metadata'> & { metadata: Wire<V1ObjectMeta> };

export type Node = Stored<V1Node>;
export type Service = Stored<V1Service>;
export type EndpointSlice = Stored<V1EndpointSlice>;
export type Endpoints = Stored<V1Endpoints>;
export type Pod = Stored<V1Pod>;
export type Lease = Stored<V1Lease>;
export type Event = Stored<CoreV1Event>;
export type WebhookConfiguration = Stored<V1MutatingWebhookConfiguration>;
export type ServiceSpec = NonNullable<Service['spec']>;
export type ServicePort = NonNullable<ServiceSpec['ports']>[number];
export type Condition = Wire<V1Condition>;
export type Ingress = V1LoadBalancerIngress;
export type StringMap = Record<string, string>;

/** `namespace/name`, or the name alone for a cluster-scoped object. */
export function keyOf({ namespace, name }: { namespace?: string; name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** The metadata that caches keep. managedFields, the bulk of most objects, is left behind. */
export function trimMetadata(metadata: Metadata): Metadata {
  const { name, namespace, uid, resourceVersion, labels, annotations } = metadata;
  const { finalizers, creationTimestamp, deletionTimestamp } = metadata;
  return {
    name,
    namespace,
    uid,
    resourceVersion,
    labels,
    annotations,
    finalizers,
    creationTimestamp,
    deletionTimestamp,
  };
}
