import { KnownError } from '../../../events/errors.ts';
import { ExpiringCache } from '../../../lib/expiring-cache.ts';
import type { Api } from './api.ts';
import { readFeatures, type Features } from './features.ts';
import { NETWORKS, offers, type Network } from './resources.ts';

/** Servers are upgraded and networks get other offerings, but seldom. */
const EXPIRY = { valueMs: () => 300_000, failureMs: 0 };

/** The server's features and its networks, read when a load balancer needs them, and shared by all. */
export class Environment {
  readonly #api: Api;
  readonly #features = new ExpiringCache<Features>(EXPIRY);
  readonly #networks = new ExpiringCache<Network>(EXPIRY);

  constructor(api: Api) {
    this.#api = api;
  }

  features(): Promise<Features> {
    return this.#features.get('', () => readFeatures(this.#api));
  }

  /** Throws a KnownError for one that can have no load balancer. */
  network(id: string): Promise<Network> {
    return this.#networks.get(id, async () => {
      const network = await this.#api.find(NETWORKS, id);
      if (network && offers(network, 'Lb')) return network;
      throw new KnownError({
        reason: 'NetworkCannotBalance',
        message: network
          ? `The network ${network.name} has no load balancing service. Give it an offering that has one.`
          : `The Nodes' network ${id} is not visible to this account. Check project-id.`,
      });
    });
  }
}
