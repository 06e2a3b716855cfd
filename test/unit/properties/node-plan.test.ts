import fc from 'fast-check';
import { expect, test } from 'vitest';
import { trimNode } from '../../../src/controller/caches.ts';
import { PROVIDED_IP_ANNOTATION, WRITTEN_ADDRESSES_ANNOTATION } from '../../../src/plans/node-addresses.ts';
import { planNode, SHUTDOWN_TAINT, UNINITIALIZED_TAINT } from '../../../src/plans/node.ts';
import { CLUSTER_NAMESPACE_ANNOTATION } from '../../../src/providers/kubevirt/machines/machines.ts';
import { mutateNode } from '../../../src/webhook/mutate-node.ts';
import { admitted } from './admitted.ts';
import { forAll, mapOf, maybe, mergePatch, wire } from './seeded.ts';

const trimmed = (one) => trimNode(one, { nodeMetadata: { labels: [], annotations: [CLUSTER_NAMESPACE_ANNOTATION] } });

/** What NodeRestriction lets a kubelet set, of the labels that a cloud provider has a use for. */
const KUBELET_LABELS = [
  'topology.kubernetes.io/zone',
  'topology.kubernetes.io/region',
  'failure-domain.beta.kubernetes.io/zone',
  'failure-domain.beta.kubernetes.io/region',
  'node.kubernetes.io/instance-type',
  'beta.kubernetes.io/instance-type',
];

const ip = fc.constantFrom('10.0.0.1', '10.0.0.2', '192.0.2.1', 'fd00::1');
const addresses = fc.uniqueArray(
  fc.oneof(
    fc.record({ type: fc.constantFrom('InternalIP', 'ExternalIP'), address: ip }),
    fc.record({ type: fc.constantFrom('Hostname', 'InternalDNS'), address: fc.constantFrom('a', 'b') }),
  ),
  { selector: JSON.stringify, maxLength: 5 },
);
const labelValue = fc.constantFrom('a', 'b', '');
const fact = maybe(fc.oneof(labelValue, fc.string({ unit: 'grapheme' }), fc.constantFrom('x'.repeat(64), 'a\n', '-a')));
const providedIp = fc.array(fc.oneof(ip, fc.constantFrom('::', 'FD00:0::1', ' ', 'no')), { maxLength: 2 });
const wroteAddresses = fc.record({
  manager: fc.constantFrom('kubelet', 'underkube', 'cloudstack-ccm'),
  fieldsV1: fc.constantFrom({}, { 'f:status': { 'f:addresses': { 'k:{"type":"InternalIP"}': { '.': {} } } } }),
});

const node = fc
  .record({
    metadata: fc.record({
      name: fc.constant('worker-1'),
      labels: mapOf([...KUBELET_LABELS, 'example.com/a~b'], labelValue),
      annotations: mapOf(
        [
          PROVIDED_IP_ANNOTATION,
          CLUSTER_NAMESPACE_ANNOTATION,
          'underkube.io/provider',
          WRITTEN_ADDRESSES_ANNOTATION,
          'note',
        ],
        providedIp.map(String),
      ),
      managedFields: maybe(fc.array(wroteAddresses, { maxLength: 2 })),
    }),
    spec: fc.record({
      providerID: maybe(fc.constantFrom('', 'cloud://given')),
      taints: maybe(
        fc
          .shuffledSubarray([UNINITIALIZED_TAINT, SHUTDOWN_TAINT, 'theirs'], { minLength: 1 })
          .map((keys) => keys.map((key) => ({ key, effect: 'NoSchedule' }))),
      ),
    }),
    status: maybe(fc.record({ addresses: maybe(addresses) })),
  })
  .map(wire);

const machine = fc.record({
  providerID: fc.constant('cloud://worker-1'),
  addresses,
  otherAddresses: maybe(fc.array(ip, { maxLength: 1 })),
  preferredAddresses: maybe(addresses),
  zone: fact,
  region: fact,
  instanceType: fact,
  topologyIsPinned: fc.boolean(),
  annotations: maybe(fc.constant({ [CLUSTER_NAMESPACE_ANNOTATION]: 'infra' })),
});

const pair = fc.tuple(node, machine);
const changeOf = (one, its) => planNode(one, its, 'cloud').change;
const isJoining = ({ spec }) => spec.taints?.some(({ key }) => key === UNINITIALIZED_TAINT);
const byWebhook = (object, its) => {
  const cloud = { name: 'cloud', machines: { owns: () => true, find: async () => its } };
  return admitted('nodes', object, (request) => mutateNode(cloud, request));
};

/** The controller plans from its trimmed copy, and patches the whole Node. */
function byController(one, its) {
  const { labels, annotations, providerID, taints, addresses: list } = changeOf(trimmed(one), its);
  const patch = {
    metadata: { labels, annotations },
    spec: { providerID, taints },
    status: list && { addresses: list },
  };
  return mergePatch(one, patch);
}

// The other properties here would hold of a plan that never changed anything.
test('a joining Node whose kubelet names no address is initialized', () =>
  forAll(pair, ([one, its]) => {
    const taints = [{ key: UNINITIALIZED_TAINT, effect: 'NoSchedule' }];
    const joining = { metadata: { name: 'worker-1', labels: one.metadata.labels }, spec: { taints } };
    expect(byController(joining, its).spec).toEqual({ providerID: its.providerID, taints: [] });
  }));

test('a second pass over a Node changes nothing', () =>
  forAll(pair, ([one, its]) => {
    expect(changeOf(trimmed(byController(one, its)), its)).toEqual({});
  }));

test('every label is one that a kubelet may set, with a value that the API server takes', () =>
  forAll(pair, ([one, its]) => {
    for (const [key, value] of Object.entries(changeOf(one, its).labels ?? {})) {
      expect(KUBELET_LABELS).toContain(key);
      expect(value).toMatch(/^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i);
    }
  }));

test('a providerID, and the taints that are not ours to lift, are never changed, and no address is listed twice', () =>
  forAll(pair, ([one, its]) => {
    const { spec, status } = byController(one, its);
    const others = ({ taints = [] }) => taints.filter(({ key }) => key !== UNINITIALIZED_TAINT);
    const listed = status?.addresses?.map((address) => JSON.stringify(address)) ?? [];
    const isInitialized = isJoining(one) && !isJoining({ spec });
    expect(spec.providerID).toBe(isInitialized ? one.spec.providerID || its.providerID : one.spec.providerID);
    expect(others(spec)).toEqual(others(one.spec));
    expect(listed).toEqual([...new Set(listed)]);
  }));

test("an initialized Node's first InternalIP stays first while its machine has it, unless someone asks for another", () =>
  forAll(pair, ([one, its]) => {
    const firstOf = ({ status }) => status?.addresses?.find(({ type }) => type === 'InternalIP')?.address;
    const isOffered = its.addresses.some(({ type, address }) => type === 'InternalIP' && address === firstOf(one));
    if (isJoining(one) || one.metadata.annotations?.[PROVIDED_IP_ANNOTATION] || !isOffered) return;
    expect(firstOf(byController(one, { ...its, preferredAddresses: undefined }))).toBe(firstOf(one));
  }));

test('the cache keeps all of a Node that its plan reads', () =>
  forAll(pair, ([one, its]) => {
    expect(planNode(trimmed(one), its, 'cloud')).toEqual(planNode(one, its, 'cloud'));
  }));

test("the webhook's patch applies, and makes the Node that the controller would", () =>
  forAll(pair, async ([one, its]) => {
    expect(await byWebhook(one, its)).toEqual(isJoining(one) ? byController(one, its) : one);
  }));

test('any JSON in place of a Node is admitted unchanged', () =>
  forAll(fc.tuple(fc.jsonValue(), machine), async ([object, its]) => {
    expect(await byWebhook(object, its)).toBe(object);
  }));
