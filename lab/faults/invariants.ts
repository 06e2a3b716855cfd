import assert from 'node:assert/strict';
import type { Node, Service } from '../../src/kube/objects.ts';
import { addressesOf, CLEANUP_FINALIZER, SHUTDOWN_TAINT, taintsOf, UNINITIALIZED_TAINT } from '../objects.ts';
import { AddressHistory } from './address-history.ts';
import type { Excusing } from './excuses.ts';
import type { Workload } from './workload.ts';
import type { Member, World } from './world.ts';

/** What must hold of a world after a workload, whatever went wrong meanwhile. */
export class Invariants {
  readonly #world: World;
  readonly #workload: Workload;
  readonly #addresses: AddressHistory;

  /** It watches the tenant's Services until `signal` aborts. */
  constructor(world: World, workload: Workload, signal: AbortSignal) {
    this.#world = world;
    this.#workload = workload;
    this.#addresses = new AddressHistory(world.tenant.client, signal);
  }

  /** What no later work could put right. */
  async checkSafety(excuse: Excusing = () => {}): Promise<void> {
    for (const { service } of this.#workload.services) this.#addresses.check(service, excuse);
    const nodes = new Set((await this.#world.tenant.nodes.list()).map(({ metadata }) => metadata.uid));
    for (const { name, state, nodeUID } of this.#workload.members) {
      assert.ok(state === 'destroyed' || nodes.has(nodeUID), `the ${state} machine ${name} lost its Node`);
    }
    await this.#world.checkNeighbour();
  }

  /** What the product must reach once the faults have stopped. `backingOff` has the keys that its queues will retry. */
  async checkConvergence(excuse: Excusing = () => {}, backingOff: string[] = []): Promise<void> {
    const { tenant, identifiesHalted } = this.#world;
    const { members, services: wanted, podNodes } = this.#workload;
    const nodes = await tenant.nodes.list();
    for (const member of members) {
      const node = nodes.find(({ metadata }) => metadata.name === member.name);
      const isUnidentifiable = member.state === 'destroyed' || (member.state === 'halted' && !identifiesHalted);
      // A Node with no providerID is rightly kept, and stays uninitialized, while no machine answers to its name.
      if (node && isUnidentifiable && isUntouched(node)) excuse('unidentifiedNode');
      else if (node) checkNode(node, member);
    }

    const services = await tenant.services.list({ fieldSelector: 'metadata.name!=kubernetes' });
    assert.deepEqual(
      services.map(({ metadata }) => metadata.name).sort(),
      wanted.map(({ service }) => service.metadata.name).sort(),
      'deleted Services are gone',
    );
    for (const service of services) checkService(service);
    const exposed = services
      .filter(({ spec }) => spec?.type === 'LoadBalancer')
      .map((service) => ({ service, podNodes: podNodes.get(service.metadata.name) ?? [] }));
    await this.#world.checkLoadBalancers(exposed, members, excuse);
    assert.deepEqual(backingOff, [], 'no work is still being retried');
  }
}

function isUntouched(node: Node): boolean {
  const taints = taintsOf(node);
  return !node.spec?.providerID && taints.includes(UNINITIALIZED_TAINT) && !taints.includes(SHUTDOWN_TAINT);
}

function checkNode(node: Node, { name, state, ready, providerID, addresses, labels = {} }: Member): void {
  const taints = taintsOf(node);
  assert.ok(state !== 'destroyed', `the destroyed machine ${name} still has its Node`);
  assert.equal(node.spec?.providerID, providerID, `${name} has its providerID`);
  assert.ok(!taints.includes(UNINITIALIZED_TAINT), `${name} is initialized`);
  if (state === 'halted') return assert.ok(taints.includes(SHUTDOWN_TAINT), `${name} is tainted as shut down`);
  assert.ok(!ready || !taints.includes(SHUTDOWN_TAINT), `${name} is not tainted as shut down`);
  const published = node.status?.addresses?.filter(({ type }) => type.endsWith('IP')).map(({ address }) => address);
  assert.deepEqual(published, addresses, `${name} has its machine's addresses`);
  assert.deepEqual(node.metadata.labels, { ...node.metadata.labels, ...labels }, `${name} has its machine's labels`);
}

function checkService(service: Service): void {
  const { name, finalizers = [] } = service.metadata;
  const exposed = service.spec?.type === 'LoadBalancer';
  const condition = service.status?.conditions?.find(({ type }) => type === 'underkube.io/Ready');
  assert.equal(finalizers.includes(CLEANUP_FINALIZER), exposed, `${name} has the finalizer only as a LoadBalancer`);
  assert.equal(addressesOf(service).length > 0, exposed, `${name} has an address only as a LoadBalancer`);
  assert.equal(condition?.status, exposed ? 'True' : undefined, `${name} is Ready only as a LoadBalancer`);
  // Having nowhere to send traffic can be the truth, and the world checks whether it is.
  const { reason = 'Provisioned', message = '' } = condition ?? {};
  const settled = ['Provisioned', 'NoBackends'].includes(reason);
  assert.ok(settled, `${name} still reports ${reason}: ${message}`);
}
