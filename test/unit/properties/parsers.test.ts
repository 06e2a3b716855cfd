import { BlockList } from 'node:net';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { parseFlags } from '../../../src/cli/flags/parser.ts';
import { IGNORED_FLAGS, RUN_FLAGS } from '../../../src/cli/flags/table.ts';
import { duration } from '../../../src/cli/flags/types.ts';
import { Kubeconfig } from '../../../src/kube/kubeconfig.ts';
import { UsageError } from '../../../src/lib/errors.ts';
import { canonicalCidr, canonicalIp, familyOf, isWithin } from '../../../src/lib/ip.ts';
import { SOURCE_RANGES_ANNOTATION, sourceRangesOf } from '../../../src/plans/source-ranges.ts';
import { parseConfig, SCHEMA } from '../../../src/providers/kubevirt/config/config.ts';
import { scopeOf } from '../../../src/providers/kubevirt/config/scope.ts';
import { machineNameIn, providerIDOf } from '../../../src/providers/kubevirt/machines/matching.ts';
import { telemetry } from './admitted.ts';
import { forAll, textOf } from './seeded.ts';

const SECRET = 'hunter2hunter2';
const YAML_PIECES = [
  ': ',
  '\n',
  '\n  ',
  '- ',
  '"',
  "'",
  '{',
  '}',
  '[',
  ']',
  ',',
  '&a ',
  '*a',
  '*',
  '<<',
  '!',
  '!!',
  '|',
  '\t',
  '#',
  '---',
];

/** What `parse` returns, or the error that it throws. */
function outcome(parse) {
  try {
    return { value: parse() };
  } catch (error) {
    return { error };
  }
}

/** Runs a property that returns whether its parser took the input. Refusing everything, or nothing, must not pass it. */
async function forAllInputs(arbitrary, isTaken) {
  const verdicts = new Set();
  await forAll(arbitrary, (input) => void verdicts.add(isTaken(input)));
  expect(verdicts, 'some inputs are taken and some are refused').toEqual(new Set([true, false]));
}

/** A valid text with a few pieces put in, or cut out. */
const mangled = (text, pieces) =>
  fc
    .array(fc.tuple(fc.nat(text.length), fc.nat(4), fc.constantFrom('', ...pieces)), { maxLength: 3 })
    .map((edits) => edits.reduce((so, [at, cut, piece]) => so.slice(0, at) + piece + so.slice(at + cut), text));

test('any arguments give flags, or a usage error', () => {
  const table = { ...IGNORED_FLAGS, ...RUN_FLAGS };
  const name = fc.constantFrom(...Object.keys(RUN_FLAGS), '__proto__', 'constructor', '');
  const value = textOf('1', '-', '.', 's', 'e', ',', '*', '=', ' ', 'true', 'service', 'TLS_RSA_WITH_');
  const arg = fc.oneof(
    fc.tuple(name, value).map(([flag, text]) => `--${flag}=${text}`),
    name.map((flag) => `--${flag}`),
    textOf('-', 'v', '=', '4'),
  );
  return forAllInputs(fc.array(arg, { maxLength: 3 }), (args) => {
    const { value: parsed, error = new UsageError(['none']) } = outcome(() => parseFlags(table, args));
    expect(error).toBeInstanceOf(UsageError);
    expect(Object.values(parsed?.flags ?? {}).filter(Number.isNaN)).toEqual([]);
    return parsed !== undefined;
  });
});

test('valid flags are read back, in any order and in either spelling', () => {
  const values = fc.record({
    'cluster-name': fc.stringMatching(/^[a-z][a-z\d=-]{0,9}$/),
    'secure-port': fc.nat(65_535),
    'concurrent-service-syncs': fc.integer({ min: 1, max: 100 }),
    'leader-elect': fc.boolean(),
  });
  const given = values.chain((all) => fc.shuffledSubarray(Object.entries(all)));
  return forAll(fc.tuple(given, fc.boolean()), ([entries, spaced]) => {
    const args = entries.flatMap(([name, value]) =>
      spaced && typeof value !== 'boolean' ? [`--${name}`, String(value)] : `--${name}=${value}`,
    );
    const parsed = parseFlags(RUN_FLAGS, args);
    expect(parsed.flags).toMatchObject(Object.fromEntries(entries));
    expect(parsed.given).toEqual(new Set(entries.map(([name]) => name)));
  });
});

test('a duration is the sum of its parts', () =>
  forAll(fc.tuple(fc.nat(500), fc.nat(99), fc.nat(99), fc.nat(999)), ([h, m, s, ms]) => {
    const parsed = duration({ allowZero: true }).parse(`${h}h${m}m${s}.5s${ms}ms`);
    expect(parsed).toBe(((h * 60 + m) * 60 + s + 0.5) * 1000 + ms);
  }));

test("any text is a duration in Go's syntax that a timer can hold, or is refused", () =>
  forAllInputs(
    fc.oneof(textOf('1', '99', '0', '.', 'h', 'm', 's', 'ms', 'ns', 'd', '-', ' '), mangled('1h30m', ['.', 's', '0'])),
    (text) => {
      const { value, error } = outcome(() => duration().parse(text));
      const isSound = /^((\d+\.?\d*|\.\d+)(h|m|s|ms|ns))+$/.test(text) && value >= 1 && value < 2 ** 31;
      expect(error ? error.message.startsWith('expected a duration') : isSound).toBe(true);
      return !error;
    },
  ));

test('any cloud config is usable, or gives a usage error that quotes no credential', () => {
  const leaf = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.array(textOf('*', '.', '(', '10.0.0.0', '/', '8', 'a')));
  const shaped = (node) =>
    node.keys
      ? fc.record(Object.fromEntries(Object.entries(node.keys).map(([key, child]) => [key, shaped(child)])), {
          requiredKeys: [],
        })
      : fc.oneof({ weight: 8, arbitrary: fc.constant(null) }, { weight: 1, arbitrary: leaf });
  const sample = stringify({
    kubeconfig: SECRET,
    namespace: 'infra',
    loadBalancer: { annotations: { deny: ['a/*'] } },
  });
  const text = fc.oneof(
    shaped(SCHEMA).map((config) => stringify(config)),
    mangled(sample, YAML_PIECES),
    textOf(...YAML_PIECES, `kubeconfig: *${SECRET}`),
  );
  return forAllInputs(text, (config) => {
    const use = () => scopeOf(parseConfig(config, telemetry.log), 'infra', { name: 'tenant', given: true });
    const { value, error = new UsageError(['none']) } = outcome(use);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).not.toContain(SECRET.slice(3, -3));
    return value !== undefined;
  });
});

test('a valid cloud config is read back, from YAML and from JSON', () => {
  const name = fc.stringMatching(/^[a-z][a-z\d]{0,9}$/);
  const config = fc.record({
    namespace: name,
    infraLabels: fc.dictionary(name, name, { noNullPrototype: true }),
    loadBalancer: fc.record({ enabled: fc.boolean(), selectorless: fc.boolean() }),
  });
  return forAll(fc.tuple(config, fc.constantFrom(stringify, JSON.stringify)), ([given, write]) => {
    expect(parseConfig(write(given), telemetry.log)).toMatchObject(given);
  });
});

test('any kubeconfig names a server, or gives an error of our own that quotes no credential', () => {
  const odd = (usual) =>
    fc.oneof({ weight: 12, arbitrary: usual }, { weight: 1, arbitrary: fc.jsonValue({ maxDepth: 1 }) });
  const object = (fields) => odd(fc.record(fields));
  const text = (usual) => odd(fc.constant(usual));
  const one = (key, fields) => odd(fc.tuple(object({ name: text('a'), [key]: object(fields) })));
  const document = object({
    'current-context': text('a'),
    contexts: one('context', { cluster: text('a'), user: text('a'), namespace: text('infra') }),
    clusters: one('cluster', {
      server: text(`https://me:${SECRET}@127.0.0.1:1`),
      'certificate-authority': text('ca.crt'),
    }),
    users: one('user', { token: text(SECRET), 'client-key': text('tls.key') }),
  }).map((config) => stringify(config));
  return forAllInputs(
    document.chain((valid) => fc.oneof(fc.constant(valid), mangled(valid, YAML_PIECES))),
    (config) => {
      const { value, error } = outcome(() => Kubeconfig.load({ text: config }, telemetry.log));
      expect(error?.name ?? value.server).toMatch(/^(Error$|https?:\/\/)/);
      expect(error?.message ?? '').not.toContain(SECRET.slice(3, -3));
      return !error;
    },
  );
});

test.for(['\n', '\r\n', '\r'])('lines may end in %j, even after a comment', (end) => {
  expect(parseConfig(`# ours${end}namespace: infra${end}`, telemetry.log).namespace).toBe('infra');
});

test('a value that YAML takes for an alias is not quoted in the error', () => {
  expect(() => parseConfig(`kubeconfig: *${SECRET}`, telemetry.log)).toThrow(/quote a value that starts with \*$/);
});

test('a kubeconfig that must be self-contained is refused if it names a file, however it does', () => {
  const file = fc.constantFrom('tokenFile', 'token-file', 'client-key', 'client-certificate');
  const empty = fc.dictionary(fc.constantFrom('exec', 'auth-provider'), fc.constantFrom('', false, null));
  return forAll(fc.tuple(file, empty), ([key, rest]) => {
    const text = stringify({
      'current-context': 'a',
      contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
      clusters: [{ name: 'a', cluster: { server: 'https://127.0.0.1:1' } }],
      users: [{ name: 'a', user: { ...rest, [key]: import.meta.filename } }],
    });
    expect(() => Kubeconfig.load({ text, selfContained: true }, telemetry.log)).toThrow('it names a file');
  });
});

test('a providerID names a machine only by a valid name, and only in our own namespace', () =>
  forAll(textOf('infra/', 'other/', 'vm', '-', '.', '/', '..', '?', '%2f', 'A', '\n'), (rest) => {
    const name = machineNameIn(providerIDOf(rest), 'infra');
    const expected = /^(?:infra\/)?((?:[a-z\d](?:[a-z\d-]*[a-z\d])?\.)*[a-z\d](?:[a-z\d-]*[a-z\d])?)$/.exec(rest)?.[1];
    expect(name).toBe(expected);
  }));

const ip = fc.oneof(fc.ipV4(), fc.ipV6(), fc.ipV4Extended());
const cidr = fc.oneof(
  fc.tuple(ip, fc.nat(130)).map(([address, bits]) => `${address}/${bits}`),
  textOf('1', '0', '.', '10.0.0.0', ':', '::', 'ffff', '/', '8', '%', ' '),
);

test('an address or a CIDR has one spelling, which reads as itself', () =>
  forAllInputs(fc.tuple(fc.oneof(ip, cidr), fc.constantFrom(canonicalIp, canonicalCidr)), ([text, canonical]) => {
    const spelling = canonical(text);
    expect(spelling && canonical(spelling)).toBe(spelling);
    return spelling !== undefined;
  }));

test('every IPv4 address is its own spelling, and an IPv6 address is spelled as a URL spells it', () =>
  forAll(
    fc.tuple(fc.ipV4(), fc.array(fc.constantFrom('0', '0000', '00A', 'db8'), { minLength: 7, maxLength: 7 })),
    ([v4, groups]) => {
      const v6 = ['2001', ...groups].join(':');
      const spelling = new URL(`https://[${v6}]`).hostname.slice(1, -1);
      expect([canonicalIp(v4), canonicalCidr(`${v4}/32`)]).toEqual([v4, `${v4}/32`]);
      expect([canonicalIp(v6), canonicalCidr(`${v6}/128`)]).toEqual([spelling, `${spelling}/128`]);
    },
  ));

test("a CIDR holds the addresses that Node's own BlockList says it does", () =>
  forAll(
    fc.tuple(fc.oneof(fc.tuple(fc.ipV4(), fc.ipV4()), fc.tuple(fc.ipV6(), fc.ipV6())), fc.nat(32)),
    ([pair, bits]) => {
      const [network, other] = pair.map(canonicalIp);
      fc.pre(network !== undefined && other !== undefined && familyOf(network) === familyOf(other));
      const family = familyOf(network).toLowerCase();
      const list = new BlockList();
      list.addSubnet(network, bits, family);
      const range = canonicalCidr(`${network}/${bits}`)!;
      expect([isWithin(network, [range]), isWithin(other, [range])]).toEqual([true, list.check(other, family)]);
    },
  ));

test('a mistake among source ranges is reported, and never admits a client that the other ranges do not', async () => {
  const entry = fc.oneof(fc.constantFrom('0.0.0.0/0', '192.0.2.0/24', ' 2001:db8::/32'), fc.string({ minLength: 1 }));
  await forAll(fc.array(entry, { minLength: 1 }), (entries) => {
    const readable = [...new Set(entries.flatMap((text) => canonicalCidr(text.trim()) ?? []))];
    const { ranges, error } = sourceRangesOf({ metadata: {}, spec: { loadBalancerSourceRanges: entries } });
    const isEveryone = !error && readable.join() === '0.0.0.0/0';
    expect(ranges).toEqual(isEveryone ? [] : readable.length > 0 ? readable : ['0.0.0.0/32']);
    expect(error?.reason).toBe(entries.every((text) => canonicalCidr(text.trim())) ? undefined : 'InvalidSourceRange');
    const annotations = { [SOURCE_RANGES_ANNOTATION]: ['10.0.0.0/8', ...entries].join() };
    expect(sourceRangesOf({ metadata: { annotations } }).ranges).toEqual([...new Set(['10.0.0.0/8', ...readable])]);
  });
});
