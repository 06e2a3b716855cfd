import { onTestFinished } from 'vitest';
import { CloudStackDouble, type DoubleOptions } from '../../lab/cloudstack/double.ts';
import { TENANT_GRANTS } from '../../lab/grants.ts';
import type { TenantLab } from '../../lab/lab.ts';
import type { CloudHarness } from './harness.ts';

export async function cloudstackHarness(
  lab: TenantLab,
  { webhook, ...options }: DoubleOptions & { webhook: boolean },
): Promise<CloudHarness> {
  const double = await CloudStackDouble.start(options);
  onTestFinished(() => double.stop());
  const { cloud } = double;
  const setState = async (name: string, state: string) => {
    cloud.vms.all((vm) => vm.name === name)[0]!.state = state;
  };
  const labels = {
    'topology.kubernetes.io/zone': 'zone-1',
    'topology.kubernetes.io/region': 'zone-1',
    'node.kubernetes.io/instance-type': 'MediumInstance',
  };
  const config = double.config({ 'refresh-seconds': 0.3 });
  return {
    tenant: lab.tenant,
    webhook,
    clients: ['192.0.2.10', '198.51.100.10'],
    deploy: (flags) =>
      lab.deploy('external-cloudstack', config, { webhook, flags, tenantUser: TENANT_GRANTS.cloudstack }),
    async addMachine(name) {
      const { id, nic } = cloud.addVm(name);
      return { name, providerID: `external-cloudstack://${id}`, addresses: [nic[0]!.ipaddress!], labels };
    },
    haltMachine: (name) => setState(name, 'Stopped'),
    startMachine: (name) => setState(name, 'Running'),
    destroyMachine: (name) => setState(name, 'Destroyed'),
    // By address, so that one that is left with no rule shows too. A port counts once a client gets through.
    loadBalancers: async () =>
      cloud.acquired().map((ip) => {
        const rules = cloud.rulesOn(ip);
        const ports = rules.map(({ publicport: port }) => (cloud.reach('203.0.113.7', ip, port).length ? port : -port));
        return { name: rules[0]?.name.split('-')[0] ?? `no rule on ${ip}`, addresses: [ip], ports };
      }),
    admits: async (address, client) => cloud.reach(client, address, 80).length > 0,
  };
}
