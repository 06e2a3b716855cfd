import { describe, expect, test } from 'vitest';
import { INFRA_GRANTS, TENANT_GRANTS } from '../../lab/grants.ts';
import { SHUTDOWN_TAINT, taintsOf, UNINITIALIZED_TAINT } from '../../lab/objects.ts';
import { useLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';

const lab = await useLab();
const { tenant, infra } = lab;

const ZONE = 'topology.kubernetes.io/zone';
const PROVIDED_IP = 'alpha.kubernetes.io/provided-node-ip';
const internal = (address) => ({ type: 'InternalIP', address });
const ipsOf = (node) => node.status.addresses?.map(({ address }) => address);
const comesTo = (name, check) => eventually(async () => check(await tenant.nodes.get(name)));
const initialized = (name) =>
  comesTo(name, (node) => {
    expect(taintsOf(node)).not.toContain(UNINITIALIZED_TAINT);
    return node;
  });

describe.each([{ by: 'webhook' }, { by: 'controller' }])('a Node initialized by the $by', ({ by }) => {
  const deploy = (options = {}) => lab.deployKubevirt({ ...options, role: by });
  // With the webhook, what the kubelet gets back must be complete already.
  const join = async (name, options = {}) => {
    const node = await tenant.join(name, options);
    return by === 'webhook' ? node : initialized(name);
  };

  test('has its providerID, six labels and addresses, and keeps its other taints', async () => {
    await infra.addHost('host-a', { zone: 'zone-a', region: 'north' });
    await infra.addMachine('w1', { host: 'host-a', instanceType: 'u1.large', addresses: ['10.0.0.5', 'fd00::5'] });
    await deploy();
    const node = await join('w1', { addresses: [{ type: 'Hostname', address: 'w1' }] });

    expect(node.spec.providerID).toBe('kubevirt://w1');
    expect(taintsOf(node)).toEqual(['node.kubernetes.io/not-ready']);
    expect(node.status.addresses).toEqual([
      internal('10.0.0.5'),
      internal('fd00::5'),
      { type: 'Hostname', address: 'w1' },
    ]);
    expect(node.metadata.annotations['cluster.x-k8s.io/cluster-namespace']).toBe(infra.namespace);
    expect(node.metadata.labels).toMatchObject({
      [ZONE]: 'zone-a',
      'topology.kubernetes.io/region': 'north',
      'node.kubernetes.io/instance-type': 'u1.large',
      'failure-domain.beta.kubernetes.io/zone': 'zone-a',
      'failure-domain.beta.kubernetes.io/region': 'north',
      'beta.kubernetes.io/instance-type': 'u1.large',
    });
  });

  test('is matched by providerID, instance-id label, name, guest hostname or first DNS label', async () => {
    for (const name of ['by-id', 'by-label', 'decoy', 'short', 'dotted.name']) await infra.addMachine(name);
    await infra.addMachine('vm-7', { hostname: 'guest' });
    await deploy();
    const label = (name) => ({ 'node.kubernetes.io/instance-id': name });

    expect((await join('n1', { providerID: 'kubevirt://by-id', labels: label('decoy') })).status.addresses).toEqual([
      internal((await infra.vmis.get('by-id')).status.interfaces[0].ipAddress),
    ]);
    expect((await join('decoy', { labels: label('by-label') })).spec.providerID).toBe('kubevirt://by-label');
    expect((await join('guest')).spec.providerID).toBe('kubevirt://vm-7');
    expect((await join('short.infra.svc.cluster.local')).spec.providerID).toBe('kubevirt://short');
    expect((await join('dotted.name')).spec.providerID).toBe('kubevirt://dotted.name');
  });

  test("has the kubelet's --node-ip alone, even from an interface that is not published", async () => {
    const interfaces = [
      { name: 'default', ipAddresses: ['10.0.0.5', '10.0.0.6'] },
      { interfaceName: 'bond0', ipAddresses: ['192.168.7.7'] },
    ];
    await infra.addMachine('w1', { status: { interfaces } });
    await infra.addMachine('w2', { status: { interfaces } });
    await deploy();

    expect(ipsOf(await join('w1', { annotations: { [PROVIDED_IP]: '10.0.0.6' } }))).toEqual(['10.0.0.6']);
    expect(ipsOf(await join('w2', { annotations: { [PROVIDED_IP]: '192.168.7.7' } }))).toEqual(['192.168.7.7']);
  });

  test('joins without a label whose value Kubernetes would refuse', async () => {
    await infra.addMachine('w1', { instanceType: 'x'.repeat(70) });
    await deploy();
    const node = await join('w1');

    expect(node.spec.providerID).toBe('kubevirt://w1');
    expect(node.metadata.labels).not.toHaveProperty(['node.kubernetes.io/instance-type']);
  });
});

test('the webhook answers from memory, and finds a machine that is not there yet by a live read', async () => {
  await infra.addHost('host-a', { zone: 'zone-a' });
  await infra.addMachine('known', { host: 'host-a' });
  const product = await lab.deployKubevirt({ role: 'webhook' });
  await eventually(() => product.infraUser.requests().filter(({ verb }) => verb === 'watch').length === 2);
  const gets = () => product.infraUser.requests().filter(({ verb }) => verb === 'get');
  await tenant.join('known');
  await eventually(() => expect(gets().map(({ name }) => name)).toEqual(['host-a']));

  await infra.addMachine('unlisted', { host: 'host-a' });
  await product.stop();
  const infraUser = INFRA_GRANTS.standard.map((grant) => ({ ...grant, verbs: ['get'] }));
  await lab.deployKubevirt({ role: 'webhook', infraUser });
  expect((await tenant.join('unlisted')).metadata.labels?.[ZONE]).toBe('zone-a');
});

test('a Node that the webhook initialized needs no write from the controller', async () => {
  await infra.addHost('host-a', { zone: 'zone-a' });
  await infra.addMachine('w1', { host: 'host-a', instanceType: 'u1.large' });
  const product = await lab.deployKubevirt({ webhook: true });
  await tenant.join('w1');
  await consistently(() => expect(product.tenantUser.writes()).toEqual([]));
});

test('an ambiguous, foreign or missing machine, or a wrong --node-ip, keeps the taint and says why', async () => {
  await infra.addMachine('twin-a', { hostname: 'twin' });
  await infra.addMachine('twin-b', { hostname: 'twin' });
  await infra.addMachine('theirs', { cluster: 'other' });
  await infra.addMachine('wrong-ip', { addresses: ['10.0.0.5'] });
  await lab.deployKubevirt({ webhook: true });
  for (const name of ['twin', 'theirs', 'late']) await tenant.join(name);
  await tenant.join('wrong-ip', { annotations: { [PROVIDED_IP]: '10.9.9.9' } });

  expect((await tenant.event('twin', 'AmbiguousMachine')).message).toContain('twin-a, twin-b');
  expect((await tenant.event('wrong-ip', 'NodeIPMismatch')).message).toMatch(/10\.9\.9\.9.*10\.0\.0\.5/);
  await tenant.event('theirs', 'ForeignMachine');
  await tenant.event('late', 'MachineNotFound');
  for (const node of await tenant.nodes.list()) {
    expect([node.spec?.providerID, taintsOf(node)]).toEqual([undefined, expect.arrayContaining([UNINITIALIZED_TAINT])]);
  }

  await infra.addMachine('late');
  await infra.destroyMachine('twin-b');
  expect((await initialized('late')).spec.providerID).toBe('kubevirt://late');
  expect((await initialized('twin')).spec.providerID).toBe('kubevirt://twin-a');
});

test('without --cluster-name, a machine labelled for any cluster is matched', async () => {
  await infra.addMachine('w1', { cluster: 'other' });
  await lab.deployKubevirt({ clusterName: null });
  await tenant.join('w1');
  expect((await initialized('w1')).spec.providerID).toBe('kubevirt://w1');
});

test('addresses follow the machine, and an empty report keeps the last ones', async () => {
  await infra.addMachine('w1', { addresses: ['10.0.0.5'] });
  await lab.deployKubevirt({ webhook: true });
  await tenant.join('w1');
  await infra.migrateMachine('w1', 'host-b', ['10.0.0.9']);
  await comesTo('w1', (node) => expect(ipsOf(node)).toEqual(['10.0.0.9']));

  const annotations = { 'kubevirt.io/cluster-instancetype-name': 'cx1.large' };
  await infra.vmis.patch('w1', { metadata: { annotations }, status: { interfaces: [] } });
  await comesTo('w1', (node) => expect(node.metadata.labels['node.kubernetes.io/instance-type']).toBe('cx1.large'));
  expect(ipsOf(await tenant.nodes.get('w1'))).toEqual(['10.0.0.9']);
});

test.each([
  { followMigration: true, zone: 'zone-b' },
  { followMigration: undefined, zone: 'zone-a' },
])(
  'with followMigration $followMigration, a live migration leaves the Node in $zone',
  async ({ followMigration, zone }) => {
    await infra.addHost('host-a', { zone: 'zone-a' });
    await infra.addHost('host-b', { zone: 'zone-b' });
    await infra.addMachine('w1', { host: 'host-a' });
    await lab.deployKubevirt({ webhook: true, config: { instancesV2: { topology: { followMigration } } } });
    await tenant.join('w1');
    await infra.migrateMachine('w1', 'host-b', ['10.0.0.9']);

    await comesTo('w1', (node) => {
      expect(ipsOf(node)).toEqual(['10.0.0.9']);
      expect([node.metadata.labels[ZONE], node.metadata.labels['failure-domain.beta.kubernetes.io/zone']]).toEqual([
        zone,
        zone,
      ]);
    });
    if (followMigration) return;
    expect((await tenant.event('w1', 'TopologyChanged')).message).toMatch(/zone-a.*zone-b.*followMigration/);
  },
);

test('without permission to read hosts the Node joins, and an Event names the grant', async () => {
  await infra.addMachine('w1', { host: 'host-a' });
  await lab.deployKubevirt({ webhook: true, infraUser: INFRA_GRANTS.minimal });
  expect((await tenant.join('w1')).spec?.providerID).toBe('kubevirt://w1');
  expect((await tenant.event('w1', 'HostUnreadable')).message).toContain('`get` on `nodes`');
});

test.each([
  { instancesV2: { zoneAndRegionEnabled: false }, zone: undefined },
  { instancesV2: { topology: { from: 'vm' } }, zone: 'from-vm' },
  { instancesV2: { topology: { from: 'config', zone: 'fixed' } }, zone: 'fixed' },
])('with $instancesV2 the zone is $zone, and no host is read', async ({ instancesV2, zone }) => {
  await infra.addMachine('w1', { host: 'host-a', labels: { [ZONE]: 'from-vm' } });
  const product = await lab.deployKubevirt({ config: { instancesV2 } });
  await tenant.join('w1');
  expect((await initialized('w1')).metadata.labels[ZONE]).toBe(zone);
  expect(product.infraUser.requests().filter(({ resource }) => resource === 'nodes')).toEqual([]);
});

test('a VM that is restarting, or whose VMI has failed, keeps its Node with the shutdown taint', async () => {
  const phases = { restarting: 'Scheduling', failed: 'Failed' };
  await lab.deployKubevirt({ webhook: true });
  for (const [name, phase] of Object.entries({ ...phases, unknown: 'Unknown' })) {
    await infra.addMachine(name);
    await tenant.join(name, { ready: false });
    await infra.vmis.patch(name, { status: { phase } });
  }
  for (const name of Object.keys(phases))
    await comesTo(name, (node) => expect(taintsOf(node)).toContain(SHUTDOWN_TAINT));
  expect(taintsOf(await tenant.nodes.get('unknown'))).not.toContain(SHUTDOWN_TAINT);
});

describe('a Node that is not Ready is kept', () => {
  const lost = { uninitialized: false, ready: false, providerID: 'kubevirt://w1' };

  test('when the namespace is wrong', async () => {
    await infra.addMachine('w1');
    await tenant.join('w1', lost);
    await infra.addNamespace('wrong');
    const infraUser = INFRA_GRANTS.minimal.map((grant) => ({ ...grant, namespace: 'wrong' }));
    await lab.deployKubevirt({ infraUser, config: { namespace: 'wrong' } });
    await tenant.event('w1', 'WrongScope');
    expect(await tenant.nodes.find('w1')).toBeDefined();
  });

  test('when the credential may not read VMs', async () => {
    await infra.addMachine('witness');
    await tenant.join('witness');
    await tenant.join('w1', lost);
    const infraUser = INFRA_GRANTS.minimal.filter(({ resources }) => resources?.[0] !== 'virtualmachines');
    await lab.deployKubevirt({ infraUser });
    expect((await tenant.event('w1', 'SyncFailed')).message).toContain('forbidden');
    expect(await tenant.nodes.find('w1')).toBeDefined();
  });

  test('when the server has no KubeVirt', async () => {
    await tenant.join('w1', lost);
    await lab.deployKubevirt({ config: { kubeconfig: tenant.kubeconfig } });
    expect((await tenant.event('w1', 'SyncFailed')).message).toContain('404');
    expect(await tenant.nodes.find('w1')).toBeDefined();
  });

  test('when we may not delete Nodes, which is reported', async () => {
    await infra.addMachine('witness');
    await tenant.join('witness');
    await tenant.join('w1', lost);
    const tenantUser = TENANT_GRANTS.minimal.map((grant) => ({
      ...grant,
      verbs: grant.verbs.filter((v) => v !== 'delete'),
    }));
    await lab.deployKubevirt({ tenantUser });
    expect((await tenant.event('w1', 'SyncFailed')).message).toContain('cannot delete');
  });
});

test('a Node whose machine went while we were down is deleted, on the witness of another', async () => {
  await infra.addMachine('witness');
  await tenant.join('gone', { uninitialized: false, ready: false, providerID: 'kubevirt://gone' });
  await tenant.join('witness', { uninitialized: false, providerID: 'kubevirt://witness' });
  await lab.deployKubevirt();
  await eventually(async () => expect(await tenant.nodes.find('gone')).toBeUndefined());
});

test.each([{ config: { instancesV2: { enabled: false } } }, { flags: ['--controllers=service'] }])(
  'with %o Nodes are left alone, and Services are served',
  async (options) => {
    await infra.addMachine('w1');
    await lab.deployKubevirt({ ...options, webhook: true });
    await tenant.join('w1');
    await tenant.expose('web');
    await tenant.address('web');
    expect(taintsOf(await tenant.nodes.get('w1'))).toContain(UNINITIALIZED_TAINT);
  },
);
