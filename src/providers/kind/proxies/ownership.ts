import type { Service, StringMap } from '../../../kube/objects.ts';
import { loadBalancerName } from '../../../cloud/load-balancers.ts';
import type { Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';

/** Never kind's own cluster label, which would make kind take a proxy for a node. */
export const CLUSTER_LABEL = 'underkube.io/cluster';
export const LOAD_BALANCER_LABEL = 'underkube.io/load-balancer';
export const SERVICE_LABEL = 'underkube.io/service';
export const TENANT_LABEL = 'underkube.io/tenant';
/** Which of a load balancer's containers this is: see `Role`. */
export const ROLE_LABEL = 'underkube.io/role';
/** On the UDP proxy: the run of the main proxy whose network it shares. */
export const JOINED_LABEL = 'underkube.io/joined';
const NODES_LABEL = 'underkube.io/nodes';

/**
 * `main` holds the address, checks health and proxies TCP. `udp` shares its network. `trial` finds out whether the
 * engine grants an address. The others each publish one port on this machine.
 */
export type Role = 'main' | 'udp' | 'trial' | `${'tcp' | 'udp'}-${number}`;

/** What all containers of one load balancer have in common. */
export interface Owner {
  name: string;
  labels: StringMap;
}

const shortId = ({ id }: Container): string => id.slice(0, 12);

export function ownerOf(service: Service, cluster: string, tenant: string, nodes: Container[]): Owner {
  const { namespace, name } = service.metadata;
  const loadBalancer = loadBalancerName(service);
  return {
    name: `underkube-${cluster}-${namespace}-${name}-${loadBalancer.slice(1, 9)}`,
    labels: {
      [CLUSTER_LABEL]: cluster,
      [LOAD_BALANCER_LABEL]: loadBalancer,
      [SERVICE_LABEL]: `${namespace}/${name}`,
      [TENANT_LABEL]: tenant,
      [NODES_LABEL]: nodes.map(shortId).join(','),
    },
  };
}

/** Whether every node that a proxy was made for is gone. A new cluster may have taken the name since. */
export function hasOutlivedCluster(proxy: Container, nodes: Container[]): boolean {
  const madeFor = proxy.labels[NODES_LABEL]?.split(',');
  return madeFor !== undefined && !nodes.some((node) => madeFor.includes(shortId(node)));
}

export function withRole(containers: Container[], role: Role): Container | undefined {
  return containers.find(({ labels }) => labels[ROLE_LABEL] === role);
}

/** A live listing of one load balancer's containers. */
export function proxiesOf(engine: Engine, cluster: string, name: string): Promise<Container[]> {
  return engine.containers(`${CLUSTER_LABEL}=${cluster}`, `${LOAD_BALANCER_LABEL}=${name}`);
}

/** True once a live listing shows none of a load balancer's containers. */
export async function removeLoadBalancer(engine: Engine, cluster: string, name: string): Promise<boolean> {
  await removeProxies(engine, await proxiesOf(engine, cluster, name));
  return (await proxiesOf(engine, cluster, name)).length === 0;
}

/** Podman keeps a container for as long as another shares its network, so those go first. */
export async function removeProxies(engine: Engine, containers: Container[]): Promise<void> {
  for (const joined of [true, false]) {
    const batch = containers.filter(({ labels }) => JOINED_LABEL in labels === joined);
    await Promise.all(batch.map(({ id }) => engine.remove(id)));
  }
}
