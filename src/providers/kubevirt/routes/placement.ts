import { loadBalancerName, type TenantAccess } from '../../../cloud/load-balancers.ts';
import { KnownError } from '../../../events/errors.ts';
import { keyOf, type Node, type Service } from '../../../kube/objects.ts';
import { Multimap } from '../../../lib/multimap.ts';
import { isBackend, isExcludedByLabel } from '../../../plans/backends.ts';
import { Inventory } from '../infra/inventory.ts';
import type { VmiRecord } from '../infra/vmi.ts';
import { matchByName, namedMachine, nodeIndexKeys } from '../machines/matching.ts';
import type { PodState, TenantSlice } from './caches.ts';

/** A VMI that should get a Service's traffic, with the best state among the Service's Pods on it. */
export interface Backend {
  vmi: VmiRecord;
  state: PodState;
}

export interface ServiceBackends {
  backends: Backend[];
  /** The Service has ready Pods, but none of them is on a VM that may take traffic. */
  isStranded: boolean;
}

/** The dependency of a Service whose back ends can change with any VM or Node. No object has this name. */
const EVERY_VM = '*';
const BEST_FIRST: PodState[] = ['ready', 'draining', 'unready'];

/** Works out which VMs should get a Service's traffic, and has the Service reconciled when any input to that changes. */
export class Placement {
  readonly #tenant: TenantAccess;
  readonly #inventory: Inventory;
  readonly #namespace: string;
  /** For each Service key, Node name or VMI name, the load balancers that depend on it; and the same the other way round. */
  readonly #dependents = new Multimap();
  readonly #dependencies = new Map<string, string[]>();
  /** The names of the Nodes whose label excludes them from load balancers. */
  readonly #excluded = new Set<string>();

  constructor(tenant: TenantAccess, inventory: Inventory, namespace: string, signal: AbortSignal) {
    this.#tenant = tenant;
    this.#inventory = inventory;
    this.#namespace = namespace;
    inventory.subscribe((keys, mayBeBackend) => this.wake(mayBeBackend ? [EVERY_VM, ...keys] : keys), signal);
    for (const node of tenant.nodes.values()) if (isExcludedByLabel(node)) this.#excluded.add(node.metadata.name);
    const essence = (node: Node | undefined): string => `${node?.spec?.providerID} ${node && isBackend(node)}`;
    tenant.nodes.subscribe((name, after, before) => {
      if (after && isExcludedByLabel(after)) this.#excluded.add(name);
      else this.#excluded.delete(name);
      if (this.#dependencies.size > 0 && essence(after) !== essence(before)) this.wakeForMachine(name);
    }, signal);
  }

  /**
   * The VMs that have one of the Service's Pods. Undefined when a ready endpoint names no Node, and so could be on any.
   * With `anyRole`, this cluster's VMs outside the selector count too. The Go provider's slices held control planes so.
   */
  backendsWithPods(service: Service, slices: TenantSlice[], anyRole = false): ServiceBackends | undefined {
    const endpoints = slices.flatMap((slice) => slice.endpoints);
    if (endpoints.some(({ node, state }) => !node && state === 'ready')) return undefined;
    const dependencies = new Set([keyOf(service.metadata)]);
    const backends = new Map<VmiRecord, Backend>();
    for (const state of BEST_FIRST) {
      for (const { node } of endpoints.filter((endpoint) => endpoint.state === state)) {
        const vmi = node ? this.#eligibleVmiOf(node, anyRole, dependencies) : undefined;
        if (vmi && !backends.has(vmi)) backends.set(vmi, { vmi, state });
      }
    }
    this.#dependOn(service, [...dependencies]);
    const hasReady = (all: { state: PodState }[]): boolean => all.some(({ state }) => state === 'ready');
    return { backends: [...backends.values()], isStranded: hasReady(endpoints) && !hasReady([...backends.values()]) };
  }

  /** Every selected VM whose Node may take traffic. */
  allBackends(service: Service): ServiceBackends {
    this.#dependOn(service, [keyOf(service.metadata), EVERY_VM]);
    const eligible = this.#inventory.backends().filter((vmi) => !this.#hasIneligibleNode(vmi));
    return { backends: eligible.map((vmi) => ({ vmi, state: 'ready' })), isStranded: false };
  }

  /** Whether every running VM that the selector picks has a ready Pod of the Service, so that `Local` drops no traffic. */
  hasPodOnEveryVm(service: Service, slices: TenantSlice[]): boolean {
    const withPods = this.backendsWithPods(service, slices)?.backends.filter(
      ({ vmi, state }) => state === 'ready' && !vmi.halted,
    );
    this.#dependOn(service, [keyOf(service.metadata), EVERY_VM]);
    return !withPods || withPods.length >= this.#inventory.runningBackends;
  }

  /** The Nodes that are labelled to take no load balancer traffic, although the VM selector picks their VMs. */
  excludedButSelected(): string[] {
    return [...this.#excluded].filter((name) => {
      const vmi = this.#vmiOf(this.#nodeNamed(name));
      return vmi && this.#inventory.isBackend(vmi);
    });
  }

  wakeForMachine(name: string): void {
    this.wake([EVERY_VM, name]);
  }

  /** Queues the Services whose back ends depend on any of these Service keys, Node names or VMI names. */
  wake(dependencies: string[]): void {
    for (const name of dependencies.flatMap((dependency) => this.#dependents.get(dependency))) {
      if (this.#tenant.services.has(name)) this.#tenant.changed(name);
      else this.forget(name);
    }
  }

  forget(name: string): void {
    for (const dependency of this.#dependencies.get(name) ?? []) this.#dependents.delete(dependency, name);
    this.#dependencies.delete(name);
  }

  #dependOn(service: Service, dependencies: string[]): void {
    const name = loadBalancerName(service);
    this.forget(name);
    this.#dependencies.set(name, dependencies);
    for (const dependency of dependencies) this.#dependents.add(dependency, name);
  }

  /**
   * The tenant writes Node names and providerIDs, so only a VMI that the operator has labelled for this cluster is ever
   * returned. Every name that the answer depends on is added to `dependencies`.
   */
  #eligibleVmiOf(nodeName: string, anyRole: boolean, dependencies: Set<string>): VmiRecord | undefined {
    const node = this.#nodeNamed(nodeName);
    const vmi = this.#vmiOf(node);
    for (const key of [nodeName, ...nodeIndexKeys(node, this.#namespace)]) dependencies.add(key);
    if (!vmi) return undefined;
    dependencies.add(vmi.metadata.name);
    const isEligible = this.#inventory.isBackend(vmi) ? isBackend(node) : anyRole && vmi.isMember;
    return isEligible ? vmi : undefined;
  }

  /** A tenant's slice can name a Node that does not exist. Its name alone is then matched against the VMIs. */
  #nodeNamed(name: string): Node {
    return this.#tenant.nodes.get(name) ?? { metadata: { name, uid: '', resourceVersion: '' } };
  }

  #vmiOf(node: Node): VmiRecord | undefined {
    const named = namedMachine(node, this.#namespace);
    try {
      return named
        ? this.#inventory.vmis.get(named)
        : matchByName(node.metadata.name, (key) => this.#inventory.answeringTo(key));
    } catch (error) {
      // The Node's own Events say why it has no machine.
      if (error instanceof KnownError) return undefined;
      throw error;
    }
  }

  #hasIneligibleNode({ metadata: { name } }: VmiRecord): boolean {
    const { nodes } = this.#tenant;
    return [nodes.get(name), ...nodes.lookup(name)].some(
      (node) => node && (namedMachine(node, this.#namespace) ?? node.metadata.name) === name && !isBackend(node),
    );
  }
}
