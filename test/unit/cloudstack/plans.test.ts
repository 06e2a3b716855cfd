import fc from 'fast-check';
import { expect, test } from 'vitest';
import { reviewService } from '../../../src/plans/service-review.ts';
import { isWithin } from '../../../src/lib/ip.ts';
import * as addressPlans from '../../../src/providers/cloudstack/addresses/plan.ts';
import { capabilitiesOf } from '../../../src/providers/cloudstack/client/capabilities.ts';
import { CloudStackError, isAclRefusal } from '../../../src/providers/cloudstack/client/errors.ts';
import { EVERYONE, intersection, ipv4Ranges } from '../../../src/providers/cloudstack/client/ranges.ts';
import * as desiredPlans from '../../../src/providers/cloudstack/desired/desired.ts';
import * as firewallPlans from '../../../src/providers/cloudstack/firewall/plan.ts';
import * as adoptionPlans from '../../../src/providers/cloudstack/load-balancers/adoption.ts';
import * as memberPlans from '../../../src/providers/cloudstack/rules/members.ts';
import * as rulePlans from '../../../src/providers/cloudstack/rules/plan.ts';
import * as addressStates from '../../../src/providers/cloudstack/state/address-state.ts';
import { loadBalancerOfRule, ownerTags, ruleDescription } from '../../../src/providers/cloudstack/state/ownership.ts';
import { withFrozenInput } from './frozen.ts';
import { ANNOTATION, serviceOf } from './rig.ts';

const desiredLoadBalancer = withFrozenInput(desiredPlans.desiredLoadBalancer);
const review = withFrozenInput(desiredPlans.review);
const planAddress = withFrozenInput(addressPlans.planAddress);
const planRelease = withFrozenInput(addressPlans.planRelease);
const matchesJournal = withFrozenInput(addressPlans.matchesJournal);
const planRules = withFrozenInput(rulePlans.planRules);
const planFirewall = withFrozenInput(firewallPlans.planFirewall);
const planMembers = withFrozenInput(memberPlans.planMembers);
const inheritedFirewall = withFrozenInput(adoptionPlans.inheritedFirewall);
const withOwnedFirewall = withFrozenInput(addressStates.withOwnedFirewall);

const NAME = `a${'0'.repeat(31)}`;
const owner = { name: NAME, cluster: 'prod', tenant: 't', service: 'shop/web' };
const sibling = { ...owner, name: `a${'1'.repeat(31)}` };
const [A, B] = ['192.0.2.0/24', '198.51.100.0/24'];
const LEGACY_RANGES = 'service.beta.kubernetes.io/load-balancer-source-ranges';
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
  [{ annotations: { [LEGACY_RANGES]: 'office' } }, ['InvalidSourceRange']],
  [{ loadBalancerSourceRanges: [A], ...annotated('source-cidrs', 'office') }, ['InvalidSourceRange']],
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
  const annotations = { [LEGACY_RANGES]: `${B}, ${A}` };
  expect(desiredLoadBalancer(serviceOf('web', { annotations })).allowed).toEqual([A, B]);
});

test('an intersection of ranges admits exactly those whom both admit', () => {
  const cidr = fc.tuple(fc.nat(255), fc.integer({ min: 24, max: 30 })).map(([host, bits]) => `10.0.0.${host}/${bits}`);
  const ranges = fc.array(cidr, { maxLength: 4 }).map(ipv4Ranges);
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
  expect(loadBalancerOfRule({ name })).toBe(loadBalancer);
});

const rule = {
  name: `${NAME}-tcp-80`,
  description: ruleDescription(owner),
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
  const input = {
    owner,
    desired: desiredLoadBalancer(serviceOf('web', row.service)),
    network,
    capabilities: capabilitiesOf(row.version ?? '4.20'),
  };
  const { obsolete, steps } = planRules(input, { rules: [{ ...rule, ...row.rule }], firewall: [] });
  expect([...obsolete.map(() => 'delete'), ...steps.map(({ action }) => action)].join(' ')).toBe(row.plan);
});

const ours = (cidrlist: string[], more = {}) => ({
  protocol: 'tcp',
  startport: 80,
  endport: 80,
  cidrlist,
  tags: ownerTags(owner),
  ...more,
});

test.each([
  { has: 'nothing', firewall: [], allowed: [A, B], open: [A, B], close: 0 },
  { has: 'both in one rule', firewall: [ours([A, B])], allowed: [A, B], open: [], close: 0 },
  { has: 'one too many in one rule', firewall: [ours([A, B])], allowed: [A], open: [], close: 1, reopen: [A] },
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
  { has: "a sibling's rule", firewall: [ours([B], { tags: ownerTags(sibling) })], allowed: [A], open: [A], close: 0 },
])('a firewall that has $has opens $open and closes $close', ({ firewall, allowed, open, close, reopen = [] }) => {
  const input = { owner, desired: { allowed }, network: { service: [{ name: 'Firewall' }] } };
  const plan = planFirewall(input, firewall, [{ protocol: 'tcp-proxy', port: 80 }]);
  expect(plan.reopen.map(({ cidr }) => cidr)).toEqual(reopen);
  expect([plan.open.map(({ cidr }) => cidr), plan.close.length]).toEqual([open, close]);
});

test.each([
  [{}, {}, 'release'],
  [{ tags: { ...ownerTags(owner), team: 'shop' } }, {}, 'release'],
  [{ issourcenat: true }, {}, 'leave'],
  [{}, { foreign: true }, 'leave'],
  [{}, { sameTenant: [sibling] }, 'hand over'],
  [{ tags: { ...ownerTags(owner), ...ownerTags(sibling) } }, {}, 'hand over'],
])('of an address with %j and the other users %j: %s', (address, others, action) => {
  const state = { address: { tags: ownerTags(owner), ...address }, firewall: [] };
  expect(planRelease(owner, state, { sameTenant: [], foreign: false, ...others }).action).toBe(action);
});

test.each([
  [{}, true],
  [{ allocated: '2026-03-01T13:00:05+0100' }, true],
  [{ associatednetworkid: undefined, state: 'Allocating' }, true],
  [{ allocated: '2026-03-01T12:30:00+0000' }, false],
  [{ allocated: undefined }, false],
  [{ associatednetworkid: 'other' }, false],
  [{ tags: ownerTags(sibling) }, false],
])('an address with %j matches the journal: %s', (fields, answers) => {
  const address = { allocated: '2026-03-01T12:00:01+0000', associatednetworkid: 'net', tags: {}, ...fields };
  const claim = { ip: '198.18.0.9', at: '2026-03-01T12:00:00.000Z', with: 'net' };
  expect(matchesJournal({ address, rules: [], firewall: [] }, claim, { sameTenant: [], foreign: false })).toBe(answers);
});

const [OLD, NEW] = ['198.18.0.8', '198.18.0.9'];
const serving = (ipaddress: string) => ({ address: { ipaddress, tags: {} }, rules: [rule], firewall: [] });
const idle = (ipaddress: string, tags = {}) => ({ address: { ipaddress, tags }, rules: [], firewall: [] });
const TYPO = annotated('source-cidrs', 'office');

test.each([
  { has: 'no address', states: [], plan: 'create' },
  { has: 'no address and a typo', states: [], service: TYPO, plan: 'refuse' },
  { has: "someone else's idle address", states: [idle(OLD)], plan: 'create' },
  { has: 'its own idle address', states: [idle(OLD, ownerTags(owner))], plan: `stay ${OLD}` },
  { has: 'a borrowed idle address', states: [idle(OLD)], borrowed: OLD, plan: `stay ${OLD}` },
  { has: 'two addresses', states: [serving(OLD), serving(NEW)], published: NEW, plan: `stay ${NEW}` },
  { has: 'a new request', states: [serving(OLD)], service: { loadBalancerIP: NEW }, plan: `move ${OLD}` },
  { has: 'half a move', states: [serving(NEW), serving(OLD)], service: { loadBalancerIP: NEW }, plan: `move ${OLD}` },
  {
    has: 'a new request and a typo',
    states: [serving(OLD)],
    service: { loadBalancerIP: NEW, ...TYPO },
    plan: `stay ${OLD}`,
  },
  { has: 'a malformed request', states: [serving(OLD)], service: { loadBalancerIP: 'new' }, plan: `stay ${OLD}` },
])('the address plan for a load balancer with $has is: $plan', ({ states, service, published, borrowed, plan }) => {
  const web = { ...serviceOf('web', service), status: { loadBalancer: { ingress: published && [{ ip: published }] } } };
  const { action, current } = planAddress({ owner, desired: desiredLoadBalancer(web) }, web, states, { borrowed });
  expect(`${action} ${current?.address.ipaddress ?? ''}`.trim()).toBe(plan);
});

test('the members plan neither adds nor removes a VM that is undecided', () => {
  const targets = { ids: ['kept', 'new'], undecided: ['maybe-in', 'maybe-out'] };
  expect(planMembers(['kept', 'old', 'maybe-in'], targets)).toEqual({ add: ['new'], remove: ['old'] });
});

test("adoption takes only the untagged firewall rules for exactly a Go provider's port", () => {
  const firewall = [
    ours([A], { tags: {} }),
    ours([A], { tags: {}, endport: 90 }),
    ours([B], { tags: ownerTags(sibling) }),
  ];
  const state = { address: {}, rules: [{ ...rule, description: undefined }], firewall };
  const adopted = withOwnedFirewall(state, owner, inheritedFirewall(state));
  expect(adopted.firewall.map(({ tags }) => tags)).toEqual([ownerTags(owner), {}, ownerTags(sibling)]);
});
