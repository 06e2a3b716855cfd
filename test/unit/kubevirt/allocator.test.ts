import { expect, test } from 'vitest';
import { redact } from '../../../src/providers/kubevirt/allocator/redaction.ts';
import { unmetRequests } from '../../../src/providers/kubevirt/allocator/requests.ts';

const [OURS, THEIRS] = [`a${'1'.repeat(31)}`, `a${'2'.repeat(31)}`];

test.each([
  [
    `Failed to allocate IP for "vms/${OURS}": no available IPs`,
    'Failed to allocate IP for "shop/web": no available IPs.',
  ],
  [
    `address also in use by guests/${THEIRS},bank/payroll-db.`,
    'address also in use by another Service,another Service.',
  ],
  [`held by ${THEIRS}`, 'held by another Service.'],
  [
    'sharing key "a" does not match existing sharing key "bank \\"x\\""',
    'sharing key "a" does not match existing sharing key of another Service.',
  ],
  [
    'invalid metallb.io/loadBalancerIPs or metallb.io/address-pool',
    'invalid metallb.io/loadBalancerIPs or metallb.io/address-pool.',
  ],
  [
    'port TCP/53 is in use on 192.0.2.0/24 and 2001:db8::/64.',
    'port TCP/53 is in use on 192.0.2.0/24 and 2001:db8::/64.',
  ],
])('the tenant reads %j as %j', (text, expected) => {
  expect(redact(text, (name) => (name === OURS ? 'shop/web' : undefined))).toBe(expected);
});

test.each([
  [{}, {}, []],
  [{}, { loadBalancerIP: '192.0.2.1' }, []],
  [{}, { loadBalancerIP: '192.0.2.2' }, ['RequestedAddressUnavailable']],
  [{ 'metallb.io/loadBalancerIPs': '192.0.2.999' }, {}, ['RequestedAddressUnavailable']],
  [{ 'metallb.io/loadBalancerIPs': '192.0.2.1', 'metallb.universe.tf/loadBalancerIPs': '192.0.2.2' }, {}, []],
  [{ 'lbipam.cilium.io/ips': '192.0.2.1, 2001:DB8::1' }, {}, ['RequestedAddressUnavailable']],
  [{ 'kube-vip.io/loadbalancerIPs': '192.0.2.2' }, {}, ['RequestedAddressUnavailable']],
  [{ 'kube-vip.io/loadbalancerIPs': '0.0.0.0' }, {}, []],
  [{ 'metallb.universe.tf/address-pool': 'gold', 'metallb.io/ip-allocated-from-pool': 'gold' }, {}, []],
  [
    { 'metallb.io/address-pool': 'gold', 'metallb.io/ip-allocated-from-pool': 'main' },
    {},
    ['RequestedAddressUnavailable'],
  ],
  [{}, { ipFamilyPolicy: 'PreferDualStack', ipFamilies: ['IPv4', 'IPv6'] }, []],
  [{}, { ipFamilyPolicy: 'RequireDualStack', ipFamilies: ['IPv4', 'IPv6'] }, ['IPFamilyNotServed']],
])('a mirror at 192.0.2.1 with %j and %j has the unmet requests %j', (annotations, spec, reasons) => {
  const mirror = { metadata: { annotations }, spec, status: { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } } };
  expect(unmetRequests(mirror).map(({ reason }) => reason)).toEqual(reasons);
});
