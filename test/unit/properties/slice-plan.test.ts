import fc from 'fast-check';
import { expect, test } from 'vitest';
import { listEndpoints } from '../../../src/providers/kubevirt/routes/endpoint-list.ts';
import { planSlices } from '../../../src/providers/kubevirt/routes/slice-plan.ts';
import { forAll, maybe, wire } from './seeded.ts';

/** Runs of VMs, so that a few choices fill several slices. */
const backends = fc
  .array(
    fc.record({
      first: fc.nat(250),
      count: fc.oneof(fc.nat(3), fc.nat(130)),
      state: fc.constantFrom('ready', 'draining', 'unready'),
      ready: fc.boolean(),
      dual: fc.boolean(),
      host: maybe(fc.constantFrom('a', 'b')),
    }),
    { maxLength: 3 },
  )
  .map((runs) =>
    runs.flatMap(({ first, count, state, dual, ...vmi }) =>
      Array.from({ length: count }, (_, offset) => {
        const index = first + offset;
        const endpoints = [`10.0.${index >> 8}.${index & 255}`, ...(dual ? [`fd00::${index}`] : [])];
        return { state, vmi: { ...vmi, endpoints } };
      }),
    ),
  );

const input = fc
  .record({
    mirror: fc.record({
      metadata: fc.record({ name: fc.constant('mirror'), uid: fc.constantFrom('first', 'second') }),
      spec: fc.record({ ipFamilies: fc.shuffledSubarray(['IPv4', 'IPv6'], { minLength: 1 }) }),
    }),
    labels: fc.constantFrom({}, { team: 'a' }),
    ports: fc.subarray([
      { protocol: 'TCP', targetPort: 30_080 },
      { name: 'dns', protocol: 'UDP', appProtocol: 'dns', targetPort: 30_053 },
    ]),
    backends,
  })
  .map((given) => ({ ...given, endpoints: listEndpoints(given.backends, {}) }));

/** The slices before the first write of a plan, and after each. */
function steps(given, slices) {
  const { create, replace, remove } = planSlices(given, slices);
  const byName = new Map(slices.map((slice) => [slice.metadata.name, slice]));
  const states = [slices];
  for (const slice of [...create, ...replace, ...remove]) {
    const { name } = slice.metadata;
    expect(byName.has(name)).toBe(!create.includes(slice));
    if (remove.includes(slice)) byName.delete(name);
    else byName.set(name, wire(slice));
    states.push([...byName.values()]);
  }
  return states;
}

const reached = (history) => history.reduce((slices, given) => steps(given, slices).at(-1), []);
const addressesIn = (slices) => slices.flatMap(({ endpoints }) => endpoints.flatMap(({ addresses }) => addresses));
const history = fc.array(input, { minLength: 1, maxLength: 3 });

test('after any history the slices hold each address once, at most 100 to a slice, and a second pass changes nothing', () =>
  forAll(history, (all) => {
    const last = all.at(-1)!;
    const slices = reached(all);
    const wanted = last.backends
      .flatMap(({ vmi }) => vmi.endpoints)
      .filter((ip) => last.mirror.spec.ipFamilies.includes(ip.includes(':') ? 'IPv6' : 'IPv4'));
    expect(addressesIn(slices).toSorted()).toEqual([...new Set(wanted)].toSorted());
    expect(slices.filter(({ endpoints }) => endpoints.length === 0 || endpoints.length > 100)).toEqual([]);
    expect(planSlices(last, slices)).toEqual({ create: [], replace: [], remove: [] });
  }));

test('an address that stays is never missing between two writes', () =>
  forAll(fc.tuple(history, input), ([all, next]) => {
    const states = steps(next, reached(all)).map((slices) => new Set(addressesIn(slices)));
    const staying = [...states[0]!].filter((address) => states.at(-1)!.has(address));
    for (const state of states) expect(staying.filter((address) => !state.has(address))).toEqual([]);
  }));
