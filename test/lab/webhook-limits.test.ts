import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { connect as connectTcp } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { newNode, newService } from '../../lab/objects.ts';
import { useLab } from '../../lab/vitest.ts';
import { eventually } from '../../lab/waits.ts';
import { mapInParallel } from '../../src/lib/parallel.ts';

const MIB = 2 ** 20;
/** The chart's limit for the container. */
const MEMORY_CAP_MIB = 256;

const lab = await useLab();
let product;
let server;

beforeEach(async () => {
  await lab.infra.addMachine('worker-1');
  product = await lab.deployKubevirt({ role: 'webhook', webhook: 'unregistered' });
  server = { host: '127.0.0.1', port: product.webhook.port, ca: product.webhook.authority.cert };
});

const review = (object, more = {}) =>
  JSON.stringify({ kind: 'AdmissionReview', request: { uid: '1', operation: 'CREATE', object, ...more } });

/** With `end: false` the request is never finished, so an answer shows that the server did not wait for the rest. */
async function post(body, { path = '/mutate/nodes', headers = {}, end = true } = {}) {
  const outgoing = request({ ...server, method: 'POST', path, headers, agent: false }).setHeader(
    'connection',
    'keep-alive',
  );
  outgoing.write(body);
  if (end) outgoing.end();
  const [reply] = await once(outgoing, 'response');
  outgoing.on('error', () => {});
  const answer = { status: reply.statusCode, text: await text(reply) };
  outgoing.destroy();
  return answer;
}

async function expectHealthy() {
  expect(JSON.parse((await post(review(newNode('worker-1')))).text).response.patch).toBeDefined();
  if (process.platform !== 'linux') return;
  const peakKib = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${product.process.pid}/status`, 'utf8'))![1];
  expect(Number(peakKib) / 1024).toBeLessThan(MEMORY_CAP_MIB);
}

function held(socket) {
  onTestFinished(() => void socket.destroy());
  return socket.on('error', () => {}).resume();
}

test('a body that is no AdmissionReview gets 400', async () => {
  const bodies = ['', '{', 'null', '[]', '"text"', '{}', '{"kind":"AdmissionReview"}', Buffer.from([0x1f, 0x8b, 0xff])];
  bodies.push(review({}, { uid: 7 }), review({}).replace('AdmissionReview', 'Pod'));
  for (const path of ['/mutate/nodes', '/mutate/services']) {
    for (const body of bodies) expect({ body, ...(await post(body, { path })) }).toMatchObject({ body, status: 400 });
  }
  await expectHealthy();
});

test('a body over 7 MiB gets 413 before it has all been sent, whether or not it gave its length', async () => {
  const declared = await post('{', { headers: { 'content-length': 10_000 * MIB }, end: false });
  const chunked = await post(Buffer.alloc(7 * MIB + 1, ' '), { end: false });

  for (const answer of [declared, chunked]) {
    expect(answer).toEqual({ status: 413, text: 'the body is larger than 7340032 bytes\n' });
  }
  const largest = await post(review(newNode('worker-1')).padEnd(7 * MIB));
  expect(JSON.parse(largest.text).response.patch).toBeDefined();
  await expectHealthy();
});

test('a body of millions of values gets 413 without being parsed', async () => {
  for (const body of ['['.repeat(3 * MIB) + ']'.repeat(3 * MIB), `[${'{},'.repeat(2 * MIB)}{}]`]) {
    expect(await post(body)).toEqual({ status: 413, text: 'the body has more than 100000 values\n' });
  }
  await expectHealthy();
});

test('many large bodies at once stay under the memory cap, and leave room for a usual review', async () => {
  const body = Buffer.alloc(6 * MIB, ' ');
  const answers = Array.from({ length: 60 }, () => post(body, { end: false }).catch(() => ({ status: 408 })));

  // A client that is still sending can see its connection reset before it reads the refusal.
  await Promise.any(answers.map(async (answer) => expect((await answer).status).toBe(429)));
  await expectHealthy();
  await Promise.all(answers);

  await expectHealthy();
  await eventually(async () => (await post(review(newNode('worker-1')).padEnd(7 * MIB))).status === 200);
});

test('an odd object inside a valid review is admitted unchanged', async () => {
  const node = newNode('worker-1');
  const service = newService('web');
  const odd = [undefined, null, 7, 'text', [], {}, { metadata: null }, { kind: 'Pod', metadata: {}, spec: {} }];
  const oddNodes = [
    service,
    { ...node, spec: { taints: 'all' } },
    { ...node, status: 1 },
    newNode('../worker-1'),
    newNode(''),
  ];
  const oddServices = [
    node,
    { ...service, metadata: { annotations: [] } },
    { ...service, metadata: { finalizers: {} } },
  ];
  const nested = review('NESTED').replace('"NESTED"', '['.repeat(90_000) + ']'.repeat(90_000));

  for (const [path, objects] of Object.entries({ '/mutate/nodes': oddNodes, '/mutate/services': oddServices })) {
    for (const body of [nested, ...[...odd, ...objects].map((object) => review(object))]) {
      const { response } = JSON.parse((await post(body, { path })).text);
      expect(response).toEqual({ uid: '1', allowed: true });
    }
  }
  await expectHealthy();
});

test('slow clients are dropped, at every stage of a request, and hold no one else up', async () => {
  const head = 'POST /mutate/nodes HTTP/1.1\r\nhost: webhook\r\n';
  const dripping = (start) => {
    const socket = held(connect(server));
    socket.write(start);
    const drip = setInterval(() => socket.write('x'), 200);
    return socket.on('close', () => clearInterval(drip));
  };
  const slow = Array.from({ length: 25 }, () => [
    held(connectTcp(server)),
    held(connect(server)),
    dripping(`${head}x-slow: `),
    dripping(`${head}content-length: 60000\r\n\r\n`),
  ]).flat();

  await expectHealthy();

  await eventually(() => expect(slow.filter(({ destroyed }) => !destroyed).length).toBe(0), { timeoutMs: 25_000 });
});

test('idle connections past the limit of 1,000 make way for new ones', async () => {
  const idle = [];
  await mapInParallel([...Array(1_100).keys()], async () => {
    const socket = held(connect(server));
    socket.write('GET / HTTP/1.1\r\nhost: webhook\r\n\r\n');
    await once(socket, 'data');
    idle.push(socket);
  });

  await eventually(() => expect(idle.filter(({ destroyed }) => !destroyed)).toHaveLength(1_000));
  await expectHealthy();
});
