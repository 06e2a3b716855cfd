import { expect } from 'vitest';
import { taintsOf, UNINITIALIZED_TAINT, type ServiceOptions } from '../../lab/objects.ts';
import type { Tenant } from '../../lab/tenant.ts';
import { eventually } from '../../lab/waits.ts';
import { loadBalancerName } from '../../src/cloud/load-balancers.ts';
import type { Node, Service } from '../../src/kube/objects.ts';
import type { CloudHarness, ContractMachine, HeldLoadBalancer } from './harness.ts';

/** The product, and one initialized Node, whose name it returns. */
export async function runningCluster(cloud: CloudHarness) {
  const machine = await cloud.addMachine('worker-1');
  const product = await cloud.deploy();
  await joined(cloud.tenant, machine);
  return { product, name: machine.name };
}

export async function joined(tenant: Tenant, machine: ContractMachine): Promise<void> {
  await tenant.join(machine.name);
  await eventually(async () => expectInitialized(await tenant.nodes.get(machine.name), machine));
}

export function expectInitialized(node: Node, { providerID, labels, addresses }: ContractMachine): void {
  expect(taintsOf(node)).not.toContain(UNINITIALIZED_TAINT);
  expect(node.spec?.providerID).toBe(providerID);
  expect(node.metadata.labels).toMatchObject(labels);
  expect(node.status?.addresses?.map(({ address }) => address)).toEqual(expect.arrayContaining(addresses));
}

/** A new Service that has its address, and the load balancer that the infra should hold for it. */
export async function served({ tenant }: CloudHarness, name: string, options?: ServiceOptions) {
  await tenant.expose(name, options);
  const address = await tenant.address(name);
  const service: Service = await tenant.services.get(name);
  const held = { name: loadBalancerName(service), addresses: [address], ports: [80] };
  return { service, address, held };
}

export async function expectHeld(cloud: CloudHarness, wanted: HeldLoadBalancer[]): Promise<void> {
  const byName = (a: HeldLoadBalancer, b: HeldLoadBalancer) => a.name.localeCompare(b.name);
  const expected = wanted
    .toSorted(byName)
    .map((each) => ({ ...each, addresses: expect.arrayContaining(each.addresses) }));
  await eventually(async () => {
    const held = (await cloud.loadBalancers()).toSorted(byName);
    expect(held.map((each) => ({ ...each, ports: each.ports.toSorted((a, b) => a - b) }))).toMatchObject(expected);
  });
}
