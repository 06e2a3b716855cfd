import { Refusal } from '../../../events/errors.ts';
import type { Api } from './api.ts';
import { readFeatures, type Features } from './features.ts';
import { NETWORKS, offers, type Network } from './resources.ts';

/** Servers are upgraded and networks get other offerings, but seldom. */
const MAX_AGE_MS = 300_000;

/** The server's features and its networks, read when a load balancer needs them, and shared by all. */
export class Environment {
  readonly #api: Api;
  readonly #features: Answers<Features> = new Map();
  readonly #networks: Answers<Network> = new Map();

  constructor(api: Api) {
    this.#api = api;
  }

  features(): Promise<Features> {
    return recall(this.#features, '', () => readFeatures(this.#api));
  }

  /** Throws a Refusal for one that can have no load balancer. */
  network(id: string): Promise<Network> {
    return recall(this.#networks, id, async () => {
      const network = await this.#api.find(NETWORKS, id);
      if (network && offers(network, 'Lb')) return network;
      throw new Refusal({
        reason: 'NetworkCannotBalance',
        message: network
          ? `The network ${network.name} has no load balancing service. Give it an offering that has one.`
          : `The Nodes' network ${id} is not visible to this account. Check project-id.`,
      });
    });
  }
}

type Answers<T> = Map<string, { at: number; answer: Promise<T> }>;

function recall<T>(answers: Answers<T>, key: string, read: () => Promise<T>): Promise<T> {
  const known = answers.get(key);
  if (known && performance.now() - known.at < MAX_AGE_MS) return known.answer;
  const answer = read();
  answers.set(key, { at: performance.now(), answer });
  answer.catch(() => answers.delete(key));
  return answer;
}
