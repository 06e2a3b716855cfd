import type { KubeClient } from '../../../kube/client.ts';
import { firstDnsLabel } from '../../../kube/names.ts';
import type { Node } from '../../../kube/objects.ts';
import { CLUSTER_NAMESPACE_ANNOTATION, type Machine, type Machines } from '../../../cloud/machines.ts';
import { Hosts, type Topology } from '../infra/hosts.ts';
import { definitionOf, instanceOf, isInstance, type Definition, type Instance } from '../infra/vmi.ts';
import type { Inventory } from '../infra/inventory.ts';
import { machineNameIn, matchByName, namedMachine, nodeTerms, ownOrRefused, providerIDOf } from './matching.ts';
import { VMIS, VMS } from '../infra/resources.ts';
import type { Scope } from '../config/scope.ts';

export class KubeVirtMachines implements Machines {
  readonly #client: KubeClient;
  readonly #scope: Scope;
  readonly #inventory: Inventory;
  readonly #hosts: Hosts;

  constructor(client: KubeClient, scope: Scope, inventory: Inventory) {
    this.#client = client;
    this.#scope = scope;
    this.#inventory = inventory;
    this.#hosts = new Hosts(client);
  }

  start(signal: AbortSignal): void {
    // A VM is scheduled well before its kubelet joins, so its host is known by then.
    this.#inventory.instances.subscribe((_, instance, before) => {
      if (instance && !instance.foreign && instance.host !== before?.host) this.#topologyOf(instance).catch(() => {});
    }, signal);
    this.#inventory.start(signal);
  }

  owns(providerID: string): boolean {
    return machineNameIn(providerID, this.#scope.namespace) !== undefined;
  }

  termsOf(node: Node): string[] {
    return nodeTerms(node, this.#scope.namespace);
  }

  subscribe(changed: (terms: string[]) => void, signal: AbortSignal): void {
    this.#inventory.subscribe(changed, signal);
  }

  source(): string {
    return this.#client.kubeconfig.server;
  }

  async find(node: Node): Promise<Machine | undefined> {
    const { instances, definitions } = this.#inventory;
    const name = namedMachine(node, this.#scope.namespace);
    // A Node that we know already can wait for the first listing, which saves a read for each at a start.
    if (node.spec?.providerID && node.metadata.resourceVersion) await instances.ready().catch(() => {});
    let found: Definition | undefined;
    if (name === undefined) found = await this.#match(node.metadata.name);
    else if (!node.spec?.providerID) found = instances.get(name) ?? (await this.#readInstance(name));
    else
      found = instances.get(name) ?? (instances.synced ? definitions.get(name) : undefined) ?? (await this.#read(name));
    const machine = ownOrRefused(found);
    if (machine && this.#scope.config.infraID) {
      // OpenShift's machine controller says whose a machine is on its VM alone.
      await definitions.ready();
      ownOrRefused(definitions.get(machine.metadata.name));
    }
    return machine && this.#describe(machine, isInstance(machine) ? await this.#topologyOf(machine) : {});
  }

  async confirm(node: Node): Promise<Machine | undefined> {
    const name = namedMachine(node, this.#scope.namespace);
    if (name === undefined) throw new Error(`the Node ${node.metadata.name} names no machine`);
    const machine = ownOrRefused(await this.#read(name));
    return machine && this.#describe(machine, {});
  }

  async #match(nodeName: string): Promise<Instance | undefined> {
    const { instances } = this.#inventory;
    const cached = (term: string): Instance[] => this.#inventory.answeringTo(term);
    const remembered = instances.synced ? matchByName(nodeName, cached) : undefined;
    if (remembered) return remembered;
    const exact = await this.#readInstance(nodeName);
    if (exact && !exact.foreign) return exact;
    // Only the whole inventory can show that a looser match is the only one.
    await instances.ready();
    const short = firstDnsLabel(nodeName);
    const read = [exact, short === nodeName ? undefined : await this.#readInstance(short)];
    return matchByName(nodeName, (term) => [
      ...read.flatMap((one) => (one?.metadata.name === term && !instances.get(term) ? one : [])),
      ...cached(term),
    ]);
  }

  /** A stopped or restarting VM has no VMI, and a VMI need not have a VM. */
  async #read(name: string): Promise<Definition | undefined> {
    const instance = await this.#readInstance(name);
    const vm = instance ? undefined : await this.#client.api(VMS, this.#scope.namespace).find(name);
    return instance ?? (vm && definitionOf(vm, this.#scope));
  }

  async #readInstance(name: string): Promise<Instance | undefined> {
    const vmi = await this.#client.api(VMIS, this.#scope.namespace).find(name);
    return vmi && instanceOf(vmi, this.#scope);
  }

  async #topologyOf(instance: Instance): Promise<Topology> {
    const { instancesV2, zones } = this.#scope.config;
    if (!(instancesV2.zoneAndRegionEnabled ?? zones.enabled)) return {};
    const { from, zone, region } = instancesV2.topology;
    let source: Topology = from === 'vm' ? instance : {};
    if (from === 'host' && instance.host) source = await this.#hosts.topologyOf(instance.host);
    return { zone: source.zone ?? zone, region: source.region ?? region, notices: source.notices };
  }

  #describe(machine: Definition, topology: Topology): Machine {
    const { name } = machine.metadata;
    const instance = isInstance(machine) ? machine : undefined;
    return {
      providerID: providerIDOf(name),
      name,
      state: !instance || instance.halted ? 'halted' : 'running',
      addresses: instance?.addresses ?? [],
      otherAddresses: instance?.otherAddresses,
      instanceType: instance?.instanceType,
      host: instance?.host,
      zone: topology.zone,
      region: topology.region,
      topologyIsPinned: !this.#scope.config.instancesV2.topology.followMigration,
      annotations: { [CLUSTER_NAMESPACE_ANNOTATION]: this.#scope.namespace },
      notices: topology.notices,
    };
  }
}
