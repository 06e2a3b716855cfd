import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { consistently, eventually } from '../../../lab/waits.ts';
import type { Cloud } from '../../../src/cloud/provider.ts';
import type { TenantSpec } from '../../../src/cloud/tenant-source.ts';
import type { ControllerSettings } from '../../../src/controller/context.ts';
import { KubeClient } from '../../../src/kube/client.ts';
import { UsageError } from '../../../src/lib/errors.ts';
import { aborted } from '../../../src/lib/time.ts';
import { createLogger } from '../../../src/telemetry/log.ts';
import { createMetrics } from '../../../src/telemetry/metrics.ts';
import { Supervisor } from '../../../src/tenant/supervisor.ts';

// These tests are about when tenants start and stop. No controller runs, so the tenants' API server need never answer.
const silentServer = createServer((socket) => socket.on('error', () => {}).resume());
await once(silentServer.listen(0, '127.0.0.1'), 'listening');
afterAll(() => void silentServer.close());

const kubeconfig = JSON.stringify({
  'current-context': 'test',
  contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
  clusters: [
    { name: 'test', cluster: { server: `https://127.0.0.1:${(silentServer.address() as AddressInfo).port}` } },
  ],
  users: [{ name: 'test', user: { token: 'test' } }],
});

/** One start of a tenant. */
interface Start {
  name: string;
  /** The signal that its cloud's caches were started with. */
  signal?: AbortSignal;
  isClientClosed: boolean;
}

/** Runs a supervisor. Each start of a cluster's cloud throws the next of its `failures`, until there are no more. */
function supervise(failures: Record<string, Error[]> = {}) {
  const [draining, stopped] = [new AbortController(), new AbortController()];
  const starts: Start[] = [];
  const startsOf = (name: string) => starts.filter((start) => start.name === name);
  const cloudFor = ({ name }: { name: string }) =>
    ({
      name: 'test',
      machines: { server: () => 'test', indexKeysOf: () => [] },
      start(_: unknown, signal: AbortSignal) {
        startsOf(name).at(-1)!.signal = signal;
        const failure = failures[name]?.shift();
        if (failure) throw failure;
      },
    }) as unknown as Cloud;
  const specOf = (name: string): TenantSpec => ({
    cluster: { name, given: true },
    connect(telemetry) {
      const start = { name, isClientClosed: false };
      starts.push(start);
      const client = KubeClient.load('tenant', { text: kubeconfig }, telemetry);
      const close = client.close.bind(client);
      client.close = () => {
        start.isClientClosed = true;
        close();
      };
      return client;
    },
  });
  const metrics = createMetrics();
  const supervisor = new Supervisor(
    {
      provider: { cloudFor },
      telemetry: { log: createLogger('silent'), metrics },
      isNamed: true,
      controllers: { nodes: false, nodeLifecycle: false, services: false },
      controller: { settings: {} as ControllerSettings },
    },
    { draining: draining.signal, stopped: stopped.signal },
  );
  const run = supervisor.run({ list: async () => [], follow: (_, signal) => aborted(signal) });
  const ended = run.catch(() => {});
  onTestFinished(async () => {
    draining.abort();
    stopped.abort();
    await ended;
  });
  const leaders = async () => (await metrics.scrape()).match(/^underkube_leader.*/gm)?.sort() ?? [];
  return { supervisor, run, draining, stopped, startsOf, leaders, add: (name: string) => supervisor.add(specOf(name)) };
}

const RUNNING = { signal: expect.objectContaining({ aborted: false }), isClientClosed: false };
const STOPPED = { signal: expect.objectContaining({ aborted: true }), isClientClosed: true };

test('a tenant that fails is cleaned up and started again, and another tenant is not disturbed', async () => {
  const { supervisor, add, startsOf, leaders } = supervise({ flaky: [new Error('first'), new Error('second')] });
  await add('steady');
  const steady = supervisor.get('steady');

  await add('flaky');

  await eventually(() => startsOf('flaky').length === 3);
  expect(startsOf('flaky')).toMatchObject([STOPPED, STOPPED, RUNNING]);
  expect(startsOf('steady')).toMatchObject([RUNNING]);
  expect(supervisor.get('steady')).toBe(steady);
  expect(await leaders()).toEqual(['underkube_leader{tenant="flaky"} 1', 'underkube_leader{tenant="steady"} 1']);
});

test('remove resolves only once the tenant has stopped', async () => {
  const { supervisor, add, startsOf, leaders } = supervise();
  await Promise.all([add('leaving'), add('staying')]);

  await supervisor.remove('leaving');

  expect(startsOf('leaving')).toMatchObject([STOPPED]);
  expect(supervisor.get('leaving')).toBeUndefined();
  expect(await leaders()).toEqual(['underkube_leader{tenant="staying"} 1']);
});

test('a tenant that is removed while it waits to be started again is not started', async () => {
  const { supervisor, add, startsOf } = supervise({ flaky: [new Error('first')] });
  await add('flaky');

  await supervisor.remove('flaky');

  await consistently(() => expect(startsOf('flaky')).toHaveLength(1), { forMs: 400 });
});

test('adding a cluster again stops its former tenant', async () => {
  const { add, startsOf } = supervise();
  await add('renewed');

  await add('renewed');

  expect(startsOf('renewed')).toMatchObject([STOPPED, RUNNING]);
});

test('a UsageError stops every tenant and ends the run', async () => {
  const error = new UsageError(['--kubeconfig: cannot be read']);
  const { run, add, startsOf } = supervise({ wrong: [error] });
  await add('right');

  await add('wrong');

  await expect(run).rejects.toBe(error);
  expect([...startsOf('right'), ...startsOf('wrong')]).toMatchObject([STOPPED, STOPPED]);
});

test('draining stops the controllers and starts no tenant, but keeps a running tenant for the webhook', async () => {
  const { supervisor, run, draining, stopped, add, startsOf, leaders } = supervise();
  await add('early');
  const tenant = supervisor.get('early');

  draining.abort();
  await add('late');

  await eventually(() => startsOf('early')[0]!.isClientClosed);
  expect(await leaders()).toEqual(['underkube_leader{tenant="early"} 0']);
  await consistently(() => expect(startsOf('early')[0]!.signal?.aborted).toBe(false), { forMs: 100 });
  expect(tenant).toBeDefined();
  expect(supervisor.get('early')).toBe(tenant);
  expect(startsOf('late')).toEqual([]);

  stopped.abort();
  await run;
  expect(startsOf('early')).toMatchObject([STOPPED]);
});
