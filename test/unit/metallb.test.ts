import { expect, test } from 'vitest';
import { Ledger } from '../../lab/metallb/ledger.ts';
import { Pool } from '../../lab/metallb/pool.ts';
import { converge, isServed } from '../../lab/metallb/rules.ts';
import { newService } from '../../lab/objects.ts';

const POOLS = [
  { name: 'main', addresses: ['192.0.2.1-192.0.2.3', '2001:db8::1-2001:db8::9'] },
  { name: 'gold', addresses: ['198.51.100.0/24'], autoAssign: false, avoidBuggyIPs: true },
];
const POOL = 'metallb.io/address-pool';
const OLD_POOL = 'metallb.universe.tf/address-pool';
const IPS = 'metallb.io/loadBalancerIPs';
const OLD_IPS = 'metallb.universe.tf/loadBalancerIPs';
const SHARE = 'metallb.io/allow-shared-ip';

const dual = (ipFamilyPolicy) => ({ ipFamilyPolicy, ipFamilies: ['IPv4', 'IPv6'] });
const sharing = (port, more = {}) => ({ annotations: { [SHARE]: 'k' }, ports: [{ port }], ...more });
const local = (selector) => ({ externalTrafficPolicy: 'Local', selector });

/** Converges each version of a Service in turn, with the status that it was last given. It returns the last outcome. */
function play(steps) {
  const pools = POOLS.map((spec) => new Pool(spec));
  const ledger = new Ledger();
  const held = (name) => ledger.get(`ns/${name}`)?.addresses ?? [];
  return steps
    .map(([name, options]) => {
      const status = { loadBalancer: { ingress: held(name).map((ip) => ({ ip })) } };
      const warning = converge({ ...newService(name, { namespace: 'ns', ...options }), status }, pools, ledger);
      return { addresses: held(name), warning: warning && `${warning.reason}: ${warning.message}` };
    })
    .at(-1);
}

test.each([
  ['nothing', {}, ['192.0.2.1']],
  ['IPv6', { ipFamilies: ['IPv6'] }, ['2001:db8::1']],
  ['both families', dual('RequireDualStack'), ['192.0.2.1', '2001:db8::1']],
  ['a pool that is not assigned automatically', { annotations: { [POOL]: 'gold' } }, ['198.51.100.1']],
  ['a pool under the old prefix', { annotations: { [OLD_POOL]: 'gold' } }, ['198.51.100.1']],
  ['a pool under each prefix', { annotations: { [OLD_POOL]: 'gold', [POOL]: 'main' } }, ['192.0.2.1']],
  ['no pool under the new prefix', { annotations: { [OLD_POOL]: 'gold', [POOL]: '' } }, ['192.0.2.1']],
  ['an address', { loadBalancerIP: '198.51.100.7' }, ['198.51.100.7']],
  ['an address under each prefix', { annotations: { [OLD_IPS]: '192.0.2.2', [IPS]: '192.0.2.3' } }, ['192.0.2.3']],
  [
    'two addresses',
    { ...dual('RequireDualStack'), annotations: { [IPS]: '2001:DB8::5, 192.0.2.3' } },
    ['2001:db8::5', '192.0.2.3'],
  ],
  ['both families if it can', { ...dual('PreferDualStack'), annotations: { [POOL]: 'gold' } }, ['198.51.100.1']],
])('a new Service that asks for %s is served', (_, options, addresses) => {
  expect(play([['a', options]])).toEqual({ addresses, warning: undefined });
});

test.each([
  [{ annotations: { [POOL]: 'tin' } }, 'unknown pool "tin"'],
  [{ ipFamilies: ['IPv6'], annotations: { [POOL]: 'gold' } }, 'no available IPs in pool gold'],
  [{ ...dual('RequireDualStack'), annotations: { [POOL]: 'gold' } }, 'no available IPs in pool gold'],
  [{ loadBalancerIP: '203.0.113.1' }, '["203.0.113.1"] is not allowed in config'],
  [{ loadBalancerIP: '198.51.100.255' }, 'is not allowed in config'],
  [{ loadBalancerIP: '2001:db8::1' }, 'does not match the ipFamily of the service'],
  [{ loadBalancerIP: '192.0.2.1', annotations: { [POOL]: 'gold' } }, 'not compatible with requested address pool gold'],
  [{ loadBalancerIP: '192.0.2.1', annotations: { [OLD_IPS]: '192.0.2.1' } }, 'can not have both'],
  [{ annotations: { [IPS]: '192.0.2.1,192.0.2.2' } }, 'same address family'],
])('a new Service with %j is refused', (options, message) => {
  const { addresses, warning } = play([['a', options]]);
  expect(addresses).toEqual([]);
  expect(warning).toContain('AllocationFailed: Failed to allocate IP for "ns/a": ');
  expect(warning).toContain(message);
});

test.each([
  ['other ports', { ports: [{ port: 81 }] }, ['192.0.2.1'], undefined],
  ['a sharing key', sharing(80, local({ app: 'a' })), ['192.0.2.1'], undefined],
  ['a second family', dual('RequireDualStack'), ['192.0.2.1', '2001:db8::1'], undefined],
  ['a preference for a second family', dual('PreferDualStack'), ['192.0.2.1', '2001:db8::1'], undefined],
  ['another pool', { annotations: { [POOL]: 'gold' } }, ['198.51.100.1'], undefined],
  ['another address', { loadBalancerIP: '192.0.2.3' }, ['192.0.2.3'], undefined],
  ['another type', { type: 'NodePort' }, [], undefined],
  ['an unknown pool', { annotations: { [POOL]: 'tin' } }, [], 'AllocationFailed'],
  ['an address in no pool', { loadBalancerIP: '203.0.113.1' }, [], 'AllocationFailed'],
  ['a malformed address', { annotations: { [IPS]: '192.0.2.999' } }, ['192.0.2.1'], 'LoadBalancerFailed'],
  [
    'both kinds of request',
    { loadBalancerIP: '192.0.2.2', annotations: { [IPS]: '192.0.2.2' } },
    ['192.0.2.1'],
    'LoadBalancerFailed',
  ],
])('a Service that holds 192.0.2.1 is given %s', (_, edit, addresses, reason) => {
  const outcome = play([
    ['a', {}],
    ['a', edit],
  ]);
  expect([outcome.addresses, outcome.warning?.split(':')[0]]).toEqual([addresses, reason]);
});

test.each([
  ['one key', sharing(80), sharing(81), true],
  ['one key and two protocols', sharing(53), sharing(53, { ports: [{ port: 53, protocol: 'UDP' }] }), true],
  ['two prefixes', sharing(80), sharing(81, { annotations: { 'metallb.universe.tf/allow-shared-ip': 'k' } }), true],
  ['Local and one selector', sharing(80, local({ a: '1', b: '2' })), sharing(81, local({ b: '2', a: '1' })), true],
  ['Local and no selector, and Cluster', sharing(80, local(undefined)), sharing(81), true],
  ['no key', {}, { ports: [{ port: 81 }] }, false],
  ['two keys', sharing(80), sharing(81, { annotations: { [SHARE]: 'other' } }), false],
  ['one port', sharing(80), sharing(80), false],
  ['Local and two selectors', sharing(80, local({ a: '1' })), sharing(81, local({ a: '2' })), false],
  ['Local and Cluster', sharing(80, local({ a: '1' })), sharing(81), false],
])('two Services with %s', (_, first, second, share) => {
  const after = (options) =>
    play([
      ['a', first],
      ['b', options],
    ]);
  expect(after(second).addresses).toEqual([share ? '192.0.2.1' : '192.0.2.2']);
  const { addresses, warning = '' } = after({ ...second, loadBalancerIP: '192.0.2.1' });
  expect(addresses).toEqual(share ? ['192.0.2.1'] : []);
  expect(warning).toMatch(share ? /^$/ : /also in use by ns\/a$|port TCP\/80 is already in use on "192.0.2.1"$/);
});

test('the first of two Local Services to change its selector loses their address, and the second keeps it', () => {
  const steps = [
    ['a', sharing(80, local({ role: 'worker' }))],
    ['b', sharing(81, local({ role: 'worker' }))],
    ['a', sharing(80, local({ selects: 'nothing' }))],
  ];
  expect(play(steps).addresses).toEqual(['192.0.2.2']);
  expect(play([...steps, ['b', sharing(81, local({ selects: 'nothing' }))]]).addresses).toEqual(['192.0.2.1']);
});

test('a freed address is given again only when no other is left, and a full pool refuses', () => {
  const steps = [['a'], ['b'], ['a', { type: 'ClusterIP' }], ['c'], ['d'], ['e']];
  expect([4, 5, 6].map((count) => play(steps.slice(0, count)))).toEqual([
    { addresses: ['192.0.2.3'] },
    { addresses: ['192.0.2.1'] },
    { addresses: [], warning: 'AllocationFailed: Failed to allocate IP for "ns/e": no available IPs' },
  ]);
});

test.each([
  [undefined, undefined, true],
  ['metal', undefined, false],
  [undefined, 'metal', false],
  ['other', 'metal', false],
  ['metal', 'metal', true],
])('a Service of class %s under --lb-class=%s is served: %s', (loadBalancerClass, flag, served) => {
  expect(isServed(newService('a', { loadBalancerClass }), flag)).toBe(served);
});
