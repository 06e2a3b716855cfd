import { expect, test } from 'vitest';
import { chooseRoute } from '../../../src/providers/kubevirt/routes/choose.ts';

const POD_NETWORK = { hasRunning: true, hasSelected: true, selectorReachesSome: true, hasEndpoints: true };
const MULTUS = { ...POD_NETWORK, selectorReachesSome: false, needsSlices: true };
const MIXED = { ...POD_NETWORK, needsSlices: true };
const USER_DEFINED = { ...POD_NETWORK, needsSelector: true };
const CHART = { slices: true, podsAndEndpoints: true, tenantSlices: true };
const GOS = { ...CHART, podsAndEndpoints: false };
const NONE = { slices: false, podsAndEndpoints: false, tenantSlices: false };
const [EPS, NO_EPS, SELECTORLESS] = [
  { enableEPSController: true },
  { enableEPSController: false },
  { selectorless: true },
];

const choose = ({ config = {}, ...input }) =>
  chooseRoute({
    policy: 'Local',
    backends: POD_NETWORK,
    grants: CHART,
    ...input,
    config: { selectorless: false, endpointCIDRs: [], ...config },
  });
const outcome = ({ route, selector, obstacle }) => [route, selector, obstacle].filter(Boolean).join(' ');

test.each([
  ['Cluster', { policy: 'Cluster' }, 'selector vms'],
  ['Local', {}, 'slices none'],
  ['Local before any VM exists', { backends: {} }, 'slices none'],
  ["Local with the Go provider's grants", { grants: GOS }, 'selector vms noPodGrant'],
  ['Local with no grants', { grants: NONE }, 'selector vms noSliceGrant'],
  ["Local without the tenant's slices", { grants: { ...CHART, tenantSlices: false } }, 'selector vms noTenantGrant'],
  ['Local on a user-defined network', { backends: USER_DEFINED }, 'selector vms networkNeedsSelector'],
  ['Local beside a selector on one address', { sharesWithSelector: true }, 'selector vms sharesWithSelector'],
  ['Local with slices off', { config: NO_EPS }, 'selector vms turnedOff'],
  ["Local with slices on, and the Go provider's grants", { config: EPS, grants: GOS }, 'slices none'],
  [
    'the same with addresses that guests chose',
    { config: EPS, grants: GOS, backends: { ...POD_NETWORK, hasUntrusted: true } },
    'selector vms untrustedAddresses',
  ],
  ['Cluster with slices on', { policy: 'Cluster', config: EPS }, 'selector vms'],
  ['Cluster on Multus', { policy: 'Cluster', backends: MULTUS, grants: GOS }, 'slices none'],
  [
    'Cluster on Multus with no grants',
    { policy: 'Cluster', backends: MULTUS, grants: NONE },
    'selector vms noSliceGrant',
  ],
  ['selectorless', { config: SELECTORLESS }, 'external none'],
  ['selectorless with slices on', { policy: 'Cluster', config: { ...SELECTORLESS, ...EPS } }, 'slices none'],
  ['the same with no grants', { config: { ...SELECTORLESS, ...EPS }, grants: NONE }, 'slices none noSliceGrant'],
])('a new mirror: %s', (_, input, expected) => {
  expect(outcome(choose(input))).toBe(expected);
});

test.each([
  [
    "the Go provider's selector, though we could do better",
    { selector: 'vms', isAdopting: true },
    {},
    'selector vms keptRoute',
  ],
  ['the same with slices on', { selector: 'vms', isAdopting: true }, { config: EPS }, 'selector vms keptRoute'],
  [
    'the same under selectorless',
    { selector: 'vms', isAdopting: true },
    { config: SELECTORLESS },
    'selector vms keptRoute',
  ],
  [
    "the Go provider's slices",
    { selector: 'none', isAdopting: true, hasGoSlices: true },
    { config: EPS, grants: GOS },
    'slices none',
  ],
  [
    'the same without the grant',
    { selector: 'none', isAdopting: true },
    { config: EPS, grants: NONE },
    'slices none noSliceGrant',
  ],
  [
    'our slices, after a return to the Go provider',
    { selector: 'none', isAdopting: true, hadOurSlices: true },
    {},
    'slices none',
  ],
  ["someone else's slices", { selector: 'none', isAdopting: true }, {}, 'external none'],
  ["the first release's selector", { selector: 'vms' }, {}, 'selector vms keptRoute'],
  ["the first release's slices, without the new grants", { selector: 'none' }, { grants: GOS }, 'slices none'],
  ["the first release's parked selector", { selector: 'parked', isDrained: true }, {}, 'slices parked'],
  ['the same under selectorless', { selector: 'parked', isDrained: true }, { config: SELECTORLESS }, 'external none'],
  [
    "the first release's selector, as selectorless is turned on",
    { selector: 'vms' },
    { config: SELECTORLESS },
    'external parked',
  ],
  [
    "the first release's slices, as they are turned off",
    { selector: 'parked' },
    { config: NO_EPS },
    'selector vms turnedOff',
  ],
])('a mirror with no record: %s', (_, existing, input, expected) => {
  expect(outcome(choose({ ...input, existing }))).toBe(expected);
});

test.each([
  ['a new grant', { grants: NONE }, {}, 'selector vms keptRoute'],
  ['the loss of the grant on Pods', {}, { grants: GOS }, 'slices none'],
  ['the loss of the grant on slices', {}, { grants: NONE }, 'selector vms noSliceGrant'],
  ['a refusal of our slices', {}, { slicesAreRefused: true }, 'selector vms refused'],
  [
    'one Multus VM among others',
    { policy: 'Cluster' },
    { policy: 'Cluster', backends: MIXED },
    'selector vms keptRoute',
  ],
  [
    'the first VMs, all on Multus',
    { policy: 'Cluster', backends: {} },
    { policy: 'Cluster', backends: MULTUS },
    'slices none',
  ],
  [
    'the first VMs, on a user-defined network',
    { backends: {} },
    { backends: USER_DEFINED },
    'selector vms networkNeedsSelector',
  ],
  ['a change to Local', { policy: 'Cluster' }, {}, 'slices none'],
  [
    'a change to Local, where we may not write Endpoints',
    { policy: 'Cluster', config: EPS },
    { config: EPS, grants: GOS },
    'slices parked',
  ],
  [
    'the same while no VM has an address',
    { policy: 'Cluster', config: EPS },
    { config: EPS, grants: GOS, backends: { selectorReachesSome: true } },
    'selector vms noAddresses',
  ],
  ['a change to Cluster', {}, { policy: 'Cluster' }, 'selector vms'],
  ['slices turned off', {}, { config: NO_EPS }, 'selector vms turnedOff'],
  ['slices no longer turned off', { config: NO_EPS }, {}, 'slices none'],
  ['selectorless turned on', { policy: 'Cluster' }, { policy: 'Cluster', config: SELECTORLESS }, 'external parked'],
])('a mirror of ours after %s', (_, before, after, expected) => {
  const { record, selector } = choose(before);
  const next = choose({ ...after, existing: { record, selector } });
  expect(outcome(next)).toBe(expected);
  // A parked selector is removed once Kubernetes has emptied its endpoints, and the route then stays.
  const settled = choose({ ...after, existing: { record: next.record, selector: next.selector, isDrained: true } });
  expect(outcome(settled)).toBe(expected.replace('parked', 'none'));
});

test("a change of policy leaves the operator's own selector alone", () => {
  const { record } = choose({ policy: 'Cluster' });
  expect(outcome(choose({ existing: { record, selector: 'custom' } }))).toBe('selector vms customSelector');
});
