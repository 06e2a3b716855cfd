import { loadBalancerName } from '../cloud/load-balancers.ts';
import type { Machines } from '../cloud/machines.ts';
import type { KubeClient } from '../kube/client.ts';
import { trimMetadata, type Node, type Service, type StringMap } from '../kube/objects.ts';
import { NODES, SERVICES } from '../kube/resources.ts';
import { WatchCache } from '../kube/watch-cache.ts';
import { EXCLUDE_LABEL } from '../plans/backends.ts';
import { addressEvidence } from '../plans/kubelet-addresses.ts';
import { PROVIDED_IP_ANNOTATION, WRITTEN_ADDRESSES_ANNOTATION } from '../plans/node-addresses.ts';
import { isReady, MACHINE_LABELS } from '../plans/node.ts';
import { hasOurMarks, PROVIDER_ANNOTATION } from '../plans/service-claim.ts';

/** The Service whose UID is the tenant's identity. */
export const IDENTITY_SERVICE = 'default/kubernetes';

const NODE_LABELS = [...Object.values(MACHINE_LABELS).flat(), EXCLUDE_LABEL];
const NODE_ANNOTATIONS = [PROVIDED_IP_ANNOTATION, PROVIDER_ANNOTATION, WRITTEN_ADDRESSES_ANNOTATION];
const READY = [{ type: 'Ready', status: 'True' }];

/** Every Node, indexed by the names or IDs under which its machine could be known. */
export function nodeCache(client: KubeClient, machines: Machines): WatchCache<Node> {
  return new WatchCache({
    client,
    resource: NODES,
    query: { smallPages: true },
    trim: (node) => trimNode(node, machines),
    index: (node) => machines.indexKeysOf(node),
  });
}

/** The Services that have or had a load balancer, indexed by its name, and the identity Service. */
export function serviceCache(client: KubeClient): WatchCache<Service> {
  return new WatchCache({ client, resource: SERVICES, trim: trimService, index: (one) => [loadBalancerName(one)] });
}

/** Keeps only the fields that the plans read, which is about a twentieth of a real Node. */
export function trimNode(node: Node, { nodeMetadata }: Pick<Machines, 'nodeMetadata'>): Node {
  const { name, uid, resourceVersion, creationTimestamp, deletionTimestamp, labels, annotations } = node.metadata;
  const evidence = addressEvidence(node);
  return {
    metadata: {
      name,
      uid,
      resourceVersion,
      creationTimestamp,
      deletionTimestamp,
      labels: pick(labels, NODE_LABELS, nodeMetadata?.labels),
      annotations: pick(annotations, NODE_ANNOTATIONS, nodeMetadata?.annotations),
      managedFields: evidence.length > 0 ? evidence : undefined,
    },
    spec: { providerID: node.spec?.providerID, taints: node.spec?.taints },
    status: { addresses: node.status?.addresses, conditions: isReady(node) ? READY : undefined },
  };
}

function trimService(service: Service): Service | undefined {
  const { metadata, spec, status } = service;
  const isIdentity = metadata.name === 'kubernetes' && metadata.namespace === 'default';
  if (spec?.type !== 'LoadBalancer' && !hasOurMarks(service) && !isIdentity) return undefined;
  return { metadata: trimMetadata(metadata), spec, status };
}

function pick(map: StringMap | undefined, keys: string[], more: string[] = []): StringMap {
  const picked: StringMap = {};
  for (const key of [...keys, ...more]) if (map?.[key] !== undefined) picked[key] = map[key];
  return picked;
}
