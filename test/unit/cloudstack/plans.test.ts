import fc from 'fast-check';
import { expect, test } from 'vitest';
import { reviewService } from '../../../src/plans/service-review.ts';
import { isWithin } from '../../../src/lib/ip.ts';
import { isAclRefusal } from '../../../src/providers/cloudstack/firewall/acl.ts';
import { CloudStackError } from '../../../src/providers/cloudstack/client/errors.ts';
import { featuresOf } from '../../../src/providers/cloudstack/client/features.ts';
import { intentOf, review } from '../../../src/providers/cloudstack/load-balancers/desired.ts';
import { loadBalancerOf, stampOf, tagsOf } from '../../../src/providers/cloudstack/state/ownership.ts';
import { answersClaim, planParting } from '../../../src/providers/cloudstack/addresses/plan.ts';
import { planFirewall } from '../../../src/providers/cloudstack/firewall/plan.ts';
import { planRules } from '../../../src/providers/cloudstack/rules/plan.ts';
import { EVERYONE, intersection, rangesOf } from '../../../src/providers/cloudstack/client/ranges.ts';
import { ANNOTATION, serviceOf } from './rig.ts';

const NAME = `a${'0'.repeat(31)}`;
const owner = { name: NAME, cluster: 'prod', tenant: 't', service: 'shop/web' };
const sibling = { ...owner, name: `a${'1'.repeat(31)}` };
const [A, B] = ['192.0.2.0/24', '198.51.100.0/24'];
const annotated = (key: string, value: string) => ({ annotations: { [ANNOTATION + key]: value } });

test.each([
  [{}, []],
  [{ ports: [{ port: 9, protocol: 'SCTP' }] }, ['PortNotServed']],
  [{ ports: [{ port: 80, nodePort: undefined }] }, []],
  [{ ports: [{ port: 80, nodePort: undefined }], allocateLoadBalancerNodePorts: false }, ['NoNodePorts']],
  [{ ipFamilies: ['IPv6'] }, ['IPFamilyNotServed']],
  [{ ipFamilies: ['IPv6', 'IPv4'], ipFamilyPolicy: 'PreferDualStack' }, []],
  [{ loadBalancerIP: '2001:db8::1' }, ['RequestedAddressUnavailable']],
  [{ loadBalancerSourceRanges: ['2001:db8::/32'] }, ['NoSourceAllowed']],
  [{ loadBalancerSourceRanges: [A], ...annotated('source-cidrs', B) }, ['NoSourceAllowed']],
  [annotated('source-cidrs', ''), []],
  [annotated('source-cidrs', 'office'), ['InvalidSourceRange']],
  [annotated('proxy-protocol', 'True'), ['AnnotationIgnored']],
  [annotated('hostname', 'not a name'), ['AnnotationIgnored']],
  [annotated('stickiness-method-name', 'LbCookie'), ['AnnotationIgnored']],
])('a Service with %j is told %j', (options, reasons) => {
  expect(reviewService(serviceOf('web', options), { review }).map(({ reason }) => reason)).toEqual(reasons);
});

test.each([
  [401, 'The given command does not exist or it is not available for user', true],
  [401, 'unable to verify user credentials and/or request signature', false],
  [531, 'Permission denied', true],
  [530, 'Internal error', false],
])('error %i, "%s", from an ACL command is passed over: %s', (code, text, passed) => {
  expect(isAclRefusal(new CloudStackError('listNetworkACLs', code, text))).toBe(passed);
});

test('the legacy annotation for source ranges counts', () => {
  const annotations = { 'service.beta.kubernetes.io/load-balancer-source-ranges': `${B}, ${A}` };
  expect(intentOf(serviceOf('web', { annotations })).allowed).toEqual([A, B]);
});

test('an intersection of ranges admits exactly those whom both admit', () => {
  const cidr = fc.tuple(fc.nat(255), fc.integer({ min: 24, max: 30 })).map(([host, bits]) => `10.0.0.${host}/${bits}`);
  const ranges = fc.array(cidr, { maxLength: 4 }).map(rangesOf);
  const ip = fc.nat(255).map((host) => `10.0.0.${host}`);
  fc.assert(
    fc.property(ranges, ranges, ip, (a, b, client) => {
      expect(isWithin(client, intersection(a, b))).toBe(isWithin(client, a) && isWithin(client, b));
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test.each([
  [`${NAME}-tcp-80`, NAME],
  [`${NAME}-tcp-proxy-80`, NAME],
  [`${NAME}-80`, NAME],
  [`${NAME}-tcp-80-old`, undefined],
  [`copy-${NAME}-tcp-80`, undefined],
  [NAME, undefined],
])('the rule %s belongs to %s', (name, loadBalancer) => {
  expect(loadBalancerOf({ name })).toBe(loadBalancer);
});

const rule = {
  name: `${NAME}-tcp-80`,
  description: stampOf(owner),
  algorithm: 'roundrobin',
  protocol: 'tcp',
  publicport: 80,
  privateport: 30_080,
  cidrlist: EVERYONE,
};

test.each([
  { rule: {}, service: {}, plan: 'keep' },
  { rule: { description: undefined }, service: {}, plan: 'update' },
  { rule: { name: `${NAME}-80` }, service: {}, plan: 'update' },
  { rule: { state: 'Deleting' }, service: {}, plan: 'replace' },
  { rule: { publicport: 81 }, service: {}, plan: 'delete create' },
  { rule: { protocol: 'udp' }, service: {}, version: '4.22', plan: 'replace' },
  { rule: {}, service: annotated('proxy-protocol', 'true'), plan: 'replace' },
  { rule: {}, service: annotated('proxy-protocol', 'true'), version: '4.22', plan: 'update' },
  { rule: {}, service: annotated('source-cidrs', '0.0.0.0/0'), plan: 'keep' },
  { rule: {}, service: annotated('source-cidrs', A), plan: 'replace' },
  { rule: {}, service: annotated('source-cidrs', A), version: '4.17', plan: 'keep' },
  { rule: {}, service: { loadBalancerSourceRanges: [A] }, plan: 'keep' },
  { rule: {}, service: { loadBalancerSourceRanges: [A] }, guard: 'NetworkACL', plan: 'replace' },
  { rule: {}, service: { loadBalancerSourceRanges: [A] }, guard: 'NetworkACL', version: '4.17', plan: 'delete' },
])('a rule with $rule, for a Service with $service, on $version with $guard: $plan', (row) => {
  const network = { service: [{ name: row.guard ?? 'Firewall' }] };
  const goal = {
    owner,
    intent: intentOf(serviceOf('web', row.service)),
    network,
    features: featuresOf(row.version ?? '4.20'),
  };
  const { obsolete, steps } = planRules(goal, { rules: [{ ...rule, ...row.rule }], firewall: [] });
  expect([...obsolete.map(() => 'delete'), ...steps.map(({ action }) => action)].join(' ')).toBe(row.plan);
});

const ours = (cidrlist: string[], more = {}) => ({
  protocol: 'tcp',
  startport: 80,
  endport: 80,
  cidrlist,
  tags: tagsOf(owner),
  ...more,
});

test.each([
  { has: 'nothing', firewall: [], allowed: [A, B], open: [A, B], close: 0 },
  { has: 'both in one rule', firewall: [ours([A, B])], allowed: [A, B], open: [], close: 0 },
  { has: 'one too many in one rule', firewall: [ours([A, B])], allowed: [A], open: [], close: 1 },
  { has: 'everyone', firewall: [ours(['0.0.0.0/0'])], allowed: [A], open: [A], close: 1 },
  { has: 'another port', firewall: [ours([A], { startport: 81, endport: 81 })], allowed: [A], open: [A], close: 1 },
  { has: 'another protocol', firewall: [ours([A], { protocol: 'udp' })], allowed: [A], open: [A], close: 1 },
  {
    has: "a stranger's wide rule",
    firewall: [ours([A], { endport: 90, tags: {} })],
    allowed: [A, B],
    open: [B],
    close: 0,
  },
  { has: "a sibling's rule", firewall: [ours([B], { tags: tagsOf(sibling) })], allowed: [A], open: [A], close: 0 },
])('a firewall that has $has opens $open and closes $close', ({ firewall, allowed, open, close }) => {
  const plan = planFirewall(owner, firewall, [{ protocol: 'tcp-proxy', port: 80 }], allowed);
  expect([plan.open.map(({ cidr }) => cidr), plan.close.length]).toEqual([open, close]);
});

test.each([
  [{}, {}, 'release'],
  [{ tags: { ...tagsOf(owner), team: 'shop' } }, {}, 'release'],
  [{ issourcenat: true }, {}, 'leave'],
  [{}, { strangers: true }, 'leave'],
  [{}, { siblings: [sibling] }, 'hand over'],
  [{ tags: { ...tagsOf(owner), ...tagsOf(sibling) } }, {}, 'hand over'],
])('of an address with %j and the neighbours %j: %s', (address, neighbours, action) => {
  const site = { address: { tags: tagsOf(owner), ...address }, firewall: [] };
  expect(planParting(owner, site, { siblings: [], strangers: false, ...neighbours }).action).toBe(action);
});

test.each([
  [{}, true],
  [{ allocated: '2026-03-01T13:00:05+0100' }, true],
  [{ associatednetworkid: undefined, state: 'Allocating' }, true],
  [{ allocated: '2026-03-01T12:30:00+0000' }, false],
  [{ allocated: undefined }, false],
  [{ associatednetworkid: 'other' }, false],
  [{ tags: tagsOf(sibling) }, false],
])('an address with %j answers our claim: %s', (fields, answers) => {
  const address = { allocated: '2026-03-01T12:00:01+0000', associatednetworkid: 'net', tags: {}, ...fields };
  const claim = { ip: '198.18.0.9', at: '2026-03-01T12:00:00.000Z', with: 'net' };
  expect(answersClaim({ address, rules: [], firewall: [] }, claim, { siblings: [], strangers: false })).toBe(answers);
});
