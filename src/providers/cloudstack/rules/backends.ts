import type { Notice } from '../../../events/notice.ts';
import type { Node } from '../../../kube/objects.ts';
import { isBackend, noBackendNodes } from '../../../plans/backends.ts';
import type { Network, Vm } from '../client/resources.ts';
import type { Inventory } from '../machines/inventory.ts';
import { defaultNic, vmIdOf } from '../machines/vm.ts';

/** The VMs that the rules of one network should send traffic to. */
export interface Targets {
  ids: readonly string[];
  /** The namesakes of a Node whose VM cannot be told. None is added, and none that is a member is removed. */
  undecided: readonly string[];
  notices: Notice[];
}

/** The VMs of the Nodes that take traffic, at one moment. Every load balancer shares it. */
export class Backends {
  /** The network that most of them have their default NIC in. */
  readonly networkId: string | undefined;
  /** Why there is no back end, for when there is none. */
  readonly absence: Notice;
  readonly #vms: Vm[];
  readonly #undecided: string[] = [];
  readonly #targets = new Map<string, Targets>();

  constructor(nodes: Node[], inventory: Inventory) {
    const vms = new Set<Vm>();
    for (const node of nodes.filter(isBackend)) {
      try {
        // As in the Apache provider, a Node whose providerID is another's, such as k3s's, goes by its name.
        const vm = inventory.match(vmIdOf(node.spec?.providerID ?? '') ? node : { ...node, spec: {} });
        if (vm) vms.add(vm);
      } catch {
        this.#undecided.push(...inventory.named(node).map(({ id }) => id));
      }
    }
    this.#vms = [...vms].filter(({ state }) => state !== 'Error').sort((a, b) => (a.id < b.id ? -1 : 1));
    this.absence = noBackendNodes(nodes);
    const votes = new Map<string, number>();
    for (const id of this.#vms.flatMap((vm) => defaultNic(vm)?.networkid ?? []))
      votes.set(id, (votes.get(id) ?? 0) + 1);
    this.networkId = [...votes].sort((a, b) => b[1] - a[1])[0]?.[0];
  }

  /** Equal for two moments at which every load balancer has the same members. */
  get fingerprint(): string {
    const places = this.#vms.length > 0 ? this.#vms.map((vm) => [vm.id, networksOf(vm)]) : this.absence;
    return JSON.stringify([places, this.#undecided.toSorted()]);
  }

  /** The same object on every call, so that a rule can tell at a glance that it has these. */
  in(network: Network): Targets {
    const known = this.#targets.get(network.id);
    if (known) return known;
    const isInside = (vm: Vm): boolean => networksOf(vm).includes(network.id);
    const outside = this.#vms.filter((vm) => !isInside(vm)).map(({ name }) => name);
    const ids = this.#vms.filter(isInside).map(({ id }) => id);
    const notices = this.#vms.length === 0 ? [this.absence] : [];
    if (outside.length > 0) {
      const names = outside.sort().slice(0, 3).join(', ') + (outside.length > 3 ? ' and others' : '');
      notices.push({
        reason: 'NodeNotBalanced',
        message: `No traffic goes to ${names}, for want of a NIC in the network ${network.name}. Add one, or exclude those Nodes from load balancers.`,
      });
    }
    const targets = { ids, undecided: this.#undecided, notices };
    this.#targets.set(network.id, targets);
    return targets;
  }
}

function networksOf({ nic }: Vm): (string | undefined)[] {
  return nic.map(({ networkid }) => networkid);
}
