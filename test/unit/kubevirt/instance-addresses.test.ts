import { expect, test } from 'vitest';
import {
  endpointAddresses,
  nodeAddresses,
  reportedAddresses,
} from '../../../src/providers/kubevirt/infra/addresses.ts';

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
const vmi = { metadata: {}, spec: { networks: [SRIOV, { name: 'pod', pod: {} }] }, status: { interfaces } };

const published = (one, settings = {}) =>
  nodeAddresses(reportedAddresses(one), { internal: [], external: [], onePerFamily: false, ...settings }).map(
    ({ type, address }) => `${type[0]} ${address}`,
  );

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

test("a slice gets the Pod network's addresses, and another network's only within trusted CIDRs", () => {
  const multusOnly = { ...vmi, spec: { networks: [SRIOV] } };
  const endpoints = (one, cidrs) => endpointAddresses(one, reportedAddresses(one), cidrs);
  expect(endpoints(vmi, ['0.0.0.0/0'])).toEqual(['10.0.0.9', '2001:db8::9']);
  const asDefault = { ...vmi, spec: { networks: [{ name: 'sriov1', multus: { default: true } }] } };
  expect(endpoints(asDefault, [])).toEqual([]);
  expect(endpoints(multusOnly, ['10.0.0.0/8'])).toEqual([]);
  expect(endpoints(multusOnly, ['203.0.113.0/24'])).toEqual(['203.0.113.9']);
});
