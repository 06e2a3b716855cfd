import type { Machines } from '../cloud/machines.ts';
import { KnownError } from '../events/errors.ts';
import type { Notice } from '../events/notice.ts';
import type { Node } from '../kube/objects.ts';
import { WatchCache } from '../kube/watch-cache.ts';
import { ExpiringCache } from '../lib/expiring-cache.ts';

/** How many Nodes' machines are read before we give up on finding one. */
const MAX_LIVE_READS = 3;
/** In a wrong scope every Node and Service asks at once, so a negative answer is shared for this long. */
const RECHECK_MS = 1_000;

/**
 * A wrong namespace, project or server answers "not found" for everything. Believing it would delete every Node and give
 * every Service a new address. So absence counts only once the scope has shown the machine of one of this cluster's Nodes.
 */
export class ScopeCheck {
  readonly #machines: Machines;
  readonly #nodes: WatchCache<Node>;
  /** The server that the cloud's cache was first filled from. After a change of server it may hold the old one's machines. */
  readonly #firstServer: string;
  readonly #searches = new ExpiringCache<boolean>({ valueMs: () => RECHECK_MS, failureMs: 0 });
  #confirmedServer: string | undefined;

  /** Construct the check when the cloud is started, so that it records the server that fills the cloud's cache. */
  constructor(machines: Machines, nodes: WatchCache<Node>) {
    this.#machines = machines;
    this.#nodes = nodes;
    this.#firstServer = machines.server();
  }

  /** Notes that `Machines.find` has found this Node's machine. Returns true if that is what confirms the scope. */
  async noteMachineOf(node: Node): Promise<boolean> {
    const server = this.#machines.server();
    if (this.#confirmedServer === server || !node.spec?.providerID) return false;
    if (server !== this.#firstServer && !(await this.#machines.confirm(node))) return false;
    this.#confirmedServer = server;
    return true;
  }

  /**
   * Whether a "not found" from the infra can be trusted. This is also true while no Node has a providerID of this
   * cloud, since nothing could then confirm the scope.
   */
  async isConfirmed(): Promise<boolean> {
    const server = this.#machines.server();
    if (this.#confirmedServer === server) return true;
    if (await this.#searches.get(server, () => this.#findWitness(server))) return true;
    return this.#nodesWithMachines().next().done === true;
  }

  async #findWitness(server: string): Promise<boolean> {
    await this.#nodes.ready();
    const nodes = [...this.#nodesWithMachines()];
    if (nodes.length === 0) return false;
    const cached = await this.#machines.indexKeys();
    const candidates = nodes.filter((node) => this.#machines.indexKeysOf(node).some((key) => cached.has(key)));
    for (const node of candidates.slice(0, MAX_LIVE_READS)) {
      if (!(await this.#machines.confirm(node).catch(ignoreForeign))) continue;
      this.#confirmedServer = server;
      return true;
    }
    return false;
  }

  *#nodesWithMachines(): Generator<Node> {
    for (const node of this.#nodes.values()) {
      if (node.spec?.providerID && this.#machines.owns(node.spec.providerID)) yield node;
    }
  }
}

/** Another cluster's machine says nothing about where this cluster is. */
function ignoreForeign(error: unknown): undefined {
  if (!(error instanceof KnownError && error.reason === 'ForeignMachine')) throw error;
}

/** `missing` names what was not found, as in `The Node's machine`. */
export function wrongScope(missing: string, scope: string): Notice {
  return {
    reason: 'WrongScope',
    message:
      `${missing} is not in ${scope}, but neither is the machine of any Node, so nothing is changed. ` +
      'Check the cloud config and its credentials. If the machines are really gone, delete their Nodes.',
  };
}
