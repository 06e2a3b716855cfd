import { randomUUID } from 'node:crypto';
import { hasCode } from '../src/kube/api-error.ts';
import type { Api } from '../src/kube/api.ts';
import type { Node, Pod, StringMap } from '../src/kube/objects.ts';
import { PODS } from '../src/kube/resources.ts';
import { canonicalIp, familyOf } from '../src/lib/ip.ts';
import { VMIS, VMS, type Vmi } from '../src/providers/kubevirt/infra/resources.ts';
import type { ApiServer } from './api-server.ts';
import { Cluster } from './cluster.ts';
import { newVm, newVmi, type KubevirtObject, type MachineOptions } from './kubevirt.ts';
import { CREATED_BY_LABEL, isOnPodNetwork, launcherStatus, newLauncherPod } from './launcher-pod.ts';
import { newNode } from './objects.ts';

export interface Machine {
  name: string;
  addresses: string[];
  providerID: string;
}

/** A cluster that runs KubeVirt. Its methods write the VMs, VMIs and launcher Pods that KubeVirt's controllers would. */
export class KubevirtCluster extends Cluster {
  protected readonly needsHosts: boolean;
  #addresses = 0;

  /** Kubernetes leaves a Pod out of EndpointSlices unless its Node exists. With `needsHosts`, missing ones are added. */
  constructor(server: ApiServer, { needsHosts = false } = {}) {
    super(server);
    this.needsHosts = needsHosts;
  }

  get vms(): Api<KubevirtObject> {
    return this.client.api<KubevirtObject>(VMS, this.namespace);
  }

  get vmis(): Api<KubevirtObject> {
    return this.client.api<KubevirtObject>(VMIS, this.namespace);
  }

  get pods(): Api<Pod> {
    return this.client.api(PODS, this.namespace);
  }

  /** An infra Node, for machines to run on. One that exists is given the labels. */
  async addHost(name: string, { zone, region }: { zone?: string; region?: string } = {}): Promise<Node> {
    const labels = {
      ...(zone && { 'topology.kubernetes.io/zone': zone }),
      ...(region && { 'topology.kubernetes.io/region': region }),
    };
    return this.nodes.create(newNode(name, { labels, uninitialized: false })).catch((error: unknown) => {
      if (!hasCode(error, 409)) throw error;
      return this.nodes.patch(name, { metadata: { labels } });
    });
  }

  /** A VM, its running VMI and its launcher Pod. */
  async addMachine(name: string, options: MachineOptions = {}): Promise<Machine> {
    await this.vms.create(newVm(newVmi(name, options), options.instanceType));
    return this.#boot(name, options);
  }

  /** Stops a VM: it stays, and its VMI and Pods go. */
  async haltMachine(name: string): Promise<void> {
    await this.vms.patch(name, { spec: { runStrategy: 'Halted' } });
    await this.#shutDown(await this.vmis.get(name));
    await this.vms.patchStatus(name, { status: { printableStatus: 'Stopped', ready: null, created: null } });
  }

  /** Starts a halted VM, with a new VMI and Pod. */
  async startMachine(name: string, options: MachineOptions = {}): Promise<Machine> {
    await this.vms.patch(name, { spec: { runStrategy: 'Always' } });
    return this.#boot(name, options);
  }

  /** Moves a VMI to a new Pod on `host`, and leaves the old Pod Succeeded. Without `addresses` it keeps its own. */
  async migrateMachine(name: string, host: string, addresses?: string[]): Promise<void> {
    const handOver = await this.#prepareTarget(name, host, addresses);
    await handOver();
  }

  /** As `migrateMachine`, but stops while both Pods run and the new one is not ready. It returns what finishes the move. */
  async beginMigration(name: string, host: string, addresses?: string[]): Promise<() => Promise<void>> {
    const handOver = await this.#prepareTarget(name, host, addresses);
    await this.vmis.patch(name, { status: { migrationState: { targetNode: host, completed: false } } });
    return () => handOver({ migrationState: { completed: true } });
  }

  /** Deletes a VM, its VMI and its Pods. */
  async destroyMachine(name: string): Promise<void> {
    const [vm, vmi] = await Promise.all([this.vms.find(name), this.vmis.find(name)]);
    if (vm) await this.vms.delete(vm.metadata);
    if (vmi) await this.#shutDown(vmi);
  }

  /** The Pods of the VMI of this name, finished ones included. */
  async launcherPods(name: string): Promise<Pod[]> {
    return this.#podsOf(await this.vmis.get(name));
  }

  async #boot(name: string, options: MachineOptions): Promise<Machine> {
    const { addresses = [this.#freshAddress()], launcherPod = true } = options;
    const host = options.host ?? (this.needsHosts ? 'host-0' : undefined);
    const vm = await this.vms.patchStatus(name, { status: { printableStatus: 'Running', ready: true, created: true } });
    const { metadata, status, ...rest } = newVmi(name, { ...options, addresses, host });
    const owner = { apiVersion: 'kubevirt.io/v1', kind: 'VirtualMachine', name, uid: vm.metadata.uid };
    const vmi = await this.vmis.create({
      ...rest,
      metadata: { ...metadata, ownerReferences: [{ ...owner, controller: true }] },
      status: launcherPod ? { phase: 'Scheduling' } : status,
    });
    if (launcherPod) {
      const { phase = '', conditions }: NonNullable<Vmi['status']> = status ?? {};
      const hasEnded = ['Succeeded', 'Failed'].includes(phase);
      const ready = !hasEnded && !conditions?.some((each) => each.type === 'Ready' && each.status !== 'True');
      const podAddresses = options.podAddresses ?? this.#podAddresses(vmi, addresses);
      const pod = await this.#addPod(vmi, host, launcherStatus(hasEnded ? phase : 'Running', ready, podAddresses));
      await this.vmis.patch(name, { status: { activePods: { [pod.metadata.uid]: host ?? '' }, ...status } });
    }
    return { name, addresses, providerID: `kubevirt://${name}` };
  }

  async #prepareTarget(name: string, host: string, addresses: string[] | undefined) {
    const vmi = await this.vmis.get(name);
    const source = (await this.#podsOf(vmi)).find(({ status }) => status?.phase === 'Running');
    const podAddresses = this.#podAddresses(vmi, addresses ?? source?.status?.podIPs?.map(({ ip }) => ip) ?? []);
    const labels = { 'kubevirt.io/migrationJobUID': randomUUID() };
    const target = source && (await this.#addPod(vmi, host, launcherStatus('Running', false, podAddresses), labels));
    if (target) await this.vmis.patch(name, { status: { activePods: { [target.metadata.uid]: host } } });
    return async (more: Record<string, unknown> = {}): Promise<void> => {
      const interfaces = addresses && newVmi(name, { addresses }).status?.['interfaces'];
      await this.vmis.patch(name, { status: { nodeName: host, interfaces, ...more } });
      if (!source || !target) return;
      await this.pods.patchStatus(target.metadata.name, { status: launcherStatus('Running', true) });
      await this.pods.patchStatus(source.metadata.name, { status: launcherStatus('Succeeded', false) });
    };
  }

  async #addPod(vmi: Vmi, host: string | undefined, status: Pod['status'], labels?: StringMap): Promise<Pod> {
    if (host && this.needsHosts && !(await this.nodes.find(host))) await this.addHost(host);
    const { metadata } = await this.pods.create(newLauncherPod(vmi, host, labels));
    return this.pods.patchStatus(metadata.name, { status });
  }

  async #shutDown(vmi: Vmi): Promise<void> {
    for (const pod of await this.#podsOf(vmi)) await this.pods.delete(pod.metadata);
    await this.vmis.delete(vmi.metadata);
  }

  #podsOf({ metadata }: Vmi): Promise<Pod[]> {
    return this.pods.list({ labelSelector: `${CREATED_BY_LABEL}=${metadata.uid}` });
  }

  /** A Pod has at most one address of each family, and always has one, whatever its guest reports. */
  #podAddresses(vmi: Vmi, guestAddresses: string[]): string[] {
    const ips = isOnPodNetwork(vmi) ? guestAddresses.flatMap((text) => canonicalIp(text) ?? []) : [];
    const firsts = ips.filter((ip) => ip === ips.find((other) => familyOf(other) === familyOf(ip)));
    return firsts.length > 0 ? firsts : [this.#freshAddress()];
  }

  #freshAddress(): string {
    const index = this.#addresses++;
    return `10.128.${Math.floor(index / 250) % 256}.${(index % 250) + 1}`;
  }
}
