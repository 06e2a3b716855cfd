import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { newNode } from '../../lab/objects.ts';
import { KnownError } from '../../src/events/errors.ts';
import { ScopeCheck } from '../../src/safety/scope-check.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const node = (name: string, providerID = `cloud://${name}`) => newNode(name, { providerID });

/** `cached` names the machines in the cloud's cache, and `live` says what a read of the infra gives for each. */
function scopeOf(nodes, cached: string[], live: Record<string, object | Error> = {}) {
  const infra = { server: 'first', live, reads: 0 };
  const machines = {
    owns: (providerID: string) => providerID.startsWith('cloud://'),
    server: () => infra.server,
    indexKeys: async () => new Set(cached),
    indexKeysOf: ({ metadata }) => [metadata.name],
    async confirm({ metadata }) {
      infra.reads++;
      const answer = infra.live[metadata.name];
      if (answer instanceof Error) throw answer;
      return answer;
    },
  };
  return { infra, check: new ScopeCheck(machines, { ready: async () => {}, values: () => nodes.values() }) };
}

const FOREIGN = new KnownError({ reason: 'ForeignMachine', message: "It is another cluster's." });

test.each([
  { when: 'one Node has its machine', nodes: [node('a'), node('b')], cached: ['b'], live: { b: {} }, believed: true },
  { when: 'no Node has its machine', nodes: [node('a')], cached: ['other'], live: { other: {} }, believed: false },
  { when: 'only the cache has the machine', nodes: [node('a')], cached: ['a'], live: {}, believed: false },
  {
    when: "the machine is another cluster's",
    nodes: [node('a')],
    cached: ['a'],
    live: { a: FOREIGN },
    believed: false,
  },
  { when: 'no Node names a machine of ours', nodes: [node('a', ''), node('b', 'gce://b')], cached: [], believed: true },
])('when $when, absence is believed: $believed', async ({ nodes, cached, live, believed }) => {
  expect(await scopeOf(nodes, cached, live).check.isConfirmed()).toBe(believed);
});

test('a failed read is an error and no answer', async () => {
  const { check } = scopeOf([node('a')], ['a'], { a: new Error('unreachable') });

  await expect(check.isConfirmed()).rejects.toThrow('unreachable');
});

test('a scope that was confirmed by having no Nodes is in doubt once a Node names a machine', async () => {
  const nodes = [];
  const { check } = scopeOf(nodes, []);
  expect(await check.isConfirmed()).toBe(true);

  nodes.push(node('a'));

  expect(await check.isConfirmed()).toBe(false);
});

test('in a wrong scope, callers share three reads a second', async () => {
  const names = ['a', 'b', 'c', 'd', 'e'];
  const { infra, check } = scopeOf(
    names.map((name) => node(name)),
    names,
  );

  expect(await Promise.all(names.map(() => check.isConfirmed()))).not.toContain(true);
  expect(infra.reads).toBe(3);

  infra.live = { a: {} };
  expect(await check.isConfirmed()).toBe(false);
  await vi.advanceTimersByTimeAsync(1_000);
  expect(await check.isConfirmed()).toBe(true);
});

test('only a Node with a providerID confirms the scope, and only the first one is told so', async () => {
  const { infra, check } = scopeOf([node('a')], []);

  expect(await check.noteMachineOf(node('joining', ''))).toBe(false);
  expect(await check.noteMachineOf(node('a'))).toBe(true);
  expect(await check.noteMachineOf(node('a'))).toBe(false);
  expect([await check.isConfirmed(), infra.reads]).toEqual([true, 0]);
});

test("after a change of server, the old server's machines in the cache confirm nothing", async () => {
  const { infra, check } = scopeOf([node('a')], ['a']);
  await check.noteMachineOf(node('a'));

  infra.server = 'second';

  expect([await check.noteMachineOf(node('a')), await check.isConfirmed()]).toEqual([false, false]);
  infra.live = { a: {} };
  expect([await check.noteMachineOf(node('a')), await check.isConfirmed()]).toEqual([true, true]);
});
