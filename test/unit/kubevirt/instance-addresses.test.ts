import { describe, expect, test } from 'vitest';
import { parseConfig } from '../../../src/providers/kubevirt/config/config.ts';
import { scopeOf } from '../../../src/providers/kubevirt/config/scope.ts';
import { vmiRecordOf } from '../../../src/providers/kubevirt/infra/vmi.ts';
import { addressesForNode } from '../../../src/providers/kubevirt/machines/node-addresses.ts';

const scopeWith = (config = {}) => scopeOf(parseConfig(JSON.stringify(config), console), 'infra', { name: 'c' });

/** A running VMI with one network, `default`, that reports `ips`. */
function vmiWith(ips, { device = { bridge: {} }, network = { pod: {} }, status = {} } = {}) {
  return {
    metadata: { name: 'w1' },
    spec: {
      networks: [{ name: 'default', ...network }],
      domain: { devices: { interfaces: [{ name: 'default', ...device }] } },
    },
    status: { phase: 'Running', interfaces: [{ name: 'default', ipAddresses: ips }], ...status },
  };
}

const MASQUERADE = { device: { masquerade: {} } };
const OWN_NAT = {
  ...MASQUERADE,
  network: { pod: { vmNetworkCIDR: '10.11.12.0/24', vmIPv6NetworkCIDR: 'fd11::/120' } },
};
const MULTUS = { network: { multus: {} } };
const plugin = (name) => ({ device: { binding: { name } } });
const launcher = (tag) => ({ status: { launcherContainerImageVersion: `example.test:5000/virt-launcher${tag}` } });
const [V4, V6] = ['10.128.0.5', '2001:db8::5'];

describe('what may enter an EndpointSlice', () => {
  test.each([
    ['bridge', {}, [V4, V6, 'fe80::1'], [V4], [V6]],
    ['bridge with a list that only a guest makes', {}, [V4, '10.128.0.6'], [], [V4, '10.128.0.6']],
    ['bridge before 1.2', launcher(':v1.1.1'), [V4], [], [V4]],
    ['bridge before 1.0', launcher(':0.59.2-150500.1@sha256:ab'), [V4], [], [V4]],
    ['bridge in 1.10', launcher(':v1.10.0'), [V4], [V4], undefined],
    ['bridge of unknown version', launcher('@sha256:ab'), [V4], [V4], undefined],
    ['masquerade', MASQUERADE, [V4, V6], [V4, V6], undefined],
    ['masquerade before 1.2', { ...MASQUERADE, ...launcher(':v1.1.1') }, [V4], [V4], undefined],
    ['masquerade on an IPv4 infra', MASQUERADE, [V4, 'fd10:0:2::2'], [V4], undefined],
    ["masquerade with the guest's list", MASQUERADE, ['10.0.2.2', V4, V6], [], [V6]],
    ['masquerade with its own ranges', OWN_NAT, ['10.11.12.2', 'fd11::2'], [], undefined],
    ['masquerade that avoids the default range', OWN_NAT, ['10.0.2.2'], ['10.0.2.2'], undefined],
    ['passt', plugin('passt'), [V4, V6], [V4, V6], undefined],
    ['another plugin', plugin('l2bridge'), [V4], [], [V4]],
    ['Multus', MULTUS, [V4], [], [V4]],
    ['Multus as the default network', { network: { multus: { default: true } } }, [V4], [], [V4]],
  ])('%s', (_, options, ips, endpoints, untrustedAddresses) => {
    expect(vmiRecordOf(vmiWith(ips, options), scopeWith())).toMatchObject({
      endpoints,
      untrustedAddresses,
      untrusted: endpoints.length === 0 && untrustedAddresses !== undefined,
    });
  });

  test("endpointCIDRs admits a guest's address, but never one behind masquerade", () => {
    const scope = scopeWith({ loadBalancer: { endpointCIDRs: ['10.0.0.0/8', '2001:db8::/32'] } });
    expect(vmiRecordOf(vmiWith([V4, V6]), scope).endpoints).toEqual([V4, V6]);
    expect(vmiRecordOf(vmiWith(['192.0.2.1', V6], MULTUS), scope).endpoints).toEqual([V6]);
    expect(vmiRecordOf(vmiWith(['10.0.2.2'], MASQUERADE), scope).endpoints).toEqual([]);
  });

  test('an old launcher is still distrusted while a migration clears its version', () => {
    const before = vmiRecordOf(vmiWith([V4], launcher(':v1.1.1')), scopeWith());
    expect(vmiRecordOf(vmiWith([V4]), scopeWith(), before).endpoints).toEqual([]);
  });

  test('only a binding plugin that is not passt, on the Pod network, needs a selector', () => {
    const cases = [plugin('l2bridge'), plugin('passt'), { ...plugin('l2bridge'), ...MULTUS }, MASQUERADE, {}];
    const needs = cases.map((options) => vmiRecordOf(vmiWith([V4], options), scopeWith()).needsSelector);
    expect(needs).toEqual([true, false, false, false, false]);
  });
});

test.each([
  ['a blank report', {}, [], [V4, V6]],
  ['link-local addresses', {}, ['169.254.3.4', 'fe80::1'], [V4, V6]],
  ["the guest's side of the NAT", MASQUERADE, ['10.0.2.2', 'fd10:0:2::2'], [V4, V6]],
  ['IPv6 alone', {}, [V6], [V4, V6]],
  ['IPv4 alone', {}, [V4], [V4]],
  ['another address', {}, ['2001:db8::9'], ['2001:db8::9']],
  ['a failure', { status: { phase: 'Failed' } }, [], []],
  ['a blank report from a new Pod', { ...MASQUERADE, status: { nodeName: 'host-b' } }, [], []],
  ['an unplugging', { device: { state: 'absent' } }, [], []],
])('after %s a dual-stack VMI has the right addresses', (_, options, ips, expected) => {
  const before = vmiRecordOf(vmiWith([V4, V6], { device: options.device }), scopeWith());
  const { addresses } = vmiRecordOf(vmiWith(ips, options), scopeWith(), before);
  expect(addresses.filter(({ network }) => network).map(({ ip }) => ip)).toEqual(expected);
});

const EUI_64 = '2001:db8::5054:ff:fe12:3456';
const SRIOV = { name: 'sriov1', multus: { networkName: 'fast' } };
const interfaces = [
  { name: 'sriov1', ipAddresses: ['203.0.113.9'] },
  { interfaceName: 'cni0', ipAddresses: ['10.244.0.1'] },
  {
    name: 'pod',
    ipAddress: '10.0.0.9',
    ipAddresses: ['fe80::1', EUI_64, '2001:DB8:0::9', '10.0.0.100', '10.0.0.9', '169.254.0.1', 'junk'],
  },
];
const vmi = { metadata: { name: 'w1' }, spec: { networks: [SRIOV, { name: 'pod', pod: {} }] }, status: { interfaces } };

function published(one, addresses = {}) {
  const scope = scopeWith({ instancesV2: { addresses } });
  const offered = addressesForNode({ metadata: {} }, vmiRecordOf(one, scope), scope.config.instancesV2.addresses);
  return offered.addresses.map(({ type, address }) => `${type[0]} ${address}`);
}

test.each([
  [{}, ['I 10.0.0.9', 'I 10.0.0.100', 'I 2001:db8::9', `I ${EUI_64}`, 'I 203.0.113.9']],
  [{ onePerFamily: true }, ['I 10.0.0.9', 'I 2001:db8::9']],
  [{ onePerFamily: true, external: ['sriov1'] }, ['I 10.0.0.9', 'I 2001:db8::9', 'E 203.0.113.9']],
  [{ internal: ['sriov1', '10.0.0.0/28'], external: ['10.244.0.0/16'] }, ['I 203.0.113.9', 'I 10.0.0.9']],
])('with %j a Node gets %j', (settings, addresses) => {
  expect(published(vmi, settings)).toEqual(addresses);
});

test("the order does not depend on the guest's", () => {
  const reversed = interfaces.toReversed().map((one) => ({ ...one, ipAddresses: one.ipAddresses.toReversed() }));
  expect(published({ ...vmi, status: { interfaces: reversed } })).toEqual(published(vmi));
});

describe('a VM with two networks', () => {
  const [A, A2, B, B2] = ['192.168.1.5', '192.168.7.5', '172.31.0.5', '172.20.0.5'];
  const MINUTE = 60_000;
  const recordOf = (first, second, previous, isNew) => {
    const spec = { networks: ['default', 'second'].map((name) => ({ name, multus: {} })) };
    const reports = [first, second].map((ipAddresses, at) => ({ name: spec.networks[at].name, ipAddresses }));
    return vmiRecordOf(
      { ...vmi, spec, status: { phase: 'Running', interfaces: reports } },
      scopeWith(),
      previous,
      isNew,
    );
  };
  const offeredTo = (listed, record, { afterMs = 0, ...settings } = {}) => {
    const addresses = listed.map((address) => ({ type: 'InternalIP', address }));
    const node = { metadata: { creationTimestamp: new Date().toISOString() }, status: { addresses } };
    const { config } = scopeWith({ instancesV2: { addresses: settings } });
    const offered = addressesForNode(node, record, config.instancesV2.addresses, Date.now() + afterMs);
    return offered.addresses.map(({ address }) => address);
  };

  test.each([
    ['the first is blank', [A, B], [], [B], [A, B]],
    ['the second is blank', [A, B], [A], [], [A, B]],
    ['the first is blank at a swap', [A, V6], [], [B], [A, V6, B]],
    ['the first is blank and the second changed', [A, B], [], [B2], [A, B2]],
    ['the first changed and the second is blank', [A, B], [A2], [], [A2, B]],
    ['the first changed and the second never reports', [A, V6], [A2, '2001:db9::1'], [], [A2, '2001:db9::1']],
    ['the second changed and the first never reports', [B], [], ['172.31.0.6'], ['172.31.0.6']],
    ['an extra address was given up', [A, '192.168.1.200'], [A], [], [A]],
    ["the first address's family is blank", [A, V6, B], [V6], [B], [A, V6, B]],
    ['they share a subnet and the first is blank', [A, '192.168.1.6'], [], ['192.168.1.6'], [A, '192.168.1.6']],
  ])('is recalled from its Node when %s', (_, listed, first, second, expected) => {
    expect(offeredTo(listed, recordOf(first, second))).toEqual(expected);
  });

  test('keeps its blank first network with onePerFamily, and not a network that is no longer published', () => {
    expect(offeredTo([A], recordOf([], [B]), { onePerFamily: true })).toEqual([A]);
    expect(offeredTo([A, B], recordOf([], [B]), { internal: ['second'] })).toEqual([B]);
  });

  test('keeps an address from behind masquerade only to hold the place of its own network', () => {
    const offered = (listed, first, second) => {
      const { spec, status, ...rest } = vmiWith(first, MASQUERADE);
      const networks = [...spec.networks, { name: 'second', multus: {} }];
      const reports = [...status.interfaces, { name: 'second', ipAddresses: second }];
      const both = { ...rest, spec: { ...spec, networks }, status: { interfaces: reports } };
      return offeredTo(listed, vmiRecordOf(both, scopeWith()));
    };
    expect(offered(['10.0.2.2'], ['10.0.2.2'], [B])).toEqual(['10.0.2.2', B]);
    expect(offered([V4, 'fd10:0:2::2'], [V4, 'fd10:0:2::2'], [])).toEqual([V4]);
  });

  test('does not get back an address that we saw it give up', () => {
    expect(offeredTo([B], recordOf([], [B2], recordOf([], [B])))).toEqual([B2]);
  });

  test("that has restarted keeps only its Node's first network, and only for a while", () => {
    expect(offeredTo([A, B], recordOf([A2], [], undefined, true))).toEqual([A2]);
    const booting = recordOf([], [B2], undefined, true);
    expect(offeredTo([A, B], booting)).toEqual([A, B2]);
    expect(offeredTo([A, B], booting, { afterMs: 11 * MINUTE })).toEqual([B2]);
  });

  test('gives a new Node no address until its first network reports, but not for ever', () => {
    expect(offeredTo([], recordOf([], [B]))).toEqual([]);
    expect(offeredTo([], recordOf([], [B]), { afterMs: 11 * MINUTE })).toEqual([B]);
  });
});
