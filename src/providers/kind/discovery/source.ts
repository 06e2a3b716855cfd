import { isDeepStrictEqual } from 'node:util';
import type { TenantHandler, TenantSource, TenantSpec } from '../../../cloud/tenant-source.ts';
import { KubeClient } from '../../../kube/client.ts';
import { isLabelValue } from '../../../kube/names.ts';
import { messageOf } from '../../../lib/errors.ts';
import { aborted, backoff, pause } from '../../../lib/time.ts';
import type { Logger } from '../../../telemetry/log.ts';
import type { Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import { KIND_CLUSTER_LABEL, noSuchCluster } from '../machines/node-containers.ts';
import { PROXY_CLUSTER_LABEL, hasOutlivedCluster, removeProxies } from '../proxies/ownership.ts';
import { controlPlaneOf, findApiServer, readClusterAccess, type ClusterAccess } from './cluster-access.ts';

/** An engine event prompts a scan at once. The periodic scan finds changes that cause no event, such as a renewed admin.conf. */
const RESCAN_MS = 30_000;

const NO_CLUSTERS = 'The container engine has no kind cluster. Make one with "kind create cluster".';

/** The kind clusters on one container engine, as a source of tenants. With `only`, it has just the cluster of that name. */
export class KindSource implements TenantSource {
  readonly #engine: Engine;
  readonly #log: Logger;
  readonly #only: string | undefined;
  /** The clusters that the handler has been given, each with the credentials that it was given. */
  readonly #added = new Map<string, ClusterAccess>();

  constructor(engine: Engine, log: Logger, only: string | undefined) {
    this.#engine = engine;
    this.#log = log;
    this.#only = only;
  }

  async list(): Promise<TenantSpec[]> {
    const clusters = await this.#listClusters();
    if (clusters.size === 0) throw new Error(this.#noClusters());
    const tenants: TenantSpec[] = [];
    for (const [name, containers] of clusters) {
      try {
        const { kubeconfig } = await findApiServer(await readClusterAccess(this.#engine, containers));
        tenants.push(tenantOf(name, kubeconfig));
      } catch (error) {
        this.#log.warn(notServed(name, error));
      }
    }
    return tenants;
  }

  async follow(handler: TenantHandler, signal: AbortSignal): Promise<void> {
    const { endpoint, product, version } = await this.#engine.info();
    this.#log.info({ engine: endpoint.address, product, version }, 'looking for kind clusters');
    // Aborting this ends the wait between two scans.
    let wake = new AbortController();
    void aborted(signal).then(() => wake.abort());
    void this.#engine.watch((attributes) => {
      if (!attributes || KIND_CLUSTER_LABEL in attributes) wake.abort();
    }, signal);

    let logged: string[] = [];
    let failures = 0;
    while (!signal.aborted) {
      wake = new AbortController();
      const { problems, retry } = await this.#scan(handler).catch((error: unknown) => ({
        problems: [`Cannot list the kind clusters, so nothing is changed: ${messageOf(error)}`],
        retry: true,
      }));
      for (const problem of problems) if (!logged.includes(problem)) this.#log.warn(problem);
      logged = problems;
      failures = retry ? failures + 1 : 0;
      await pause(retry ? backoff(failures, 250, 3_000) : RESCAN_MS, wake.signal);
    }
  }

  /** Brings the handler up to date. `retry` says that a problem may pass without an event, as when an API server starts. */
  async #scan(handler: TenantHandler): Promise<{ problems: string[]; retry: boolean }> {
    // We list the proxies before the node containers. A proxy is always younger than its cluster's node containers, so if
    // the second listing lacks them, they have really been deleted.
    const proxies = await this.#engine.containers(this.#selector(PROXY_CLUSTER_LABEL));
    const clusters = await this.#listClusters();

    const gone = [...this.#added].filter(
      ([name, access]) => controlPlaneOf(clusters.get(name))?.id !== access.controlPlaneId,
    );
    await Promise.all(gone.map(([name]) => this.#remove(handler, name)));
    const problems = await Promise.all([
      this.#removeLeftovers(proxies, [...clusters.values()].flat()),
      ...[...clusters].map(([name, containers]) =>
        this.#add(handler, name, containers).catch(
          (error: unknown) => !this.#added.has(name) && notServed(name, error),
        ),
      ),
    ]);
    if (clusters.size === 0) problems.push(`${this.#noClusters()} Waiting for it.`);
    return {
      problems: problems.flatMap((problem) => problem || []),
      retry: [...clusters].some(([name, containers]) => controlPlaneOf(containers) && !this.#added.has(name)),
    };
  }

  /** Adds a cluster that is new, or whose credentials or address have changed. */
  async #add(handler: TenantHandler, name: string, containers: Container[]): Promise<void> {
    const access = await readClusterAccess(this.#engine, containers);
    if (isDeepStrictEqual(this.#added.get(name), access)) return;
    await this.#remove(handler, name);
    const { url, kubeconfig } = await findApiServer(access);
    this.#log.info({ cluster: name, server: url }, 'found a kind cluster');
    this.#added.set(name, access);
    await handler.add(tenantOf(name, kubeconfig));
  }

  async #remove(handler: TenantHandler, name: string): Promise<void> {
    if (!this.#added.delete(name)) return;
    await handler.remove(name);
    this.#log.info({ cluster: name }, 'stopped serving a kind cluster');
  }

  /** Removes the proxies of clusters that have been deleted. Returns the problem if that fails. */
  async #removeLeftovers(proxies: Container[], nodes: Container[]): Promise<string | undefined> {
    const leftovers = proxies.filter((proxy) => hasOutlivedCluster(proxy, nodes));
    if (leftovers.length === 0) return undefined;
    try {
      await removeProxies(this.#engine, leftovers);
      this.#log.info({ containers: leftovers.map(({ name }) => name) }, 'removed the proxies of a deleted cluster');
      return undefined;
    } catch (error) {
      return `Cannot remove the proxies of a deleted cluster: ${messageOf(error)}`;
    }
  }

  /** Groups kind's containers by cluster name. A name that is not a valid label value cannot be kind's, and is skipped. */
  async #listClusters(): Promise<Map<string, Container[]>> {
    const clusters = new Map<string, Container[]>();
    for (const container of await this.#engine.containers(this.#selector(KIND_CLUSTER_LABEL))) {
      const name = container.labels[KIND_CLUSTER_LABEL];
      if (name && isLabelValue(name)) clusters.set(name, [...(clusters.get(name) ?? []), container]);
    }
    return clusters;
  }

  #selector(label: string): string {
    return this.#only ? `${label}=${this.#only}` : label;
  }

  #noClusters(): string {
    return this.#only ? noSuchCluster(this.#only).message : NO_CLUSTERS;
  }
}

function tenantOf(name: string, kubeconfig: string): TenantSpec {
  return {
    cluster: { name, given: true },
    connect: (telemetry) => KubeClient.load('tenant', { text: kubeconfig, selfContained: true }, telemetry),
  };
}

function notServed(cluster: string, error: unknown): string {
  return `The kind cluster "${cluster}" is not being served: ${messageOf(error)}.`;
}
