import { KnownError } from '../../../events/errors.ts';
import { ExpiringCache } from '../../../lib/expiring-cache.ts';
import type { CloudStackApi } from './api.ts';
import { readCapabilities, type Capabilities } from './capabilities.ts';
import { NETWORKS, offers, type GuestNetwork } from './resources.ts';

/** A server is seldom upgraded, and a network seldom gets another offering. */
const EXPIRY = { valueMs: () => 300_000, failureMs: 0 };

/** The server's capabilities and networks. Its answers never expire, so a load balancer that keeps it costs no request. */
export interface ServerInfo {
  capabilities: Capabilities;
  network(id: string): Promise<GuestNetwork>;
}

/** Reads the server's capabilities and networks when a load balancer needs them, and shares them among all. */
export class ServerInfoCache {
  readonly #api: CloudStackApi;
  readonly #capabilities = new ExpiringCache<Capabilities>(EXPIRY);
  readonly #networks = new ExpiringCache<GuestNetwork>(EXPIRY);

  constructor(api: CloudStackApi) {
    this.#api = api;
  }

  capabilities(): Promise<Capabilities> {
    return this.#capabilities.get('', () => readCapabilities(this.#api));
  }

  /** Throws a KnownError for a network that cannot have a load balancer. */
  network(id: string): Promise<GuestNetwork> {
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

  async snapshot(): Promise<ServerInfo> {
    const networks = new ExpiringCache<GuestNetwork>({ valueMs: () => Infinity, failureMs: 0 });
    return { capabilities: await this.capabilities(), network: (id) => networks.get(id, () => this.network(id)) };
  }
}
