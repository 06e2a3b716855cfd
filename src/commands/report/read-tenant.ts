import type { Machine, Machines } from '../../cloud/machines.ts';
import { hasTaint, UNINITIALIZED_TAINT } from '../../plans/node.ts';
import { noticeOf, Refusal, type Notice } from '../../events/errors.ts';
import type { Cloud } from '../../cloud/provider.ts';
import { IDENTITY_SERVICE, trimNode } from '../../controller/caches.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf, trimMetadata, type Node, type Service } from '../../kube/objects.ts';
import { NODES, SERVICES } from '../../kube/resources.ts';
import { mapInParallel } from '../../lib/parallel.ts';

// What the commands read of a tenant. Each collection is listed once, and kept as small as the controller keeps it.

export interface TenantServices {
  /** Those of type LoadBalancer. */
  services: Service[];
  identity: string;
}

/** A Node with its machine, or with why it has none. `foreign` is one that belongs to another cloud. */
export type Match = { node: Node } & (
  { state: 'found'; machine: Machine } | { state: 'missing' | 'refused' | 'foreign'; notice: Notice }
);

export async function listNodes(tenant: KubeClient): Promise<Node[]> {
  const nodes: Node[] = [];
  for await (const { items } of tenant.api(NODES).pages()) nodes.push(...(items ?? []).map(trimNode));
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

/** Finds each Node's machine as the controller would. `machines` has been started. It throws when the infra cannot say. */
export async function matchNodes(nodes: Node[], machines: Machines, cloud: Cloud): Promise<Match[]> {
  const known = await cloud.machineTerms?.();
  return mapInParallel(nodes, async (node): Promise<Match> => {
    const providerID = node.spec?.providerID;
    if (providerID && !machines.owns(providerID)) return { node, state: 'foreign', notice: FOREIGN };
    try {
      const mayExist = !known || machines.termsOf(node).some((term) => known.has(term));
      const machine = mayExist ? await machines.find(node) : undefined;
      return machine ? { node, state: 'found', machine } : { node, state: 'missing', notice: notFound(cloud.scope) };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return { node, state: 'refused', notice: noticeOf(error) };
    }
  });
}

/** The controller leaves alone a Node that joined with neither the taint nor a providerID. */
export function isUnmanaged(node: Node): boolean {
  return !node.spec?.providerID && !hasTaint(node, UNINITIALIZED_TAINT);
}

export const NO_PROVIDER_ID: Notice = {
  reason: 'NoProviderID',
  message:
    'It joined with no providerID and did not ask for one, so it is left alone. ' +
    'Run its kubelet with --cloud-provider=external and let it join again, or set spec.providerID.',
};

const FOREIGN: Notice = {
  reason: 'ForeignProviderID',
  message:
    "Its providerID is not this cloud's, so it is left alone. If it does run here, check the kubelet's --provider-id.",
};

function notFound(scope: string): Notice {
  return {
    reason: 'MachineNotFound',
    message: `No machine in ${scope} matches it. Check the cloud config and the Node's name, or delete the Node if its machine is gone.`,
  };
}
