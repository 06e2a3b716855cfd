import { isDeepStrictEqual } from 'node:util';
import type { Notice } from '../../../events/notice.ts';
import type { Node } from '../../../kube/objects.ts';
import { isBackend, noBackendNodes } from '../../../plans/backends.ts';
import type { GuestNetwork, Vm } from '../client/resources.ts';
import type { Inventory } from './inventory.ts';
import { defaultNic, vmIdOf } from './vm.ts';

/** The VMs that the rules of one network should send traffic to. */
export interface MemberTargets {
  ids: readonly string[];
  /** When several VMs match a Node's name, they are listed here. None of them is added to a rule, or removed from one. */
  undecided: readonly string[];
  notices: Notice[];
}

/** A snapshot of the VMs whose Nodes take traffic. All load balancers share one snapshot. */
export class Backends {
  /** The network in which most of the VMs have their default NIC. */
  readonly networkId: string | undefined;
  /** What to tell the user if there is no back end. */
  readonly whyEmpty: Notice;
  readonly #vms: Vm[];
  readonly #undecided: string[] = [];
  readonly #targets = new Map<string, MemberTargets>();

  constructor(nodes: Node[], inventory: Inventory) {
    const vms = new Set<Vm>();
    for (const node of nodes.filter(isBackend)) {
      try {
        // As in the Apache provider, a Node whose providerID is another's, such as k3s's, is matched by its name.
        const vm = inventory.match(vmIdOf(node.spec?.providerID ?? '') ? node : { ...node, spec: {} });
        if (vm) vms.add(vm);
      } catch {
        this.#undecided.push(...inventory.named(node).map(({ id }) => id));
      }
    }
    this.#vms = [...vms].filter(({ state }) => state !== 'Error').sort((a, b) => (a.id < b.id ? -1 : 1));
    this.whyEmpty = noBackendNodes(nodes);
    const votes = new Map<string, number>();
    for (const id of this.#vms.flatMap((vm) => defaultNic(vm)?.networkid ?? []))
      votes.set(id, (votes.get(id) ?? 0) + 1);
    this.networkId = [...votes].sort((a, b) => b[1] - a[1])[0]?.[0];
  }

  /** Whether every load balancer has the same members under both snapshots. */
  equals(other: Backends): boolean {
    const membership = (backends: Backends): unknown => [
      backends.#vms.length > 0 ? backends.#vms.map((vm) => [vm.id, nicNetworks(vm)]) : backends.whyEmpty,
      backends.#undecided.toSorted(),
    ];
    return isDeepStrictEqual(membership(this), membership(other));
  }

  /** Returns the same object on every call for a network, so that a caller can skip its work by comparing references. */
  in(network: GuestNetwork): MemberTargets {
    const known = this.#targets.get(network.id);
    if (known) return known;
    const isInside = (vm: Vm): boolean => nicNetworks(vm).includes(network.id);
    const outside = this.#vms.filter((vm) => !isInside(vm)).map(({ name }) => name);
    const ids = this.#vms.filter(isInside).map(({ id }) => id);
    const notices = this.#vms.length === 0 ? [this.whyEmpty] : [];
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

function nicNetworks({ nic }: Vm): (string | undefined)[] {
  return nic.map(({ networkid }) => networkid);
}
