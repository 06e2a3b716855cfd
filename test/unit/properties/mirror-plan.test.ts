import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SOURCE_RANGES_ANNOTATION } from '../../../src/plans/source-ranges.ts';
import { parseConfig } from '../../../src/providers/kubevirt/config/config.ts';
import { scopeOf } from '../../../src/providers/kubevirt/config/scope.ts';
import { newMirror, TENANT_ID_LABEL } from '../../../src/providers/kubevirt/mirrors/desired.ts';
import { readHistory } from '../../../src/providers/kubevirt/mirrors/adoption.ts';
import { rememberRepairs } from '../../../src/providers/kubevirt/mirrors/repairs.ts';
import { planMirror } from '../../../src/providers/kubevirt/mirrors/plan.ts';
import { BASELINE_ANNOTATION, MANAGED_ANNOTATION } from '../../../src/providers/kubevirt/mirrors/records.ts';
import { telemetry } from './admitted.ts';
import { forAll, mapOf, maybe, mergePatch, wire } from './seeded.ts';

const DENIED = 'external-dns.alpha.kubernetes.io/hostname';
const OPERATORS = 'example.com/pool';

const value = fc.constantFrom('a', 'b', '');
const cidr = fc.constantFrom('192.0.2.0/24', '192.0.2.7/24', ' 10.0.0.0/8', '2001:DB8::/32');
const port = fc.record({
  port: fc.constantFrom(53, 80, 443),
  protocol: fc.constantFrom('TCP', 'UDP'),
  appProtocol: maybe(fc.constant('http')),
  nodePort: fc.integer({ min: 30_000, max: 30_003 }),
});

const service = fc
  .record({
    annotations: mapOf(
      ['note', 'constructor', 'toString', DENIED, OPERATORS, MANAGED_ANNOTATION, 'helm.sh/hook'],
      value,
    ),
    legacyRange: maybe(cidr),
    spec: fc.record({
      ports: fc.uniqueArray(port, { minLength: 1, maxLength: 3, selector: (one) => one.port + one.protocol }),
      externalTrafficPolicy: fc.constantFrom('Cluster', 'Local'),
      loadBalancerIP: maybe(fc.constantFrom('198.18.0.1', '198.18.0.2')),
      loadBalancerSourceRanges: maybe(fc.array(cidr, { maxLength: 3 })),
      externalIPs: maybe(fc.subarray(['198.18.0.9', '203.0.113.1'])),
    }),
    affinity: fc.constantFrom(
      { sessionAffinity: 'None' },
      { sessionAffinity: 'ClientIP', sessionAffinityConfig: { clientIP: { timeoutSeconds: 60 } } },
    ),
    families: fc.constantFrom(
      { ipFamilyPolicy: 'SingleStack', ipFamilies: ['IPv4'] },
      { ipFamilyPolicy: 'PreferDualStack', ipFamilies: ['IPv4'] },
      { ipFamilyPolicy: 'PreferDualStack', ipFamilies: ['IPv4', 'IPv6'] },
      { ipFamilyPolicy: 'RequireDualStack', ipFamilies: ['IPv4', 'IPv6'] },
    ),
  })
  .map(({ annotations, legacyRange, spec, affinity, families }) =>
    wire({
      metadata: {
        name: 'web',
        namespace: 'default',
        uid: '0123456789abcdef0123456789abcdef',
        annotations: { ...annotations, [SOURCE_RANGES_ANNOTATION]: legacyRange },
      },
      spec: { type: 'LoadBalancer', ...spec, ...affinity, ...families },
    }),
  );

const scope = fc
  .record({
    infraLabels: mapOf(['team', 'constructor'], value),
    infraAnnotations: mapOf([OPERATORS], value),
    loadBalancer: fc.record({
      allowedExternalIPs: maybe(fc.constant(['198.18.0.0/16'])),
      vmSelector: mapOf(['pool', 'constructor'], value),
    }),
  })
  .map((config) =>
    scopeOf(parseConfig(JSON.stringify(config), telemetry.log), 'infra', { name: 'tenant', given: true }),
  );

const route = fc.constantFrom(
  { selector: 'vms', record: { route: 'selector', policy: 'Cluster', settings: 'a' } },
  { selector: 'none', record: { route: 'slices', policy: 'Local', settings: 'a' } },
  { selector: 'none', record: { route: 'external', policy: 'Local', settings: 'b' } },
);
const input = fc.record({
  service,
  scope,
  route,
  sharingSuffix: fc.constant(''),
  tenantID: fc.constantFrom('first', 'second'),
});
const planOf = (given, mirror, options) => planMirror(given, mirror, readHistory(given, mirror), options);

/** As a dual-stack API server stores a Service. */
function stored(mirror) {
  const { spec } = wire(mirror);
  spec.ipFamilies = spec.ipFamilyPolicy === 'SingleStack' ? spec.ipFamilies : ['IPv4', 'IPv6'];
  spec.ports = spec.ports.map((one) => ({ nodePort: 31_000 + one.port, ...one }));
  for (const list of ['externalIPs', 'loadBalancerSourceRanges']) if (spec[list]?.length === 0) delete spec[list];
  return { metadata: wire(mirror.metadata), spec };
}

const created = (given) => stored(newMirror(given));
const edited = (given, mirror) =>
  planOf(given, mirror).edits.reduce((so, { patch }) => stored(mergePatch(so, patch)), mirror);
const annotated = (mirror, annotations) => mergePatch(mirror, { metadata: { annotations } });

/** The Go provider copied every annotation, and stamped nothing. */
function goMirror(given) {
  const { metadata, spec } = created(given);
  const labels = mergePatch(metadata.labels, { [TENANT_ID_LABEL]: null });
  const annotations = mergePatch(given.service.metadata.annotations, { [MANAGED_ANNOTATION]: null });
  return { metadata: { ...metadata, labels, annotations }, spec };
}

test('a new mirror needs no edit', () =>
  forAll(input, (given) => {
    expect(planOf(given, created(given)).edits).toEqual([]);
  }));

test('after any change of Service, config or route, the mirror settles as the one that would be made anew', () =>
  forAll(fc.tuple(input, input), ([before, after]) => {
    const first = created(before);
    const once = edited(after, first);
    // What guards an IP family, or records that a value is ours, is lifted only once that is seen to be gone.
    const mirror = edited(after, once);
    expect(planOf(after, mirror).edits).toEqual([]);
    expect(mirror).toEqual(created(after));
  }));

test("a Go provider's mirror is adopted without a change to what decides its address, and then left alone", () =>
  forAll(fc.tuple(input, input), ([before, after]) => {
    const addressing = ({ spec }) => [
      spec.loadBalancerIP,
      spec.externalIPs,
      spec.ipFamilies,
      spec.externalTrafficPolicy,
    ];
    const found = goMirror(before);
    const mirror = edited(after, found);
    expect(addressing(mirror)).toEqual(addressing(found));
    expect(mirror.metadata.annotations[OPERATORS]).toBe(found.metadata.annotations[OPERATORS]);
    expect(planOf(after, mirror).edits).toEqual([]);
  }));

test("the tenant cannot set a denied annotation or external IP, nor override the operator's or the infra's own", () =>
  forAll(fc.tuple(input, input), ([before, after]) => {
    const mirror = edited(after, annotated(created(before), { 'metallb.io/own': 'kept' }));
    expect(mirror.metadata.annotations).toMatchObject({
      ...after.scope.config.infraAnnotations,
      'metallb.io/own': 'kept',
    });
    expect(Object.keys(mirror.metadata.annotations)).not.toContain(DENIED);
    expect(mirror.spec.externalIPs ?? []).not.toContain('203.0.113.1');
  }));

test('whatever the infra side keeps putting back, we repair it once, and never yield source ranges that admit more', () =>
  forAll(fc.tuple(input, service), ([given, { spec: theirs }]) => {
    const {
      loadBalancerSourceRanges = null,
      sessionAffinity,
      sessionAffinityConfig = null,
      externalTrafficPolicy,
    } = theirs;
    const spec = {
      loadBalancerSourceRanges: loadBalancerSourceRanges?.map((range) => range.trim()) ?? null,
      sessionAffinity,
      sessionAffinityConfig,
      externalTrafficPolicy,
    };
    let mirror = created(given);
    let memory = rememberRepairs(undefined, [], mirror, mirror);
    const written = [];
    for (let round = 0; round < 4; round++) {
      const tampered = stored(mergePatch(mirror, { spec }));
      const { edits, applied, held } = planOf(given, tampered, { memory });
      expect(held.filter(({ closesExposure }) => closesExposure)).toEqual([]);
      written.push(...applied.filter(({ closesExposure }) => !closesExposure).map(({ field }) => field));
      mirror = edits.reduce((so, { patch }) => stored(mergePatch(so, patch)), tampered);
      memory = rememberRepairs(memory, applied, tampered, mirror);
    }
    expect(written).toEqual([...new Set(written)]);
    expect(planOf(given, mirror).edits).toEqual([]);
  }));

test('whatever has been written into our own annotations on a mirror, one pass mends them and changes nothing else', () => {
  const key = fc.oneof(fc.string(), fc.constantFrom('__proto__', 'selector', 'annotation note', TENANT_ID_LABEL));
  const plausible = fc.oneof(fc.record({ labels: fc.array(key), annotations: fc.array(key) }), fc.dictionary(key, key));
  const damage = fc.oneof(
    fc.string(),
    fc.json(),
    plausible.map((record) => JSON.stringify(record)),
  );
  return forAll(fc.tuple(input, damage, damage), ([given, managed, baseline]) => {
    const damaged = annotated(created(given), { [MANAGED_ANNOTATION]: managed, [BASELINE_ANNOTATION]: baseline });
    const mended = edited(given, damaged);
    const rest = (mirror) => annotated(mirror, { [MANAGED_ANNOTATION]: null });
    expect(rest(mended)).toEqual(rest(created(given)));
    expect(planOf(given, mended).edits).toEqual([]);
  });
});
