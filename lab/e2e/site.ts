import type { Cluster } from '../cluster.ts';
import { Lab } from '../lab.ts';
import { Machine } from '../netns/machine.ts';
import { Child, run } from '../processes.ts';
import { program } from '../programs.ts';
import { Workspace } from '../workspace.ts';
import { Client } from './client.ts';
import { imagesFolder } from './images.ts';
import { KubeNode } from './kube-node.ts';
import { addVirtualRanges, Network, route, type DualStack } from './network.ts';

const TENANT_SERVICES: DualStack = ['10.96.0.0/16', 'fd00:96::/108'];
const INFRA_SERVICES: DualStack = ['10.97.0.0/16', 'fd00:97::/108'];
/** Where the lab's allocator takes addresses from. */
const EXTERNAL: DualStack = ['198.18.0.0/16', '2001:db8::/64'];
const HYPERVISOR = 2;
const CONTROLLERS =
  'deployment,replicaset,daemonset,disruption,endpointslice,garbagecollector,serviceaccount,serviceaccount-token,root-ca-cert-publisher';

/**
 * Two whole clusters and the world outside them:
 *
 *     clients ── outside ── hypervisor (the infra's kube-proxy) ── inside ── VMs (the tenant's Nodes), control planes
 */
export class Site {
  lab!: Lab;
  readonly #nodes: KubeNode[] = [];
  readonly #inside = new Network('inside', 77);
  readonly #outside = new Network('outside', 76);
  readonly #files = new Workspace();
  readonly #machines: Machine[] = [];
  readonly #processes: Child[] = [];
  readonly #vms: KubeNode[] = [];
  #hosts = 10;

  /** The control planes' address. */
  get address(): string {
    return this.#inside.addresses(1)[0];
  }

  async start(): Promise<void> {
    // This throws outside the runner's namespace, where a bridge would land on the real machine.
    imagesFolder();
    await Promise.all([this.#inside.create(), this.#outside.create()]);
    const server = (services: DualStack, ...more: string[]) => ({
      address: this.address,
      hosts: [services[0].replace('0/16', '1')],
      flags: ['--endpoint-reconciler-type=master-count', `--service-cluster-ip-range=${services.join(',')}`, ...more],
    });
    // The hypervisor has no kubelet, so the infra must not judge Nodes by their heartbeats.
    this.lab = await Lab.start({
      tenant: server(TENANT_SERVICES, '--disable-admission-plugins='),
      infra: server(INFRA_SERVICES, '--disable-admission-plugins=TaintNodesByCondition'),
    });
    await this.#startControllers(this.lab.tenant, `${CONTROLLERS},nodelifecycle`);
    await this.#startControllers(this.lab.infra, CONTROLLERS);
    await this.#startHypervisor();
  }

  /** A machine for a tenant's Node, with the VM, VMI and virt-launcher Pod that KubeVirt would have for it. */
  async addVm(name: string): Promise<KubeNode> {
    const { tenant, infra } = this.lab;
    const vm = await this.#addNode(name, ++this.#hosts, tenant, TENANT_SERVICES);
    await route(vm.machine, this.#outside.ranges, this.#inside.addresses(HYPERVISOR));
    for (const other of this.#vms) {
      await route(vm.machine, other.podRanges, other.addresses);
      await route(other.machine, vm.podRanges, vm.addresses);
    }
    // The API server reaches Services as it would from a control plane Node.
    if (this.#vms.push(vm) === 1) await route(undefined, TENANT_SERVICES, vm.addresses);

    await infra.kubectl('wait --for=create --timeout=120s serviceaccount/default');
    await infra.addMachine(name, { host: 'hypervisor', binding: 'passt', addresses: [...vm.addresses] });
    return vm;
  }

  /** A Node that runs the infra's own Pods. The tenant's API server reaches the infra's Services through it. */
  async addInfraWorker(name: string): Promise<KubeNode> {
    const worker = await this.#addNode(name, ++this.#hosts, this.lab.infra, INFRA_SERVICES);
    await route(undefined, INFRA_SERVICES, worker.addresses);
    await route(undefined, worker.podRanges, worker.addresses);
    worker.installCni();
    await worker.startKubelet(`--node-ip=${worker.addresses.join(',')}`);
    await worker.startProxy();
    return worker;
  }

  async addClient(name: string): Promise<Client> {
    const machine = await this.#addMachine(name);
    const addresses = await this.#outside.attach(machine, ++this.#hosts);
    await route(machine, EXTERNAL, this.#outside.addresses(HYPERVISOR));
    return new Client(machine, addresses);
  }

  /** Stands in for DNS, for the control planes. The runner gave them a mount namespace, so the real file stays. */
  async resolve(name: string, address: string): Promise<void> {
    const hosts = this.#files.write('hosts', `127.0.0.1 localhost\n${address} ${name}\n`);
    await run('mount', ['--bind', hosts, '/etc/hosts']);
  }

  /** Prints what both clusters hold and what their Nodes last said. */
  async report(): Promise<void> {
    for (const cluster of [this.lab.tenant, this.lab.infra]) {
      console.error((await cluster.kubectl('get nodes,pods,services,endpointslices,events -A -o wide')).stdout);
    }
    for (const node of this.#nodes) console.error(node.report());
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#machines.map((each) => each.stop()), ...this.#processes.map((each) => each.kill())]);
    await this.lab?.stop();
    await Promise.all([this.#inside.remove(), this.#outside.remove()]);
    this.#files.remove();
  }

  async #startControllers({ kubeconfig, server }: Cluster, controllers: string): Promise<void> {
    const flags = [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0'];
    this.#processes.push(
      new Child(await program('kube-scheduler'), flags),
      new Child(await program('kube-controller-manager'), [
        ...flags,
        `--controllers=${controllers}`,
        `--service-account-private-key-file=${server.tokenKeyFile}`,
        `--root-ca-file=${server.caFile}`,
      ]),
    );
  }

  async #startHypervisor(): Promise<void> {
    const { infra } = this.lab;
    const hypervisor = await this.#addNode('hypervisor', HYPERVISOR, infra, EXTERNAL);
    await this.#outside.attach(hypervisor.machine, HYPERVISOR);
    await infra.addHost(hypervisor.name, { zone: 'zone-a', region: 'region-1' });
    await infra.nodes.patch(hypervisor.name, { spec: { unschedulable: true } });
    const addresses = hypervisor.addresses.map((address) => ({ type: 'InternalIP', address }));
    await infra.nodes.patchStatus(hypervisor.name, { status: { addresses } });
    await hypervisor.startProxy();
  }

  /** `virtualRanges` hold the addresses that the Node's kube-proxy serves. */
  async #addNode(name: string, host: number, cluster: Cluster, virtualRanges: DualStack): Promise<KubeNode> {
    const machine = await this.#addMachine(name);
    // Duplicate address detection would hold each new Pod's IPv6 back for a second or two.
    const settings = ['net.ipv4.ip_forward=1', 'net.ipv6.conf.all.forwarding=1', 'net.ipv6.conf.default.accept_dad=0'];
    await machine.run('busybox', 'sysctl', '-w', ...settings);
    const addresses = await this.#inside.attach(machine, host);
    await addVirtualRanges(machine, virtualRanges, this.#inside.name);
    const node = new KubeNode(machine, addresses, host, cluster);
    this.#nodes.push(node);
    return node;
  }

  async #addMachine(name: string): Promise<Machine> {
    const machine = await Machine.start(name, this.#files.folder);
    this.#machines.push(machine);
    return machine;
  }
}
