import { once } from 'node:events';
import { Agent, createServer, type RequestListener } from 'node:http';
import { Readable } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { eventually } from '../../../lab/waits.ts';
import { readBody, request, type Timeouts } from '../../../src/lib/http/request.ts';
import { linesOf } from '../../../src/lib/lines.ts';

async function serve(listener: RequestListener) {
  const server = createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const agent = new Agent({ keepAlive: true });
  const options = { host: '127.0.0.1', port: server.address().port, agent };
  const get = async (path: string, timeouts: Timeouts = {}) =>
    readBody(await request({ ...options, path }, undefined, timeouts), 1);
  return { get, agent };
}

test('a reply is read whole up to the limit, and refused past it', async () => {
  const { get } = await serve(({ url }, response) => response.end(Buffer.alloc(Number(url!.slice(1)))));

  for (const size of [0, 1, 2 ** 20]) expect((await get(`/${size}`)).length).toBe(size);
  await expect(get(`/${2 ** 20 + 1}`)).rejects.toThrow('the reply is larger than the limit of 1 MiB');
});

test('a reply that is cut short is an error', async () => {
  const { get } = await serve((_, response) => response.write('half', () => response.destroy()));

  await expect(get('/')).rejects.toThrow('aborted');
});

test.for([{ totalMs: 100 }, { silenceMs: 100 }])('%o holds before the headers and after them', async (timeouts) => {
  const { get } = await serve(({ url }, response) => url === '/begun' && response.write('half'));

  for (const path of ['/silent', '/begun']) await expect(get(path, timeouts)).rejects.toThrow('timed out after 0.1 s');
});

test('a server that trickles for ever meets the total timeout', async () => {
  const { get } = await serve((_, response) => {
    const timer = setInterval(() => response.write('.'), 10);
    response.on('close', () => clearInterval(timer));
  });

  await expect(get('/', { totalMs: 200 })).rejects.toThrow('timed out after 0.2 s');
});

test('a timeout closes the idle connections too', async () => {
  const { get, agent } = await serve(({ url }, response) => url === '/' && response.end());
  const idle = () => Object.values(agent.freeSockets).flat();
  await Promise.all([get('/'), get('/')]);
  await eventually(() => idle().length === 2);

  await expect(get('/silent', { totalMs: 50 })).rejects.toThrow('timed out');

  expect(idle().filter((socket) => !socket!.destroyed)).toEqual([]);
});

test('lines are whole when each byte comes alone, and the last needs no line feed', async () => {
  const bytes = [...Buffer.from('zwölf\n\n \n€\nlast')].map((byte) => Buffer.of(byte));

  expect(await Readable.from(linesOf(Readable.from(bytes))).toArray()).toEqual(['zwölf', '€', 'last']);
});
