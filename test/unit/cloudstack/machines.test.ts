import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { newNode } from '../../../lab/objects.ts';
import { eventually } from '../../../lab/waits.ts';
import { machineOf, vmIdOf } from '../../../src/providers/cloudstack/machines/vm.ts';
import { Rig } from './rig.ts';

const ID = '0c7c3f5e-8f0d-4b5a-9a53-2f1f4d3c9b10';
const byId = ({ id }) => newNode('any', { providerID: `cloudstack:///${id}` });

test.each([
  [ID, ID],
  [`external-cloudstack://${ID}`, ID],
  [`external-cloudstack:///${ID.toUpperCase()}`, ID],
  [`cloudstack:///${ID}`, ID],
  [`cloudstack://eu-west/${ID}`, ID],
  [`openstack:///${ID}`, undefined],
  ['cloudstack:///', undefined],
  ['external-cloudstack://worker-1', undefined],
  ['', undefined],
])('the providerID "%s" names the VM %s', (providerID, id) => {
  expect(vmIdOf(providerID)).toBe(id);
});

test.each([
  [{ serviceofferingname: '2 vCPU / 4GB (SSD)' }, { instanceType: '2vCPU4GBSSD' }],
  [{ serviceofferingname: 'm1.large' }, { instanceType: 'm1large' }],
  [{ serviceofferingname: 'x'.repeat(70) }, { instanceType: 'x'.repeat(63) }],
  [{ serviceofferingname: '大型' }, { instanceType: undefined }],
  [{ zonename: 'Development-Internal' }, { zone: 'Development-Internal', region: 'Development-Internal' }],
  [{ zonename: 'Zone 1 (east)' }, { zone: 'Zone1east' }],
  [{ state: 'Stopped' }, { state: 'halted' }],
  [{ state: 'Migrating' }, { state: 'running' }],
  [{ state: 'Unknown' }, { state: 'running' }],
  [{ nic: [{ isdefault: true }], publicip: '198.18.0.5' }, { addresses: [] }],
])('a VM with %j is a machine with %j', (fields, machine) => {
  expect(machineOf({ id: ID, name: 'vm', nic: [], ...fields }, undefined)).toMatchObject(machine);
});

test("a Node in the inventory costs no call, and has its default NIC's addresses and no hypervisor's name", async () => {
  const rig = await Rig.start({ admin: true, project: true, config: { region: 'eu-west' } });
  const nic = [
    { networkid: 'storage', isdefault: false, ipaddress: '10.9.0.4' },
    { networkid: 'nodes', isdefault: true, ipaddress: '10.1.0.4', ip6address: '2001:DB8:0::4' },
  ];
  const vm = rig.cloud.addVm('db', { nic, publicip: '198.18.0.5' });
  const { machines } = rig.restart().provider;
  await machines.find(byId(vm));
  const from = rig.double.calls.length;

  expect(await machines.find(newNode('db'))).toMatchObject({
    providerID: `external-cloudstack://${vm.id}`,
    addresses: [
      { type: 'InternalIP', address: '10.1.0.4' },
      { type: 'InternalIP', address: '2001:db8::4' },
      { type: 'ExternalIP', address: '198.18.0.5' },
    ],
    otherAddresses: ['10.9.0.4'],
    zone: 'zone-1',
    region: 'eu-west',
    instanceType: 'MediumInstance',
  });
  expect(rig.double.calls.slice(from).filter(({ command }) => command !== 'listCapabilities')).toEqual([]);
});

test.each(['4.15.2.0', '4.20.1.0'])(
  'on %s a new VM is found by its name or first label, never by a part',
  async (version) => {
    const rig = await Rig.start({ version });
    const find = async (name: string) => (await rig.provider.machines.find(newNode(name)))?.name;
    await find('worker-1');
    rig.cloud.addVm('node-10');
    expect(await find('node-1')).toBeUndefined();

    for (const name of ['Node-1', 'db', 'db.example.com']) rig.cloud.addVm(name);
    expect([await find('node-1.example.com'), await find('db.example.com'), await find('db')]).toEqual([
      'Node-1',
      'db.example.com',
      'db',
    ]);
  },
);

test("VMs of one name are told apart by the Node's address, and otherwise refused", async () => {
  const rig = await Rig.start();
  const twin = rig.cloud.addVm('worker-1');
  const { machines } = rig.restart().provider;
  const addresses = [{ type: 'InternalIP', address: twin.nic[0]!.ipaddress! }];

  await expect(machines.find(newNode('worker-1'))).rejects.toMatchObject({ reason: 'AmbiguousMachine' });
  expect((await machines.find(newNode('worker-1', { addresses }))).providerID).toContain(twin.id);
});

test('a VM that was replaced under its name since the last listing is not mistaken for the old one', async () => {
  const rig = await Rig.start();
  await rig.provider.machines.find(newNode('worker-1'));
  rig.cloud.expunge(rig.cloud.vms.all()[0]!);
  const { id, nic } = rig.cloud.addVm('worker-1');

  const node = newNode('worker-1', { addresses: [{ type: 'InternalIP', address: nic[0]!.ipaddress! }] });

  expect((await rig.provider.machines.find(node)).providerID).toContain(id);
});

test('a live read says that a destroyed, expunged or unknown VM is gone, and an error never does', async () => {
  const rig = await Rig.start();
  const [destroyed, expunged] = rig.cloud.vms.all();
  const { machines } = rig.provider;
  expect(await machines.confirm(byId(destroyed!))).toBeDefined();
  destroyed!.state = 'Destroyed';
  rig.cloud.expunge(expunged!);

  for (const vm of [destroyed!, expunged!, { id: randomUUID() }])
    expect(await machines.confirm(byId(vm))).toBeUndefined();

  rig.double.intercept = () => 503;
  await expect(machines.confirm(byId(destroyed!))).rejects.toThrow('503');
  await expect(rig.restart().provider.machines.find(newNode('worker-1'))).rejects.toThrow('503');
});

test('a VM that falls between two pages is not taken for gone, and one that has gone is reported', async () => {
  const rig = await Rig.start({ maxPageSize: 2, config: { 'refresh-seconds': 0.1 } });
  const [first, third] = [rig.cloud.vms.all()[0]!, rig.cloud.addVm('worker-3')];
  const { machines } = rig.restart().provider;
  await machines.find(byId(third));
  const changed: string[] = [];
  machines.subscribe((terms) => changed.push(...terms), new AbortController().signal);

  rig.double.intercept = ({ parameters }) => (parameters.page === '2' ? rig.cloud.expunge(first) : undefined);

  await eventually(() => expect(changed).toEqual([first.id, 'worker-1']));
});
