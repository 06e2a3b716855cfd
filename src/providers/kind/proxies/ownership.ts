import type { Service, StringMap } from '../../../kube/objects.ts';
import { loadBalancerName } from '../../../cloud/load-balancers.ts';
import type { Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';

/** A proxy must not have kind's own cluster label, because kind would then take the proxy for a node. */
export const PROXY_CLUSTER_LABEL = 'underkube.io/cluster';
/** The value is the Service's load balancer name, which follows its UID. */
export const PROXY_LOAD_BALANCER_LABEL = 'underkube.io/load-balancer';
/** The value is the Service's `namespace/name`. */
export const PROXY_SERVICE_LABEL = 'underkube.io/service';
/** The value is the tenant's identity, which is the UID of its Service `default/kubernetes`. */
export const PROXY_TENANT_LABEL = 'underkube.io/tenant';
/** The value is a `ProxyRole`. */
export const PROXY_ROLE_LABEL = 'underkube.io/role';
/** Only the UDP proxy has this label. It holds the ID and start time of the main proxy whose network namespace it shares. */
export const SHARED_NETWORK_LABEL = 'underkube.io/joined';
/** The value lists the IDs of the node containers that the cluster had when the proxy was made. */
const PROXY_NODES_LABEL = 'underkube.io/nodes';

/**
 * What a container does for its load balancer.
 * - The `main` proxy holds the addresses, checks the Nodes' health and proxies TCP.
 * - The `udp` proxy shares the main proxy's network namespace and proxies UDP.
 * - A `trial` container runs for a moment, to find out whether the engine grants a requested address.
 * - A publisher, such as `tcp-80`, publishes one port on the engine's host.
 */
export type ProxyRole = 'main' | 'udp' | 'trial' | `${'tcp' | 'udp'}-${number}`;

/** The base name and the labels that all containers of one load balancer share. */
export interface ProxyMetadata {
  name: string;
  labels: StringMap;
}

const shortId = ({ id }: Container): string => id.slice(0, 12);

export function proxyMetadataOf(service: Service, cluster: string, tenant: string, nodes: Container[]): ProxyMetadata {
  const { namespace, name } = service.metadata;
  const loadBalancer = loadBalancerName(service);
  return {
    name: `underkube-${cluster}-${namespace}-${name}-${loadBalancer.slice(1, 9)}`,
    labels: {
      [PROXY_CLUSTER_LABEL]: cluster,
      [PROXY_LOAD_BALANCER_LABEL]: loadBalancer,
      [PROXY_SERVICE_LABEL]: `${namespace}/${name}`,
      [PROXY_TENANT_LABEL]: tenant,
      [PROXY_NODES_LABEL]: nodes.map(shortId).join(','),
    },
  };
}

/** Whether all the node containers that a proxy was made for are gone. We compare IDs, because a new cluster can reuse the names. */
export function hasOutlivedCluster(proxy: Container, nodes: Container[]): boolean {
  const madeFor = proxy.labels[PROXY_NODES_LABEL]?.split(',');
  return madeFor !== undefined && !nodes.some((node) => madeFor.includes(shortId(node)));
}

export function withRole(containers: Container[], role: ProxyRole): Container | undefined {
  return containers.find(({ labels }) => labels[PROXY_ROLE_LABEL] === role);
}

/** Lists the containers of the load balancer `name`. */
export function proxiesOf(engine: Engine, cluster: string, name: string): Promise<Container[]> {
  return engine.containers(`${PROXY_CLUSTER_LABEL}=${cluster}`, `${PROXY_LOAD_BALANCER_LABEL}=${name}`);
}

/** Removes a load balancer's containers, and returns true if a new listing then shows none. */
export async function removeProxiesOf(engine: Engine, cluster: string, name: string): Promise<boolean> {
  await removeProxies(engine, await proxiesOf(engine, cluster, name));
  return (await proxiesOf(engine, cluster, name)).length === 0;
}

/** UDP proxies are removed first, because Podman refuses to remove a container while another shares its network namespace. */
export async function removeProxies(engine: Engine, containers: Container[]): Promise<void> {
  for (const sharesNetwork of [true, false]) {
    const batch = containers.filter(({ labels }) => SHARED_NETWORK_LABEL in labels === sharesNetwork);
    await Promise.all(batch.map(({ id }) => engine.remove(id)));
  }
}
