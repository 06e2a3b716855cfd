import { expect, test } from 'vitest';
import { INFRA_GRANTS } from '../../lab/grants.ts';
import { taintsOf, UNINITIALIZED_TAINT } from '../../lab/objects.ts';
import { useLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';

const lab = await useLab();
const { tenant, infra } = lab;

const [MAIN, NEW_MAIN, STORAGE, NEW_STORAGE] = ['192.168.1.5', '192.168.7.5', '172.31.0.5', '172.20.0.5'];
const INSTANCE_TYPE = 'node.kubernetes.io/instance-type';
const internal = (address) => ({ type: 'InternalIP', address });
const ipsOf = async (name) => (await tenant.nodes.get(name)).status?.addresses?.map(({ address }) => address) ?? [];

const reports = (main, storage) => [
  { name: 'default', ipAddresses: main },
  { name: 'storage', ipAddresses: storage },
];
const twoNetworks = (main, storage) => ({
  spec: {
    networks: ['default', 'storage'].map((name) => ({ name, multus: { networkName: name } })),
    domain: { devices: { interfaces: ['default', 'storage'].map((name) => ({ name, bridge: {} })) } },
  },
  status: { interfaces: reports(main, storage) },
});

let reportCount = 0;

/** Changes a VMI's instance type and perhaps its report, and returns the Node's addresses once the product has seen both. */
async function afterReport(name, interfaces?) {
  const type = `type-${++reportCount}`;
  const annotations = { 'kubevirt.io/instancetype-name': type };
  await infra.vmis.patch(name, { metadata: { annotations }, status: { interfaces } });
  await eventually(async () => expect((await tenant.nodes.get(name)).metadata.labels?.[INSTANCE_TYPE]).toBe(type));
  return ipsOf(name);
}

async function patchAs(manager, name, patch, ...flags) {
  const command = `patch node/${name} --type=merge --field-manager=${manager} -p ${JSON.stringify(patch)}`;
  expect(await tenant.kubectl([...command.split(' '), ...flags])).toMatchObject({ code: 0 });
}

const setAddressesAs = (manager, name, ips) =>
  patchAs(manager, name, { status: { addresses: ips.map(internal) } }, '--subresource=status');

/** The Go provider writes no address when it agrees with the one that the kubelet registered. */
async function joinUnderGo(name, ips) {
  await tenant.join(name, { addresses: ips.map(internal) });
  await patchAs('kubevirt-cloud-controller-manager', name, {
    spec: { providerID: `kubevirt://${name}`, taints: null },
  });
}

const joinWithoutProvider = (name, ips) =>
  tenant.join(name, { uninitialized: false, providerID: `kubevirt://${name}`, addresses: ips.map(internal) });

test('a blank network keeps its address and its place, also across a restart, and a real change is followed', async () => {
  await infra.addMachine('w1', twoNetworks([MAIN], [STORAGE]));
  const product = await lab.deployKubevirt();
  await tenant.join('w1');
  await eventually(async () => expect(await ipsOf('w1')).toEqual([MAIN, STORAGE]));
  expect(await afterReport('w1', reports([MAIN], []))).toEqual([MAIN, STORAGE]);
  expect(await afterReport('w1', reports(['169.254.7.7', 'fe80::1'], [STORAGE]))).toEqual([MAIN, STORAGE]);

  await product.stop();
  await lab.deployKubevirt();
  expect(await afterReport('w1')).toEqual([MAIN, STORAGE]);
  expect(await afterReport('w1', reports([], [NEW_STORAGE]))).toEqual([MAIN, NEW_STORAGE]);
  expect(await afterReport('w1', reports([NEW_MAIN], []))).toEqual([NEW_MAIN, NEW_STORAGE]);
});

test("the guest's side of a masquerade NAT reaches neither a Node nor a slice, and a new VMI inherits no endpoint", async () => {
  await infra.addMachine('w1', { binding: 'masquerade', addresses: ['10.128.0.7'] });
  const config = { loadBalancer: { selectorless: true, enableEPSController: true } };
  const product = await lab.deployKubevirt({ config, infraUser: INFRA_GRANTS.full });
  await tenant.join('w1');
  await tenant.expose('web');
  const endpoints = async () =>
    (await infra.slices.list())
      .flatMap((slice) => slice.endpoints ?? [])
      .flatMap(({ addresses }) => addresses)
      .join();
  await eventually(async () => expect(await endpoints()).toBe('10.128.0.7'));
  for (const ipAddresses of [[], ['10.0.2.2', 'fd10:0:2::2']]) {
    expect(await afterReport('w1', [{ name: 'default', ipAddresses }])).toEqual(['10.128.0.7']);
    await consistently(async () => expect(await endpoints()).toBe('10.128.0.7'));
  }

  await infra.haltMachine('w1');
  await eventually(async () => expect(await endpoints()).toBe(''));
  await infra.startMachine('w1', { binding: 'masquerade', addresses: ['10.0.2.2'], launcherPod: false });
  await afterReport('w1');
  await consistently(async () => expect(await endpoints()).toBe(''));
  await product.stop();
  await lab.deployKubevirt({ config, infraUser: INFRA_GRANTS.full });
  expect(await afterReport('w1')).toEqual(['10.128.0.7']);
});

test("a restarted VM's Node drops the old VMI's addresses, and its first network stays first", async () => {
  await infra.addMachine('w1', twoNetworks([MAIN], [STORAGE]));
  await lab.deployKubevirt();
  await tenant.join('w1');
  await eventually(async () => expect(await ipsOf('w1')).toEqual([MAIN, STORAGE]));
  await infra.haltMachine('w1');
  await infra.startMachine('w1', twoNetworks([], [NEW_STORAGE]));
  await eventually(async () => expect(await ipsOf('w1')).toEqual([MAIN, NEW_STORAGE]));
  await infra.haltMachine('w1');
  await infra.startMachine('w1', twoNetworks([NEW_MAIN], []));
  await eventually(async () => expect(await ipsOf('w1')).toEqual([NEW_MAIN]));
});

test("the first address stays first when the list grows at a swap, until --node-ip or the operator's order says otherwise", async () => {
  const firsts = { blank: MAIN, storage: STORAGE, ipv6: '2001:db8::5' };
  for (const [name, first] of Object.entries(firsts)) {
    await infra.addMachine(name, twoNetworks(name === 'blank' ? [] : [MAIN, '2001:db8::5'], [STORAGE]));
    await joinUnderGo(name, [first]);
  }
  const product = await lab.deployKubevirt();
  await eventually(async () => expect(await ipsOf('blank')).toEqual([MAIN, STORAGE]));
  await eventually(async () => expect(await ipsOf('storage')).toEqual([STORAGE, MAIN, '2001:db8::5']));
  await eventually(async () => expect(await ipsOf('ipv6')).toEqual(['2001:db8::5', MAIN, STORAGE]));

  const annotations = { 'alpha.kubernetes.io/provided-node-ip': `${MAIN},2001:db8::5` };
  await tenant.nodes.patch('storage', { metadata: { annotations } });
  await eventually(async () => expect(await ipsOf('storage')).toEqual([MAIN, '2001:db8::5']));
  await product.stop();
  await lab.deployKubevirt({ config: { instancesV2: { addresses: { internal: ['storage', 'default'] } } } });
  await eventually(async () => expect(await ipsOf('ipv6')).toEqual([STORAGE, MAIN, '2001:db8::5']));
  await eventually(async () => expect(await ipsOf('blank')).toEqual([STORAGE, MAIN]));
});

test('a Node follows its VM, whoever registered or last wrote its address', async () => {
  const names = ['under-go', 'no-provider', 'kubelet-wrote'];
  for (const name of names) await infra.addMachine(name, { addresses: ['10.128.0.7'] });
  await joinUnderGo('under-go', ['10.128.0.7']);
  await joinWithoutProvider('no-provider', ['10.128.0.7']);
  await joinWithoutProvider('kubelet-wrote', []);
  await setAddressesAs('kubelet', 'kubelet-wrote', ['10.128.0.7']);
  await lab.deployKubevirt();
  for (const name of names) {
    await infra.haltMachine(name);
    await infra.startMachine(name, { addresses: ['10.128.9.7'] });
    await eventually(async () => expect(await ipsOf(name)).toEqual(['10.128.9.7']));
  }
});

test('a kubelet that manages its addresses is left alone while the VM has them, and is corrected once for each change', async () => {
  await infra.addMachine('w1', twoNetworks([MAIN], [STORAGE]));
  await joinWithoutProvider('w1', [STORAGE]);
  const product = await lab.deployKubevirt();
  expect(await afterReport('w1')).toEqual([STORAGE]);
  expect(await afterReport('w1', reports([MAIN], [NEW_STORAGE]))).toEqual([MAIN, NEW_STORAGE]);

  await setAddressesAs('kubelet', 'w1', ['10.9.9.9']);
  expect((await tenant.event('w1', 'KubeletKeepsAddresses')).message).toContain('10.9.9.9');
  await product.stop();
  await lab.deployKubevirt();
  expect(await afterReport('w1')).toEqual(['10.9.9.9']);
  expect(await afterReport('w1', reports([NEW_MAIN], [NEW_STORAGE]))).toEqual([NEW_MAIN, NEW_STORAGE]);
});

test.each([{ webhook: true }, { webhook: false }])(
  'with %o a Node that joins before its first network reports says so, and gets that address first',
  async (options) => {
    await infra.addMachine('silent', twoNetworks([], []));
    await infra.addMachine('partial', twoNetworks([], [STORAGE]));
    await lab.deployKubevirt(options);
    for (const name of ['silent', 'partial']) {
      await tenant.join(name);
      expect((await tenant.event(name, 'NoNodeAddress')).type).toBe('Warning');
      expect(await afterReport(name)).toEqual([]);
      expect(taintsOf(await tenant.nodes.get(name))).not.toContain(UNINITIALIZED_TAINT);
      expect(await afterReport(name, reports([MAIN], [STORAGE]))).toEqual([MAIN, STORAGE]);
    }

    await infra.addMachine('guessed', twoNetworks([], [STORAGE]));
    await tenant.join('guessed', { addresses: [internal(STORAGE)] });
    expect(await afterReport('guessed')).toEqual([STORAGE]);
    expect(await afterReport('guessed', reports([MAIN], [STORAGE]))).toEqual([MAIN, STORAGE]);
  },
);
