import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CLEANUP_FINALIZER, needsRelease, planClaim, wantsLoadBalancer } from '../../../src/plans/service-claim.ts';
import { otherConditions, planStatus, READY_CONDITION, readyCondition } from '../../../src/plans/service-status.ts';
import { mutateService } from '../../../src/webhook/mutate-service.ts';
import { admitted } from './admitted.ts';
import { forAll, mapOf, maybe, mergePatch, wire } from './seeded.ts';

const loadBalancers = { servesClass: (name) => name === 'ours', review: () => [] };
const cloud = { name: 'cloud', scope: 'infra', loadBalancers };

const ingress = fc.array(
  fc.oneof(
    fc.record({ ip: fc.ipV4(), ipMode: maybe(fc.constantFrom('VIP', 'Proxy')), ports: maybe(fc.constant([])) }),
    fc.record({ hostname: fc.constant('lb.example.com'), ports: maybe(fc.constant([{ port: 80, protocol: 'TCP' }])) }),
  ),
  { maxLength: 2 },
);
const condition = fc.record({
  type: fc.constantFrom(READY_CONDITION, 'Theirs'),
  status: fc.constantFrom('True', 'False'),
  reason: fc.constantFrom('Provisioned', 'Pending'),
  message: fc.string(),
  lastTransitionTime: fc.constant('2020-01-01T00:00:00Z'),
});
const service = fc
  .record({
    metadata: fc.record({
      annotations: mapOf(
        ['underkube.io/provider', 'underkube.io/scope', 'note'],
        fc.constantFrom('cloud', 'infra', ''),
      ),
      finalizers: maybe(fc.shuffledSubarray([CLEANUP_FINALIZER, 'example.com/theirs'])),
      deletionTimestamp: fc.constantFrom(undefined, undefined, '2020-01-01T00:00:00Z'),
    }),
    spec: fc.record({
      type: fc.constantFrom('LoadBalancer', 'LoadBalancer', 'ClusterIP'),
      loadBalancerClass: fc.constantFrom(undefined, undefined, 'ours', 'theirs'),
    }),
    status: maybe(
      fc.record({
        loadBalancer: fc.record({ ingress: maybe(ingress) }),
        conditions: maybe(fc.uniqueArray(condition, { selector: ({ type }) => type })),
      }),
    ),
  })
  .map(wire);
// The long ones are cut, perhaps in the middle of a character.
const message = fc.oneof(
  fc.string({ unit: 'grapheme' }),
  fc.nat(3).map((shift) => 'x'.repeat(shift) + '😀'.repeat(5_000)),
);
const notices = fc.array(fc.record({ reason: fc.constantFrom('One', 'Other'), message }), { maxLength: 3 });

function claimed(one) {
  const { annotations, finalizers } = planClaim(one, cloud) ?? {};
  const isEmpty = Object.keys(annotations ?? {}).length === 0;
  return mergePatch(one, { metadata: { annotations: isEmpty ? undefined : annotations, finalizers } });
}

/** The status as the API server stores it: with its defaults, without empty lists, and in UTF-8. */
function published(one, change) {
  const defaulted = change.ingress?.map(({ ip, ipMode = ip && 'VIP', ports, hostname }) =>
    wire({ ip, ipMode, hostname, ports: ports?.length ? ports : undefined }),
  );
  const conditions = change.conditions?.map((each) => ({ ...each, message: each.message.toWellFormed() }));
  return mergePatch(one, { status: { loadBalancer: { ingress: defaulted }, conditions } });
}

const byWebhook = (object) => admitted('services', object, (request) => mutateService(cloud, request));

test("a claimed Service needs no second claim, and keeps others' finalizers", () =>
  forAll(service, (one) => {
    const { finalizers = [] } = one.metadata;
    expect(planClaim(claimed(one), cloud)).toBeUndefined();
    expect(claimed(one).metadata.finalizers).toEqual([...new Set([...finalizers, CLEANUP_FINALIZER])]);
  }));

test('no Service both wants a load balancer and is to be released, and one that we claimed is one or the other', () =>
  forAll(service, (one) => {
    const ours = mergePatch(claimed(one), { spec: { loadBalancerClass: null } });
    const isExposed = one.spec.type === 'LoadBalancer' && !one.metadata.deletionTimestamp;
    expect([wantsLoadBalancer(ours, loadBalancers), needsRelease(ours, cloud)]).toEqual([isExposed, !isExposed]);
    expect(wantsLoadBalancer(one, loadBalancers) && needsRelease(one, cloud)).toBe(false);
  }));

test("the webhook's patch applies, and makes the Service that the controller would", () =>
  forAll(service, async (one) => {
    expect(await byWebhook(one)).toEqual(wantsLoadBalancer(one, loadBalancers) ? claimed(one) : one);
  }));

test('any JSON in place of a Service is admitted unchanged', () =>
  forAll(fc.jsonValue(), async (object) => {
    expect(await byWebhook(object)).toBe(object);
  }));

test("a second pass over a status changes nothing, and others' conditions stay", () =>
  forAll(fc.tuple(service, ingress, notices), ([one, addresses, said]) => {
    const after = published(one, planStatus(one, addresses, said, new Date(0)));
    expect(Object.keys(planStatus(after, addresses, said, new Date(1e12)))).toEqual([]);
    expect(otherConditions(after)).toEqual(otherConditions(one));
    expect(readyCondition(after)?.status).toBe(addresses.length > 0 ? 'True' : 'False');
    expect(Buffer.byteLength(readyCondition(after)!.message)).toBeLessThanOrEqual(32_768);
  }));
