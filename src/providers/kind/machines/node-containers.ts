import type { Node } from '../../../kube/objects.ts';
import { KnownError } from '../../../events/errors.ts';
import type { Addresses, Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';

export const KIND_CLUSTER_LABEL = 'io.x-k8s.kind.cluster';
export const KIND_ROLE_LABEL = 'io.x-k8s.kind.role';

/** Lists a cluster's control-plane and worker containers, including those that are stopped. */
export async function nodeContainers(engine: Engine, cluster: string): Promise<Container[]> {
  return (await engine.containers(`${KIND_CLUSTER_LABEL}=${cluster}`)).filter(isNodeContainer);
}

/** kind also makes containers that are not Nodes: the load balancer of the API servers, and an external etcd. */
function isNodeContainer({ labels }: Container): boolean {
  return labels[KIND_ROLE_LABEL] === 'control-plane' || labels[KIND_ROLE_LABEL] === 'worker';
}

export function noSuchCluster(cluster: string): KnownError {
  return new KnownError({
    reason: 'ClusterNotFound',
    message: `The container engine has no kind cluster named "${cluster}". Compare --cluster-name and DOCKER_HOST with "kind get clusters".`,
  });
}

/** Finds the network that kind put a node container on. A user may have attached it to others, for example to reach a registry. */
export function nodeNetworkOf({ networks, networkMode }: Container): string | undefined {
  const names = Object.keys(networks).sort();
  return [networkMode, 'kind'].find((name) => names.includes(name)) ?? names[0];
}

export function containerAddresses(container: Container, network = nodeNetworkOf(container)): Addresses {
  return container.networks[network ?? '']?.addresses ?? {};
}

/** Reads both forms: kind's kubelets write `kind://ENGINE/CLUSTER/NODE`, and cloud-provider-kind writes `kind://CLUSTER/kind/NODE`. */
export function parseProviderID(providerID: string): { cluster: string; container: string } | undefined {
  const [, first, second, container] = /^kind:\/\/([^/]+)\/([^/]+)\/([^/]+)$/.exec(providerID) ?? [];
  if (!first || !second || !container) return undefined;
  // `kind://docker/kind/NODE` fits both forms. A container's name begins with its cluster's name, which settles it.
  const isKubeletForm =
    /^(docker|podman|nerdctl)$/.test(first) && !(second === 'kind' && container.startsWith(`${first}-`));
  if (isKubeletForm) return { cluster: second, container };
  return second === 'kind' ? { cluster: first, container } : undefined;
}

export function containerNameOf({ metadata, spec }: Node): string {
  return parseProviderID(spec?.providerID ?? '')?.container ?? metadata.name;
}
