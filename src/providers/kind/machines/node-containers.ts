import type { Node } from '../../../kube/objects.ts';
import { KnownError } from '../../../events/errors.ts';
import type { Addresses, Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';

export const KIND_CLUSTER_LABEL = 'io.x-k8s.kind.cluster';
export const KIND_ROLE_LABEL = 'io.x-k8s.kind.role';

/** A live listing of a cluster's control planes and workers, stopped ones included. */
export async function nodeContainers(engine: Engine, cluster: string): Promise<Container[]> {
  return (await engine.containers(`${KIND_CLUSTER_LABEL}=${cluster}`)).filter(isNodeContainer);
}

/** kind's other containers are the API servers' load balancer and etcd. */
export function isNodeContainer({ labels }: Container): boolean {
  return labels[KIND_ROLE_LABEL] === 'control-plane' || labels[KIND_ROLE_LABEL] === 'worker';
}

export function noSuchCluster(cluster: string): KnownError {
  return new KnownError({
    reason: 'ClusterNotFound',
    message: `The container engine has no kind cluster named "${cluster}". Compare --cluster-name and DOCKER_HOST with "kind get clusters".`,
  });
}

/** The network that kind put a node on. People attach nodes to others, to reach a registry for one. */
export function networkOf({ networks, networkMode }: Container): string | undefined {
  const names = Object.keys(networks).sort();
  return [networkMode, 'kind'].find((name) => names.includes(name)) ?? names[0];
}

export function addressesOf(container: Container, network = networkOf(container)): Addresses {
  return container.networks[network ?? '']?.addresses ?? {};
}

/** kind's kubelets say `kind://ENGINE/CLUSTER/NODE`, and cloud-provider-kind says `kind://CLUSTER/kind/NODE`. */
export function parseProviderID(providerID: string): { cluster: string; container: string } | undefined {
  const [, first, second, container] = /^kind:\/\/([^/]+)\/([^/]+)\/([^/]+)$/.exec(providerID) ?? [];
  if (!first || !second || !container) return undefined;
  // A cluster may itself be named after an engine, which only its containers' names then give away.
  const isKubeletForm =
    /^(docker|podman|nerdctl)$/.test(first) && !(second === 'kind' && container.startsWith(`${first}-`));
  if (isKubeletForm) return { cluster: second, container };
  return second === 'kind' ? { cluster: first, container } : undefined;
}

export function containerNameOf({ metadata, spec }: Node): string {
  return parseProviderID(spec?.providerID ?? '')?.container ?? metadata.name;
}
