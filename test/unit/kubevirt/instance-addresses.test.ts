import { describe, expect, test } from 'vitest';
import { parseConfig } from '../../../src/providers/kubevirt/config/config.ts';
import { scopeOf } from '../../../src/providers/kubevirt/config/scope.ts';
import { vmiRecordOf } from '../../../src/providers/kubevirt/infra/vmi.ts';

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
