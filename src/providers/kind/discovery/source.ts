import { isDeepStrictEqual } from 'node:util';
import { isLabelValue } from '../../../kube/names.ts';
import { backoff, pause } from '../../../lib/time.ts';
import { messageOf, type Logger } from '../../../telemetry/log.ts';
import { UsageError } from '../../../events/errors.ts';
import type { DiscoveredCluster, Discovery } from '../../../cloud/provider.ts';
import { controlPlaneOf, reach, readAccess, type Access } from './cluster-access.ts';
import type { Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import { KIND_CLUSTER_LABEL, noSuchCluster } from '../machines/node-containers.ts';
import { CLUSTER_LABEL, hasOutlivedCluster, removeProxies } from '../proxies/ownership.ts';

type Serve = Parameters<Discovery['follow']>[1];

/** The engine's events prompt a look at once. These are for what has none: a kubeconfig appearing or being renewed. */
const SETTLED_MS = 30_000;
const retryMs = (failures: number): number => backoff(failures, 250, 3_000);

const NO_CLUSTERS = 'The container engine has no kind cluster. Make one with "kind create cluster".';

/** The clusters on one engine. */
export class KindDiscovery implements Discovery {
  readonly #engine: Engine;
  readonly #log: Logger;

  constructor(engine: Engine, log: Logger) {
    this.#engine = engine;
    this.#log = log;
  }

  async list(only: string | undefined): Promise<DiscoveredCluster[]> {
    const clusters = await listClusters(this.#engine, only);
    if (clusters.size === 0) throw new Error(noClusters(only));
    const found: DiscoveredCluster[] = [];
    for (const [name, containers] of clusters) {
      try {
        const { kubeconfig } = await reach(await readAccess(this.#engine, containers));
        found.push({ name, kubeconfig });
      } catch (error) {
        this.#log.warn(notServed(name, error));
      }
    }
    return found;
  }

  async follow(only: string | undefined, serve: Serve, signal: AbortSignal): Promise<void> {
    const { endpoint, product, version } = await this.#engine.info();
    this.#log.info({ engine: endpoint.address, product, version }, 'looking for kind clusters');
    await new Follower(this.#engine, this.#log, only, serve).run(signal);
  }
}

/** Each cluster's containers. A name that is no label value is one that kind would not have made. */
async function listClusters(engine: Engine, only: string | undefined): Promise<Map<string, Container[]>> {
  const clusters = new Map<string, Container[]>();
  for (const container of await engine.containers(selector(KIND_CLUSTER_LABEL, only))) {
    const name = container.labels[KIND_CLUSTER_LABEL];
    if (name && isLabelValue(name)) clusters.set(name, [...(clusters.get(name) ?? []), container]);
  }
  return clusters;
}

const selector = (label: string, value: string | undefined): string => (value ? `${label}=${value}` : label);

const noClusters = (only: string | undefined): string => (only ? noSuchCluster(only).message : NO_CLUSTERS);

const notServed = (cluster: string, error: unknown): string =>
  `The kind cluster "${cluster}" is not being served: ${messageOf(error)}.`;

interface Served {
  access: Access;
  stop: AbortController;
  /** Never rejects. */
  done: Promise<void>;
}

/** Keeps one `serve` running for each cluster that can be reached. */
class Follower {
  readonly #engine: Engine;
  readonly #log: Logger;
  readonly #only: string | undefined;
  readonly #serve: Serve;
  readonly #served = new Map<string, Served>();
  /** Aborted to cut the wait between two looks short. */
  #wake = new AbortController();
  #fatal: UsageError | undefined;

  constructor(engine: Engine, log: Logger, only: string | undefined, serve: Serve) {
    this.#engine = engine;
    this.#log = log;
    this.#only = only;
    this.#serve = serve;
  }

  async run(signal: AbortSignal): Promise<void> {
    const watching = new AbortController();
    void this.#engine.watch((attributes) => {
      if (!attributes || KIND_CLUSTER_LABEL in attributes) this.#wake.abort();
    }, watching.signal);
    signal.addEventListener('abort', () => this.#wake.abort(), { signal: watching.signal });

    let told: string[] = [];
    let failures = 0;
    while (!signal.aborted && !this.#fatal) {
      this.#wake = new AbortController();
      const { problems, retry } = await this.#look().catch((error: unknown) => ({
        problems: [`Cannot list the kind clusters, so nothing is changed: ${messageOf(error)}`],
        retry: true,
      }));
      for (const problem of problems) if (!told.includes(problem)) this.#log.warn(problem);
      told = problems;
      failures = retry ? failures + 1 : 0;
      await pause(retry ? retryMs(failures) : SETTLED_MS, this.#wake.signal);
    }
    watching.abort();
    await Promise.all([...this.#served.keys()].map((name) => this.#stop(name)));
    if (this.#fatal) throw this.#fatal;
  }

  /** Resolves with what stands in the way, and whether it may pass with no event. */
  async #look(): Promise<{ problems: string[]; retry: boolean }> {
    // Proxies are listed first, so that the nodes of each were made before the listing that must show them.
    const proxies = await this.#engine.containers(selector(CLUSTER_LABEL, this.#only));
    const clusters = await listClusters(this.#engine, this.#only);

    const ended = [...this.#served].filter(
      ([name, { access }]) => controlPlaneOf(clusters.get(name))?.id !== access.source,
    );
    await Promise.all(ended.map(([name]) => this.#stop(name)));
    const problems = await Promise.all([
      this.#removeLeftovers(proxies, [...clusters.values()].flat()),
      ...[...clusters].map(([name, containers]) =>
        this.#attend(name, containers).catch((error: unknown) => !this.#served.has(name) && notServed(name, error)),
      ),
    ]);
    if (clusters.size === 0) problems.push(`${noClusters(this.#only)} Waiting for it.`);
    return {
      problems: problems.flatMap((problem) => problem || []),
      retry: [...clusters].some(([name, containers]) => controlPlaneOf(containers) && !this.#served.has(name)),
    };
  }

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

  async #attend(name: string, containers: Container[]): Promise<void> {
    const access = await readAccess(this.#engine, containers);
    if (isDeepStrictEqual(this.#served.get(name)?.access, access)) return;
    await this.#stop(name);
    const { url, kubeconfig } = await reach(access);
    const stop = new AbortController();
    this.#log.info({ cluster: name, server: url }, 'found a kind cluster');
    this.#served.set(name, { access, stop, done: this.#keepServing({ name, kubeconfig }, stop.signal) });
  }

  async #keepServing(cluster: DiscoveredCluster, signal: AbortSignal): Promise<void> {
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        await this.#serve(cluster, signal);
      } catch (error) {
        if (error instanceof UsageError) {
          this.#fatal = error;
          return this.#wake.abort();
        }
        if (!signal.aborted) this.#log.warn(notServed(cluster.name, error));
      }
      await pause(retryMs(failures), signal);
    }
  }

  async #stop(name: string): Promise<void> {
    const served = this.#served.get(name);
    if (!served) return;
    this.#served.delete(name);
    served.stop.abort();
    await served.done;
    this.#log.info({ cluster: name }, 'stopped serving a kind cluster');
  }
}
