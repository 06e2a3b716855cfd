import { expect, test } from 'vitest';
import { provisionAs } from '../../../lab/cloudstack/go-providers.ts';
import { ANNOTATION, edit, Rig, serviceOf, STRANGER, WORKERS } from './rig.ts';

/** The changes that `doctor` says an adoption of this Service would make. */
async function previewed(rig: Rig, service): Promise<string[]> {
  const findings = await rig.provider.diagnose({
    controllers: { nodes: false, nodeLifecycle: false, services: true },
    nodes: [...rig.nodes.values()],
    served: { services: [service], identity: rig.identity },
  });
  const { items = [] } = findings.find(({ check }) => check === 'adoption');
  return items.flatMap((item) => item.replace('shop/web: ', '').split('; '));
}

test('doctor and the controller both keep a member whose Node matches several VMs, and both remove a stranger', async () => {
  const rig = await Rig.start();
  const web = serviceOf('web');
  const ip = provisionAs('apache', rig.double, web);
  rig.cloud.rulesOn(ip)[0]!.members.add(rig.cloud.addVm('db').id);
  rig.cloud.addVm('worker-2');
  rig.setNode('worker-2', { providerID: 'k3s://worker-2' });

  expect(await previewed(rig.restart(), web)).toEqual(['add 0 and remove 1 members on port 80']);

  await rig.ensure(web);
  expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual(WORKERS);
});

test.each([
  { loadBalancerIP: '198.18.0.9', change: /^move to the requested/, endsAt: '198.18.0.9' },
  { loadBalancerIP: '203.0.113.1', change: /^report .* neither free nor/, endsAt: '198.18.0.8' },
  { loadBalancerIP: '198.18.0', change: /^report .* not an IPv4 address/, endsAt: '198.18.0.8' },
])(
  'doctor announces a move to $loadBalancerIP only if the controller makes it',
  async ({ loadBalancerIP, change, endsAt }) => {
    const rig = await Rig.start();
    const web = serviceOf('web');
    provisionAs('apache', rig.double, web, rig.double.acquire('198.18.0.8'));
    edit(web, { loadBalancerIP });

    expect(await previewed(rig, web)).toEqual([expect.stringMatching(change)]);
    expect((await rig.ensure(web)).ip).toBe(endsAt);
  },
);

test('doctor lists the range that is admitted again when a firewall rule with several is split', async () => {
  const rig = await Rig.start();
  const web = serviceOf('web', { loadBalancerSourceRanges: ['192.0.2.0/24', '198.51.100.0/24'] });
  provisionAs('apache', rig.double, web);
  edit(web, { loadBalancerSourceRanges: ['192.0.2.0/24'] });

  expect(await previewed(rig, web)).toEqual([
    'delete the firewall rule for 192.0.2.0/24,198.51.100.0/24 on port 80',
    'admit 192.0.2.0/24 on port 80',
  ]);
});

test('doctor says that adoption would close a Service with a mistyped source range', async () => {
  const rig = await Rig.start({ version: '4.17.2.0' });
  const web = serviceOf('web');
  provisionAs('apache', rig.double, web);
  edit(web, { annotations: { [`${ANNOTATION}source-cidrs`]: 'office' } });

  expect(await previewed(rig, web)).toEqual([
    expect.stringMatching(/^report .* not a CIDR/),
    'delete the firewall rule for 0.0.0.0/0 on port 80',
    'admit 0.0.0.0/32 on port 80',
  ]);
});
