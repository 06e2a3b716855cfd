import { once } from 'node:events';
import { createServer } from 'node:https';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { Authority } from '../../../lab/pki.ts';
import { eventually } from '../../../lab/waits.ts';
import { KubeClient } from '../../../src/kube/client.ts';
import { NODES } from '../../../src/kube/resources.ts';
import { pause } from '../../../src/lib/time.ts';
import { WatchCache } from '../../../src/kube/watch-cache.ts';
import { telemetry } from './admitted.ts';
import { forAll, seed } from './seeded.ts';

// A real API server sends none of this, so a plain one stands in for whatever is broken on the way to it.
let answer;
const authority = await Authority.create('ca');
const server = createServer(
  await authority.issue({ name: 'server' }),
  (request, response) => void answer(request, response),
);
await once(server.listen(0, '127.0.0.1'), 'listening');
const cluster = {
  server: `https://127.0.0.1:${server.address().port}`,
  'certificate-authority-data': btoa(authority.cert),
};
const kubeconfig = {
  'current-context': 'a',
  contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
  clusters: [{ name: 'a', cluster }],
  users: [{ name: 'a', user: {} }],
};
const source = { text: JSON.stringify(kubeconfig) };
const client = KubeClient.load('tenant', source, telemetry);
afterAll(() => server.close().closeAllConnections());

const call = { method: 'GET', path: '/' };
const node = (name, resourceVersion) => ({ metadata: { name, uid: name, resourceVersion } });

/** A cache of a server that lists the Node that `listed` gives, and answers its nth watch with `linesOf(n)`. */
function watching(linesOf, listed = (_url) => node('listed', '1')) {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const watches = [];
  answer = ({ url }, response) => {
    const one = listed(url);
    if (!url.includes('watch=')) return response.end(JSON.stringify({ metadata: one.metadata, items: [one] }));
    const lines = linesOf(watches.push(new URLSearchParams(url).get('resourceVersion')) - 1);
    return lines === undefined || response.end(lines && `${lines}\n`);
  };
  return { watches, cache: new WatchCache({ client, resource: NODES, trim: (one) => one }).start(stop.signal) };
}

test('lines arrive whole and in order, wherever the bytes are cut', () => {
  const lines = fc.array(fc.string({ unit: 'grapheme' }), { maxLength: 4 });
  return forAll(fc.tuple(lines, fc.integer({ min: 1, max: 40 })), async ([sent, size]) => {
    const bytes = Buffer.from(sent.map((line) => `${line}\n`).join(''));
    answer = async (_, response) => {
      for (let at = 0; at < bytes.length; at += size) await setImmediate(response.write(bytes.subarray(at, at + size)));
      response.end();
    };
    const received = [];
    await client.transport.stream(call, (line) => received.push(line));
    expect(received).toEqual(sent);
  });
});

test('no line that is not an event changes the cache, or where the watch resumes', { timeout: 60_000 }, async () => {
  const value = fc.jsonValue({ maxDepth: 1 });
  const metadata = fc.oneof(value, fc.record({ resourceVersion: fc.oneof(value, fc.constant('999999')) }));
  const event = fc.record({
    type: fc.constantFrom('ADDED', 'DELETED', 'ERROR', 'OTHER'),
    object: fc.oneof(value, fc.record({ metadata })),
  });
  const junk = fc.sample(
    fc.oneof(
      fc.string(),
      fc.json(),
      event.map((one) => JSON.stringify(one)),
    ),
    { seed, numRuns: 150 },
  );
  // A good event comes before each, so that the watch is resumed at once.
  const good = (index) => JSON.stringify({ type: 'MODIFIED', object: node('watched', String(index + 2)) });

  const { cache, watches } = watching((index) => (index < junk.length ? `${good(index)}\n${junk[index]}` : undefined));

  await eventually(() => watches.length > junk.length);
  expect(watches).toEqual(watches.map((_, index) => String(index + 1)));
  expect([...cache.keys()]).toEqual(['listed', 'watched']);
});

test('a watch that brings nothing but junk is asked again ever more slowly', async () => {
  const { watches } = watching(() => '{}');
  await eventually(() => watches.length > 0);
  await pause(1_000);
  expect(watches.length).toBeLessThan(10);
});

test('a server that was restored from a backup, and so has nothing to say, is listed again', async () => {
  let stored = node('newer', '100');
  const { cache } = watching(
    () => '',
    () => stored,
  );
  await cache.ready();

  stored = node('restored', '40');

  await eventually(() => expect([...cache.keys()]).toEqual(['restored']));
});

test('a kubeconfig that comes to name another server has that server listed', async () => {
  const { cache } = watching(
    () => '',
    (url) => node(url.startsWith('/other/') ? 'there' : 'here', '1'),
  );
  await cache.ready();
  expect([...cache.keys()]).toEqual(['here']);

  source.text = source.text.replace(cluster.server, `${cluster.server}/other`);
  client.kubeconfig.expire();
  onTestFinished(() => {
    source.text = JSON.stringify(kubeconfig);
    client.kubeconfig.expire();
  });

  await eventually(() => expect([...cache.keys()]).toEqual(['there']));
});

test('a line with no end is given up', async () => {
  answer = (_, response) => response.write(Buffer.alloc(17 * 2 ** 20, 'x'));
  await expect(client.transport.stream(call, () => {})).rejects.toThrow('a line is longer than');
});

test('a reply that is not JSON is named as such, and not quoted', async () => {
  answer = (_, response) => response.end('hunter2');
  await expect(client.transport.send(call)).rejects.toThrow(/^GET \/ on the tenant API server: the reply is not JSON$/);
});
