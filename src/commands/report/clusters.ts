import type { Cloud, Provider } from '../../cloud/provider.ts';
import type { KubeClient } from '../../kube/client.ts';
import { aborted } from '../../lib/time.ts';
import type { Connections } from '../../cli/connections.ts';

export interface Cluster {
  /** Absent when `--cluster-name` is left at its default. */
  name: string | undefined;
  cloud: Cloud;
  /** Throws when its kubeconfig cannot be used. */
  tenant: () => KubeClient;
}

/** The cluster that the flags name, or each one that the provider finds. */
export async function clustersOf(provider: Provider, connections: Connections): Promise<Cluster[]> {
  const cluster = connections.clusterName();
  const only = cluster.given ? cluster.name : undefined;
  if (!provider.discovery)
    return [{ name: only, cloud: provider.cloudFor(cluster), tenant: () => connections.tenant() }];
  const found = await provider.discovery.list(only);
  if (found.length === 0) throw new Error('no cluster can be reached');
  return found.map(({ name, kubeconfig }) => ({
    name,
    cloud: provider.cloudFor({ name, given: true }),
    tenant: () => connections.discovered(kubeconfig),
  }));
}

export function heading(name: string | undefined, { provider, scope }: { provider: string; scope: string }): string {
  return `${name ? `Cluster ${name}` : 'Cluster'} on ${provider}${scope === name ? '' : `, in ${scope}`}`;
}

/** For work that only reads, and so can be dropped at any point. */
export function untilInterrupted<T>(signal: AbortSignal, work: Promise<T>): Promise<T> {
  return Promise.race([work, aborted(signal).then(() => Promise.reject(new Error('interrupted')))]);
}
