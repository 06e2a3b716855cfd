import type { Notice } from '../../../events/notice.ts';
import { hasCode } from '../../../kube/api-error.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { NODES } from '../../../kube/resources.ts';
import { ExpiringCache } from '../../../lib/expiring-cache.ts';
import { labelOf } from '../../../plans/node.ts';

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

/** The zones and regions of infra Nodes. Our role may not watch Nodes, so each is read when needed and cached for a while. */
export class Hosts {
  readonly #client: KubeClient;
  // No admission should wait for a host that has been read before, so an expired answer is served while it is refreshed.
  readonly #topologies = new ExpiringCache<Topology>({
    valueMs: () => FRESH_MS,
    failureMs: RETRY_MS,
    serveStale: true,
  });

  constructor(client: KubeClient) {
    this.#client = client;
  }

  topologyOf(host: string): Promise<Topology> {
    return this.#topologies.get(host, () => this.#read(host));
  }

  async #read(host: string): Promise<Topology> {
    try {
      const node = await this.#client.api(NODES).find(host);
      return node ? { zone: labelOf(node, 'zone'), region: labelOf(node, 'region') } : {};
    } catch (error) {
      if (hasCode(error, 403)) return { notices: [UNREADABLE] };
      throw error;
    }
  }
}
