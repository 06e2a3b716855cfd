import { BlockList } from 'node:net';
import type { Lab } from '../../lab/lab.ts';
import { addressesOf } from '../../lab/objects.ts';
import type { CloudHarness } from './harness.ts';

export async function kubevirtHarness(lab: Lab, { webhook }: { webhook: boolean }): Promise<CloudHarness> {
  const { tenant, infra } = lab;
  const placement = { host: 'host-1', instanceType: 'u1.large' };
  await infra.addHost(placement.host, { zone: 'rack-7', region: 'basement' });
  const labels = {
    'topology.kubernetes.io/zone': 'rack-7',
    'topology.kubernetes.io/region': 'basement',
    'node.kubernetes.io/instance-type': placement.instanceType,
  };
  return {
    tenant,
    webhook,
    clients: ['192.0.2.10', '198.51.100.10'],
    deploy: (flags) => lab.deployKubevirt({ webhook, flags }),
    addMachine: async (name) => ({ ...(await infra.addMachine(name, placement)), labels }),
    haltMachine: (name) => infra.haltMachine(name),
    startMachine: (name) => infra.startMachine(name, placement),
    destroyMachine: (name) => infra.destroyMachine(name),
    loadBalancers: async () =>
      (await infra.services.list()).map((mirror) => ({
        name: mirror.metadata.name,
        addresses: addressesOf(mirror),
        ports: mirror.spec?.ports?.map(({ port }) => port) ?? [],
      })),
    // No kube-proxy runs here, so this applies its rule: the ranges of the address's family hold, and none means everyone.
    async admits(address, client) {
      const mirror = (await infra.services.list()).find((one) => addressesOf(one).includes(address));
      const ranges = mirror?.spec?.loadBalancerSourceRanges?.filter((range) => !range.includes(':')) ?? [];
      const allowed = new BlockList();
      for (const [network = '', bits] of ranges.map((range) => range.split('/')))
        allowed.addSubnet(network, Number(bits));
      return mirror !== undefined && (ranges.length === 0 || allowed.check(client));
    },
  };
}
