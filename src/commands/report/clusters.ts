import type { Cloud, Controllers, Provider } from '../../cloud/provider.ts';
import type { KubeClient } from '../../kube/client.ts';
import { aborted } from '../../lib/time.ts';
import { enabledControllers } from '../../plans/controllers.ts';
import type { CommandContext } from './command.ts';

export interface Cluster {
  /** Absent when `--cluster-name` is left at its default. */
  name: string | undefined;
  cloud: Cloud;
  /** The controllers that would run for this cluster. */
  controllers: Controllers;
  /** Makes a client for the cluster, or throws when its kubeconfig cannot be used. */
  connect: () => KubeClient;
}

/** The tenants that the controller would serve, given the same flags. */
export async function clustersOf(
  provider: Provider,
  { connections, flags, telemetry }: CommandContext<{}>,
): Promise<Cluster[]> {
  const tenants = await connections.tenantSource(provider).list();
  if (tenants.length === 0) throw new Error('no cluster can be reached');
  return tenants.map(({ cluster, connect }) => {
    const cloud = provider.cloudFor(cluster);
    const controllers = enabledControllers(flags.controllers, cloud);
    return { name: cluster.given ? cluster.name : undefined, cloud, controllers, connect: () => connect(telemetry) };
  });
}

export function heading(name: string | undefined, { provider, scope }: { provider: string; scope: string }): string {
  return `${name ? `Cluster ${name}` : 'Cluster'} on ${provider}${scope === name ? '' : `, in ${scope}`}`;
}

/** Rejects as soon as `signal` aborts, and abandons `work`. That is safe only for work that writes nothing. */
export function untilInterrupted<T>(signal: AbortSignal, work: Promise<T>): Promise<T> {
  return Promise.race([work, aborted(signal).then(() => Promise.reject(new Error('interrupted')))]);
}
