import { expect, test } from 'vitest';
import { allow, INFRA_GRANTS } from '../../lab/grants.ts';
import { useLab } from '../../lab/vitest.ts';
import { eventually } from '../../lab/waits.ts';
import { mapInParallel } from '../../src/lib/parallel.ts';
import { infraOnly, operatorCommands, strayMirror } from '../support/commands.ts';
import { goMirror, servedByGo, serviceWaits } from '../support/services.ts';

const lab = await useLab();
const { tenant, infra } = lab;
const { status, doctor, cleanup } = operatorCommands((args) => lab.launch(args));
const { says } = serviceWaits(lab);

test('each Node is shown beside its machine, or with why it has none, and nothing is written', async () => {
  await infra.addHost('host-1', { zone: 'zone-a', region: 'north' });
  await infra.addMachine('running', { host: 'host-1', addresses: ['10.0.0.1', 'fd00::1'] });
  await infra.addMachine('stopped');
  await infra.haltMachine('stopped');
  await infra.addMachine('theirs', { cluster: 'other' });
  await infra.addMachine('legacy');
  const joined = { uninitialized: false };
  await tenant.join('running');
  await tenant.join('stopped', { ...joined, providerID: 'kubevirt://stopped', ready: false });
  await tenant.join('gone', { ...joined, providerID: 'kubevirt://gone' });
  await tenant.join('metal', { ...joined, providerID: 'metal3://one' });
  await tenant.join('theirs');
  await tenant.join('legacy', joined);
  const { args, tenantUser, infraUser } = await lab.prepareKubevirt({
    role: 'controller',
    webhook: true,
    tenantUser: allow('list', 'nodes services'),
  });

  const { code, nodes } = await status(...args);

  expect(code).toBe(0);
  expect(nodes.map(({ name, state, notices }) => [name, state, notices[0]?.reason])).toEqual([
    ['gone', 'missing', 'MachineNotFound'],
    ['legacy', 'running', 'NoProviderID'],
    ['metal', 'foreign', 'ForeignProviderID'],
    ['running', 'running', undefined],
    ['stopped', 'halted', undefined],
    ['theirs', 'refused', 'ForeignMachine'],
  ]);
  expect(nodes[3]).toMatchObject({
    ready: true,
    initialized: false,
    machine: { providerID: 'kubevirt://running', host: 'host-1', zone: 'zone-a', addresses: ['10.0.0.1', 'fd00::1'] },
  });
  expect([...tenantUser.writes(), ...infraUser.writes()]).toEqual([]);
});

test('each Service is shown beside its mirror and ready back ends, a pending one with why, and orphans by whose they are', async () => {
  await infra.addMachine('worker-1');
  const product = await lab.deployKubevirt({ infraUser: INFRA_GRANTS.full });
  const mirror = (await infra.mirror(await tenant.expose('web'))).metadata.name;
  const address = await tenant.address('web');
  await infra.slices.create({
    metadata: { name: 'web', labels: { 'kubernetes.io/service-name': mirror } },
    addressType: 'IPv4',
    endpoints: [true, true, false].map((ready, at) => ({ addresses: [`10.0.0.${at + 1}`], conditions: { ready } })),
  });
  await tenant.expose('portless', { allocateLoadBalancerNodePorts: false });
  await says('portless', 'NoNodePorts');
  await tenant.expose('classy', { loadBalancerClass: 'example.com/other' });
  await product.stop();
  await tenant.expose('unseen');
  await strayMirror(lab, 'ours', await tenant.identity());
  await strayMirror(lab, 'namesake', 'another-id');
  await strayMirror(lab, 'go');
  await strayMirror(lab, 'unrelated', 'another-id', 'other-cluster');

  const { services, orphans } = await status(...product.args);
  const { stdout } = await lab.launch(['status', ...product.args]).exited;

  expect(services.map(({ name, state, notices }) => [name, state, notices[0]?.reason])).toEqual([
    ['default/classy', 'ignored', 'OtherClass'],
    ['default/portless', 'pending', 'NoNodePorts'],
    ['default/unseen', 'pending', 'NotSeen'],
    ['default/web', 'ready', undefined],
  ]);
  expect(Object.fromEntries(orphans.map(({ service, owner }) => [service, owner]))).toEqual({
    'default/ours': 'this tenant',
    'default/namesake': 'another tenant',
    'default/go': 'unstamped',
  });
  expect(stdout).toMatch(
    new RegExp(`^default/web +ready +${address} +2 +Service ${infra.namespace}/${mirror} +-$`, 'm'),
  );
  expect(stdout).toContain('default/portless: Traffic reaches the Nodes on node ports');
});

test('under a wrong cluster name, a Service with an address says that nothing serves it', async () => {
  await servedByGo(lab, 'web');
  const { args } = await lab.prepareKubevirt({ clusterName: 'mistyped' });

  expect((await status(...args)).services).toMatchObject([{ state: 'ready', notices: [{ reason: 'NotListed' }] }]);
});

test('an infra that refuses is an error and never a missing machine, and the tenant is still shown', async () => {
  await tenant.join('worker-1');
  await servedByGo(lab, 'web');
  const { args } = await lab.prepareKubevirt({ infraUser: allow('get', 'nodes') });

  const { code, nodes, services, errors } = await status(...args);

  expect(code).toBe(1);
  expect(nodes).toMatchObject([{ name: 'worker-1', state: 'unknown', notices: [] }]);
  expect(services).toMatchObject([{ name: 'default/web', notices: [] }]);
  expect(errors.toSorted()).toEqual([
    expect.stringMatching(/load balancers: .*forbidden/),
    expect.stringMatching(/machines: .*forbidden/),
  ]);
});

test("a tenant that cannot be read is that cluster's error, and is not shown as empty", async () => {
  const { args } = await lab.prepareKubevirt({ tenantUser: allow('get', 'nodes') });

  const { code, stdout } = await lab.launch(['status', ...args]).exited;

  expect([code, stdout]).toEqual([1, expect.stringMatching(/^Cluster my-cluster .*\n\nError: Cannot read the tenant/)]);
});

test('no command makes a request for each object, other than to delete it', async () => {
  const { args, tenantUser, infraUser } = await lab.prepareKubevirt({ infraUser: INFRA_GRANTS.full });
  await infra.addHost('host-1');
  const grow = (names: string[]) =>
    mapInParallel(names, async (name) => {
      await infra.addMachine(name, { host: 'host-1' });
      await tenant.join(name);
      await tenant.join(`${name}-lost`, { providerID: `kubevirt://${name}-lost` });
      await infra.services.create(goMirror(await tenant.expose(name)));
    });
  /** Watches and the audit log's last lines come or not as the process exits, so counts are compared loosely. */
  const count = async (work: () => Promise<unknown>) => {
    const asked = () =>
      [...tenantUser.requests(), ...infraUser.requests()].filter(({ verb }) => verb !== 'delete').length;
    const before = asked();
    await work();
    return asked() - before;
  };
  const counts = async () => [
    await count(() => status(...args)),
    await count(() => doctor(...args)),
    await count(() => cleanup(...infraOnly(args), '--include-unstamped', '--yes')),
  ];

  await grow(['first']);
  const few = await counts();
  await grow(Array.from({ length: 30 }, (_, at) => `worker-${at}`));
  const many = await counts();

  expect(Math.min(...few)).toBeGreaterThan(0);
  expect(Math.max(...many.map((total, at) => total - few[at]!))).toBeLessThan(10);
  await eventually(() => expect(infraUser.writes()).toHaveLength(31));
});
