import { hasCode } from '../../../kube/api-error.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { NODES } from '../../../kube/resources.ts';
import { MACHINE_LABELS } from '../../../plans/node.ts';
import type { Notice } from '../../../events/errors.ts';

export interface Topology {
  zone?: string;
  region?: string;
  notices?: Notice[];
}

const FRESH_MS = 4 * 60_000;
const RETRY_MS = 1_000;

const UNREADABLE: Notice = {
  reason: 'HostUnreadable',
  message:
    "Zone and region are unknown: the infra credential may not read this VM's host. Grant it `get` on `nodes` with a " +
    'ClusterRole, or set instancesV2.topology.from, or set instancesV2.zoneAndRegionEnabled to false.',
};

/** The zones of infra Nodes. We may only `get` them, so each is read when first needed and again when it has aged. */
export class Hosts {
  readonly #client: KubeClient;
  readonly #known = new Map<string, { topology: Promise<Topology>; answered: boolean; until: number }>();

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** An aged answer is still given at once, so that no admission waits for a refresh. */
  topologyOf(host: string): Promise<Topology> {
    const known = this.#known.get(host);
    if (known && performance.now() < known.until) return known.topology;
    const reading = this.#read(host);
    const entry = known?.answered ? known : { topology: reading, answered: false, until: 0 };
    entry.until = Infinity;
    this.#known.set(host, entry);
    reading.then(
      () => Object.assign(entry, { topology: reading, answered: true, until: performance.now() + FRESH_MS }),
      () => (entry.until = performance.now() + RETRY_MS),
    );
    return entry.topology;
  }

  async #read(host: string): Promise<Topology> {
    try {
      const labels = (await this.#client.api(NODES).find(host))?.metadata.labels ?? {};
      const valueOf = ([key, beta]: readonly [string, string]): string | undefined => labels[key] ?? labels[beta];
      return { zone: valueOf(MACHINE_LABELS.zone), region: valueOf(MACHINE_LABELS.region) };
    } catch (error) {
      if (hasCode(error, 403)) return { notices: [UNREADABLE] };
      throw error;
    }
  }
}
