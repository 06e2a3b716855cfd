import type { Machine, Machines } from '../../../cloud/machines.ts';
import { TerminalError } from '../../../events/errors.ts';
import type { Node } from '../../../kube/objects.ts';
import { aborted } from '../../../lib/time.ts';
import type { Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import {
  containerAddresses,
  containerNameOf,
  KIND_CLUSTER_LABEL,
  nodeContainers,
  parseProviderID,
} from './node-containers.ts';

const HALTED = new Set(['created', 'exited', 'stopped', 'dead']);

/** Every Node has this index key, so that we can queue all Nodes when engine events may have been missed. No container has this name. */
const ANY_CONTAINER = '*';

export function machineOfContainer(container: Container, providerID: string): Machine {
  const ips = Object.values(containerAddresses(container)).map((address) => ({ type: 'InternalIP', address }));
  return {
    providerID,
    name: container.name,
    state: HALTED.has(container.state) ? 'halted' : 'running',
    addresses: ips.length > 0 ? [...ips, { type: 'Hostname', address: container.name }] : [],
    otherAddresses: Object.values(container.networks).flatMap(({ addresses }) => Object.values(addresses)),
    instanceType: 'kind-node',
  };
}

/** Finds the container of each Node. The engine is local and a cluster has few nodes, so every lookup is a live read. */
export class KindMachines implements Machines {
  readonly #engine: Engine;
  readonly #cluster: string;
  readonly #listeners = new Set<(indexKeys: string[]) => void>();

  constructor(engine: Engine, cluster: string) {
    this.#engine = engine;
    this.#cluster = cluster;
  }

  /** Tells the subscribers of each container of this cluster that starts, stops or goes. */
  watch(signal: AbortSignal): void {
    void this.#engine.watch((attributes) => {
      if (attributes && attributes[KIND_CLUSTER_LABEL] !== this.#cluster) return;
      for (const listener of this.#listeners) listener([attributes?.['name'] ?? ANY_CONTAINER]);
    }, signal);
  }

  owns(providerID: string): boolean {
    return parseProviderID(providerID) !== undefined;
  }

  async find(node: Node): Promise<Machine | undefined> {
    const given = node.spec?.providerID;
    if (given && parseProviderID(given)?.cluster !== this.#cluster) {
      throw new TerminalError({
        reason: 'ForeignMachine',
        message: `The providerID ${given} names no container of the kind cluster "${this.#cluster}". Delete the Node and let it join again.`,
      });
    }
    const containers = await nodeContainers(this.#engine, this.#cluster);
    const container = containers.find(({ name }) => name === containerNameOf(node));
    if (!container) return undefined;
    const { product } = await this.#engine.info();
    return machineOfContainer(container, given || `kind://${product}/${this.#cluster}/${container.name}`);
  }

  confirm(node: Node): Promise<Machine | undefined> {
    return this.find(node);
  }

  indexKeysOf(node: Node): string[] {
    return [containerNameOf(node), ANY_CONTAINER];
  }

  async indexKeys(): Promise<Set<string>> {
    return new Set((await nodeContainers(this.#engine, this.#cluster)).map(({ name }) => name));
  }

  subscribe(changed: (indexKeys: string[]) => void, signal: AbortSignal): void {
    this.#listeners.add(changed);
    void aborted(signal).then(() => this.#listeners.delete(changed));
  }

  /** The answer never changes, because a process uses only the first engine that answered it. */
  server(): string {
    return this.#cluster;
  }
}
