import { createHash } from 'node:crypto';
import type { Draft, Node, Service, StringMap } from '../src/kube/objects.ts';
import { publishedAddresses } from '../src/plans/service-status.ts';

export const UNINITIALIZED_TAINT = 'node.cloudprovider.kubernetes.io/uninitialized';
export const SHUTDOWN_TAINT = 'node.cloudprovider.kubernetes.io/shutdown';
export const CLEANUP_FINALIZER = 'service.kubernetes.io/load-balancer-cleanup';

export interface NodeOptions {
  providerID?: string;
  labels?: StringMap;
  annotations?: StringMap;
  addresses?: { type: string; address: string }[];
  /** False for a kubelet without `--cloud-provider=external`. */
  uninitialized?: boolean;
  ready?: boolean;
  /** How many images it lists. A kubelet lists up to 50. */
  images?: number;
}

export type ServiceOptions = NonNullable<Service['spec']> & {
  namespace?: string;
  labels?: StringMap;
  annotations?: StringMap;
};

/** A Node as its kubelet registers it. */
export function newNode(name: string, options: NodeOptions = {}): Draft<Node> {
  const { providerID, labels, annotations, addresses, uninitialized = true, ready = true, images = 0 } = options;
  const resources = { cpu: '4', memory: '16Gi', 'ephemeral-storage': '100Gi', pods: '110' };
  const hostname = name.slice(0, 63).replace(/[-.]+$/, '');
  return {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: {
      name,
      labels: {
        'kubernetes.io/hostname': hostname,
        'kubernetes.io/os': 'linux',
        'kubernetes.io/arch': 'amd64',
        ...labels,
      },
      annotations: { 'volumes.kubernetes.io/controller-managed-attach-detach': 'true', ...annotations },
    },
    spec: {
      providerID,
      taints: uninitialized ? [{ key: UNINITIALIZED_TAINT, value: 'true', effect: 'NoSchedule' }] : undefined,
    },
    status: {
      addresses,
      capacity: resources,
      allocatable: resources,
      conditions: nodeConditions(ready),
      daemonEndpoints: { kubeletEndpoint: { Port: 10_250 } },
      images: Array.from({ length: images }, (_, index) => image(index)),
    },
  };
}

export function nodeConditions(ready: boolean) {
  const now = new Date().toISOString();
  const condition = (type: string, holds: boolean) => ({
    type,
    status: holds ? 'True' : 'False',
    reason: `Kubelet${holds ? '' : 'Not'}${type}`,
    lastHeartbeatTime: now,
    lastTransitionTime: now,
  });
  const pressures = ['MemoryPressure', 'DiskPressure', 'PIDPressure'].map((type) => condition(type, false));
  return [...pressures, condition('Ready', ready)];
}

/** A LoadBalancer Service on port 80. Options other than its metadata go into its spec. */
export function newService(name: string, options: ServiceOptions = {}): Draft<Service> {
  const { namespace, labels, annotations, ...spec } = options;
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, namespace, labels, annotations },
    spec: { type: 'LoadBalancer', selector: { app: name }, ports: [{ port: 80 }], ...spec },
  };
}

/** The external addresses and host names of a Service. */
export function addressesOf(service: Service | undefined): string[] {
  return service ? publishedAddresses(service) : [];
}

export function taintsOf(node: Node): string[] {
  return node.spec?.taints?.map(({ key }) => key) ?? [];
}

function image(index: number): { names: string[]; sizeBytes: number } {
  const repository = `registry.example.com/platform/component-${index}`;
  const digest = createHash('sha256').update(repository).digest('hex');
  return { names: [`${repository}@sha256:${digest}`, `${repository}:v1.${index}.0`], sizeBytes: 40_000_000 + index };
}
