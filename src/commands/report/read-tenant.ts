import type { Machine, Machines } from '../../cloud/machines.ts';
import type { Cloud } from '../../cloud/provider.ts';
import { IDENTITY_SERVICE, trimNode } from '../../controller/caches.ts';
import { KnownError, noticeOf } from '../../events/errors.ts';
import type { Notice } from '../../events/notice.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf, trimMetadata, type Node, type Service } from '../../kube/objects.ts';
import { NODES, SERVICES } from '../../kube/resources.ts';
import { mapInParallel } from '../../lib/parallel.ts';
import { FOREIGN_PROVIDER_ID, machineNotFound, ownershipOf } from '../../plans/node-sync.ts';

// What the commands read of a tenant. Each collection is listed once, and kept as small as the controller keeps it.

export interface TenantServices {
  /** The Services of type LoadBalancer. */
  services: Service[];
  identity: string;
}

/** A Node with its machine, or with a notice that says why it has none. A `foreign` Node belongs to another cloud. */
export type Match = { node: Node } & (
  { state: 'found'; machine: Machine } | { state: 'missing' | 'refused' | 'foreign'; notice: Notice }
);

export async function listNodes(tenant: KubeClient, machines: Machines): Promise<Node[]> {
  const nodes: Node[] = [];
  for await (const { items } of tenant.api(NODES).pages())
    nodes.push(...(items ?? []).map((node) => trimNode(node, machines)));
  return nodes;
}

export async function listServices(tenant: KubeClient): Promise<TenantServices> {
  const found: TenantServices = { services: [], identity: '' };
  for await (const { items } of tenant.api(SERVICES).pages()) {
    for (const { metadata, spec, status } of items ?? []) {
      if (keyOf(metadata) === IDENTITY_SERVICE) found.identity = metadata.uid;
      if (spec?.type === 'LoadBalancer') found.services.push({ metadata: trimMetadata(metadata), spec, status });
    }
  }
  return found;
}

/** Finds each Node's machine as the controller would. The cloud must have been started. It throws when the infra cannot say. */
export async function matchNodes(nodes: Node[], { machines, scope }: Cloud): Promise<Match[]> {
  // Only machines in the cache are looked up. A live read for each missing one would be slow when many are missing.
  const known = await machines.indexKeys();
  return mapInParallel(nodes, async (node): Promise<Match> => {
    if (ownershipOf(node, machines) === 'foreign') return { node, state: 'foreign', notice: FOREIGN_PROVIDER_ID };
    try {
      const mayExist = machines.indexKeysOf(node).some((key) => known.has(key));
      const machine = mayExist ? await machines.find(node) : undefined;
      return machine ? { node, state: 'found', machine } : { node, state: 'missing', notice: machineNotFound(scope) };
    } catch (error) {
      if (!(error instanceof KnownError)) throw error;
      return { node, state: 'refused', notice: noticeOf(error) };
    }
  });
}
