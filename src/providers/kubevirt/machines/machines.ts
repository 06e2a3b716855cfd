import type { Machine, Machines } from '../../../cloud/machines.ts';
import type { Notice } from '../../../events/notice.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { firstDnsLabel } from '../../../kube/names.ts';
import type { Node } from '../../../kube/objects.ts';
import { hasTaint, labelOf, UNINITIALIZED_TAINT } from '../../../plans/node.ts';
import type { Scope } from '../config/scope.ts';
import { Hosts, type Topology } from '../infra/hosts.ts';
import type { Inventory } from '../infra/inventory.ts';
import { VMIS, VMS } from '../infra/resources.ts';
import { vmRecordOf, vmiRecordOf, isVmiRecord, type VmRecord, type VmiRecord } from '../infra/vmi.ts';
import { addressesForNode } from './node-addresses.ts';
import {
  INSTANCE_ID_LABEL,
  vmiIndexKeys,
  machineNameIn,
  matchByName,
  namedMachine,
  nodeIndexKeys,
  refuseIfForeign,
  providerIDOf,
} from './matching.ts';

/** The Node annotation in which the KubeVirt CSI driver looks for the namespace of a Node's VM. */
export const CLUSTER_NAMESPACE_ANNOTATION = 'cluster.x-k8s.io/cluster-namespace';

export class KubeVirtMachines implements Machines {
  readonly nodeMetadata = { labels: [INSTANCE_ID_LABEL], annotations: [CLUSTER_NAMESPACE_ANNOTATION] };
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

  /** Reads the host of each VMI as soon as it is scheduled, so that the zone is known by the time its kubelet joins. */
  prefetchHosts(signal: AbortSignal): void {
    this.#inventory.vmis.subscribe((_, instance, before) => {
      if (instance && !instance.foreign && instance.host !== before?.host) this.#topologyOf(instance).catch(() => {});
    }, signal);
  }

  owns(providerID: string): boolean {
    return machineNameIn(providerID, this.#scope.namespace) !== undefined;
  }

  indexKeysOf(node: Node): string[] {
    return nodeIndexKeys(node, this.#scope.namespace);
  }

  async indexKeys(): Promise<Set<string>> {
    const { vmis, vms } = this.#inventory;
    await Promise.all([vmis.ready(), vms.ready()]);
    return new Set([...vms.keys(), ...[...vmis.values()].flatMap(vmiIndexKeys)]);
  }

  subscribe(changed: (indexKeys: string[]) => void, signal: AbortSignal): void {
    this.#inventory.subscribe(changed, signal);
  }

  server(): string {
    return this.#client.kubeconfig.server;
  }

  async find(node: Node): Promise<Machine | undefined> {
    const { vmis, vms } = this.#inventory;
    const name = namedMachine(node, this.#scope.namespace);
    // An initialized Node can wait until the VMIs have been listed. At startup that saves one read for each Node.
    if (node.spec?.providerID && node.metadata.resourceVersion) await vmis.ready().catch(() => {});
    let found: VmRecord | undefined;
    if (name === undefined) found = await this.#match(node.metadata.name);
    else if (!node.spec?.providerID) found = vmis.get(name) ?? (await this.#readVmi(name));
    else found = vmis.get(name) ?? (vmis.synced ? vms.get(name) : undefined) ?? (await this.#read(name));
    const machine = refuseIfForeign(found);
    if (machine && this.#scope.config.infraID) {
      // OpenShift's machine controller puts the cluster's label on the VM and not on its VMI, so the VM is checked too.
      await vms.ready();
      refuseIfForeign(vms.get(machine.metadata.name));
    }
    return machine && this.#describe(node, machine, isVmiRecord(machine) ? await this.#topologyOf(machine) : {});
  }

  async confirm(node: Node): Promise<Machine | undefined> {
    const name = namedMachine(node, this.#scope.namespace);
    if (name === undefined) throw new Error(`the Node ${node.metadata.name} names no machine`);
    const machine = refuseIfForeign(await this.#read(name));
    return machine && this.#describe(node, machine, {});
  }

  async #match(nodeName: string): Promise<VmiRecord | undefined> {
    const { vmis } = this.#inventory;
    const cached = (indexKey: string): VmiRecord[] => this.#inventory.answeringTo(indexKey);
    const fromCache = vmis.synced ? matchByName(nodeName, cached) : undefined;
    if (fromCache) return fromCache;
    const exact = await this.#readVmi(nodeName);
    if (exact && !exact.foreign) return exact;
    // A match by hostname or by first DNS label must be unique, and only the list of all VMIs can show that.
    await vmis.ready();
    const short = firstDnsLabel(nodeName);
    const read = [exact, short === nodeName ? undefined : await this.#readVmi(short)];
    return matchByName(nodeName, (indexKey) => [
      ...read.flatMap((one) => (one?.metadata.name === indexKey && !vmis.get(indexKey) ? one : [])),
      ...cached(indexKey),
    ]);
  }

  /** Reads the VMI, or else the VM. A stopped or restarting VM has no VMI, and a VMI need not have a VM. */
  async #read(name: string): Promise<VmRecord | undefined> {
    const instance = await this.#readVmi(name);
    const vm = instance ? undefined : await this.#client.api(VMS, this.#scope.namespace).find(name);
    return instance ?? (vm && vmRecordOf(vm, this.#scope));
  }

  async #readVmi(name: string): Promise<VmiRecord | undefined> {
    const vmi = await this.#client.api(VMIS, this.#scope.namespace).find(name);
    const cached = this.#inventory.vmis.get(name);
    return vmi && vmiRecordOf(vmi, this.#scope, cached?.metadata.uid === vmi.metadata.uid ? cached : undefined);
  }

  async #topologyOf(instance: VmiRecord): Promise<Topology> {
    const { instancesV2, zones } = this.#scope.config;
    if (!(instancesV2.zoneAndRegionEnabled ?? zones.enabled)) return {};
    const { from, zone, region } = instancesV2.topology;
    let source: Topology = from === 'vm' ? instance : {};
    if (from === 'host' && instance.host) source = await this.#hosts.topologyOf(instance.host);
    return { zone: source.zone ?? zone, region: source.region ?? region, notices: source.notices };
  }

  #describe(node: Node, machine: VmRecord, topology: Topology): Machine {
    const { name } = machine.metadata;
    const { addresses, topology: settings } = this.#scope.config.instancesV2;
    const instance = isVmiRecord(machine) ? machine : undefined;
    return {
      providerID: providerIDOf(name),
      name,
      state: !instance || instance.halted ? 'halted' : 'running',
      ...(instance ? addressesForNode(node, instance, addresses) : { addresses: [] }),
      instanceType: instance?.instanceType,
      host: instance?.host,
      zone: topology.zone,
      region: topology.region,
      topologyIsPinned: !settings.followMigration,
      annotations: { [CLUSTER_NAMESPACE_ANNOTATION]: this.#scope.namespace },
      notices: [...(topology.notices ?? []), ...(settings.followMigration ? [] : topologyChanges(node, topology))],
    };
  }
}

/** The Warning for a Node that keeps a zone or region in which its VM no longer is. */
function topologyChanges(node: Node, topology: Topology): Notice[] {
  const changes = (['zone', 'region'] as const).flatMap((fact) => {
    const [kept, actual] = [labelOf(node, fact), topology[fact]];
    return kept && actual && kept !== actual
      ? `The Node keeps the ${fact} ${kept}, but its VM is now in ${actual}.`
      : [];
  });
  if (changes.length === 0 || hasTaint(node, UNINITIALIZED_TAINT)) return [];
  const fix = 'Migrate the VM back, or set instancesV2.topology.followMigration to true to have the Node relabelled.';
  return [{ reason: 'TopologyChanged', message: [...changes, fix].join(' ') }];
}
