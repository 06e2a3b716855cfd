import { expect, onTestFinished, test } from 'vitest';
import { addressesOf, newService } from '../../lab/objects.ts';
import { Witness } from '../../lab/swap/witness.ts';
import { useLab } from '../../lab/vitest.ts';
import { eventually } from '../../lab/waits.ts';
import { goMirror, servedByGo } from '../support/services.ts';

const lab = await useLab({ infra: { controllerManager: true } });
const { tenant, infra } = lab;

const holds = (name, addresses) =>
  eventually(async () => expect(addressesOf(await infra.services.get(name))).toEqual(addresses));

/** Makes a mirror with the workers' selector, and returns a wait for the addresses that it routes to. */
async function selectorMirror() {
  const service = await tenant.expose('web');
  const { spec } = await infra.services.create(goMirror(service));
  return (addresses) =>
    eventually(async () =>
      expect(await infra.route(service)).toEqual({ selector: spec?.selector, slices: addresses, endpoints: addresses }),
    );
}

test('the allocator names the pool, says who holds an address, and hands it on once it is free', async () => {
  await infra.services.create(newService('first', { loadBalancerIP: '192.0.2.7' }));
  await holds('first', ['192.0.2.7']);
  const first = await infra.services.get('first');
  expect(first.metadata.annotations).toEqual({ 'metallb.io/ip-allocated-from-pool': 'public' });

  const annotations = { 'metallb.universe.tf/loadBalancerIPs': '192.0.2.7' };
  await infra.services.create(newService('second', { annotations }));
  expect(await infra.event('second', 'AllocationFailed')).toMatchObject({
    type: 'Warning',
    message: expect.stringContaining(`also in use by ${infra.namespace}/first`),
  });
  await infra.services.delete(first.metadata);
  await holds('second', ['192.0.2.7']);
  await infra.event('second', 'deprecatedAnnotation');

  await infra.services.patch('second', { metadata: { annotations: { 'metallb.io/address-pool': 'unknown' } } });
  await holds('second', []);
  expect((await infra.services.get('second')).metadata.annotations).not.toHaveProperty([
    'metallb.io/ip-allocated-from-pool',
  ]);
});

test('the allocator takes other pools and a class', async () => {
  infra.allocator.configure({ pools: [{ name: 'one', addresses: ['203.0.113.9/32'] }], loadBalancerClass: 'a.io/b' });
  await infra.services.create(newService('plain'));
  await infra.services.create(newService('classy', { loadBalancerClass: 'a.io/b' }));
  await holds('classy', ['203.0.113.9']);
  expect(addressesOf(await infra.services.get('plain'))).toEqual([]);
  expect(await infra.events('plain')).toEqual([]);
});

test("a selector follows a machine's launcher Pods through a migration, a halt and a start", async () => {
  await infra.addMachine('w1', { host: 'host-1', addresses: ['10.0.0.1'] });
  const routesTo = await selectorMirror();
  await routesTo(['10.0.0.1']);
  const vmi = await infra.vmis.get('w1');
  const [pod] = await infra.launcherPods('w1');
  expect(pod).toMatchObject({
    metadata: {
      labels: { ...vmi.metadata.labels, 'kubevirt.io': 'virt-launcher', 'kubevirt.io/created-by': vmi.metadata.uid },
      annotations: { 'kubevirt.io/domain': 'w1' },
      ownerReferences: [{ kind: 'VirtualMachineInstance', uid: vmi.metadata.uid }],
    },
    spec: { nodeName: 'host-1' },
  });
  expect(vmi.status?.activePods).toEqual({ [pod!.metadata.uid]: 'host-1' });

  const phases = async () =>
    Object.fromEntries((await infra.launcherPods('w1')).map(({ spec, status }) => [spec?.nodeName, status?.phase]));
  const finish = await infra.beginMigration('w1', 'host-2', ['10.0.0.2']);
  expect(await phases()).toEqual({ 'host-1': 'Running', 'host-2': 'Running' });
  await eventually(async () => expect((await infra.slices.list())[0]?.endpoints).toHaveLength(2));
  await routesTo(['10.0.0.1']);
  await finish();
  expect(await phases()).toEqual({ 'host-1': 'Succeeded', 'host-2': 'Running' });
  await routesTo(['10.0.0.2']);

  await infra.haltMachine('w1');
  await routesTo([]);
  await infra.startMachine('w1', { addresses: ['10.0.0.3'] });
  await routesTo(['10.0.0.3']);
  await infra.destroyMachine('w1');
  expect(await infra.pods.list()).toEqual([]);
});

test("a machine with only a Multus network has a Pod whose address is not the guest's", async () => {
  const networks = [{ name: 'default', multus: { networkName: 'vlan' } }];
  await infra.addMachine('w1', { addresses: ['172.16.0.1'], spec: { networks } });
  await infra.addMachine('bare', { launcherPod: false });
  expect((await infra.pods.list()).map(({ status }) => status?.podIP)).toEqual([expect.stringMatching(/^10\.128\./)]);
});

test("the swap test's witness reports a change that is undone at once", async () => {
  const { mirror } = await servedByGo(lab, 'web', { annotations: { 'example.com/tier': 'gold' } });
  const over = new AbortController();
  onTestFinished(() => over.abort());
  const planned = { name: 'web', podNodes: [] };
  const witness = new Witness(lab, { machines: [], services: [planned] }, over.signal);
  await eventually(() => witness.observe(planned).mirror !== undefined);
  witness.takeBaseline();
  witness.phase = 'now';
  for (const tier of [null, 'gold']) {
    await infra.services.patch(mirror.metadata.name, { metadata: { annotations: { 'example.com/tier': tier } } });
  }
  await eventually(() =>
    expect(witness.changes).toEqual([
      'now, web: annotation example.com/tier changed from [gold] to []',
      'now, web: annotation example.com/tier changed from [] to [gold]',
    ]),
  );
});
