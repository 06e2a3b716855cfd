import { once } from 'node:events';
import { createServer as createHttpServer, request, type IncomingMessage } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import ipaddr from 'ipaddr.js';
import { onTestFinished } from 'vitest';
import type { KeyPair } from '../../lab/pki.ts';

// Proxies for one test. Whatever host they are asked for, they connect to its port on 127.0.0.1.

/** This address reaches the machine itself, yet the proxy variables apply to it, as they never do to loopback. */
export const NOT_LOOPBACK = '0.0.0.0';

const USER = 'me';

export interface ProxyOptions {
  /** What it demands, with the user name `me`. */
  password?: string;
  /** For `https`. */
  keyPair?: KeyPair;
}

/** An HTTP proxy (RFC 9110, section 9.3.6, and RFC 9112, section 3.2.2), or a SOCKS 5 proxy (RFCs 1928 and 1929). */
export async function startProxy(scheme: 'http' | 'https' | 'socks5', { password, keyPair }: ProxyOptions = {}) {
  const proxy = {
    url: '',
    /** The host and port of each tunnel, and of each forwarded request. */
    targets: [] as string[],
    connections: 0,
    /** The status with which it answers CONNECT in place of opening a tunnel. */
    refusal: undefined as number | undefined,
  };
  const open = (client: Socket, target: string, greeting: string | Buffer): void => {
    proxy.targets.push(target);
    client.write(greeting);
    relay(client, Number(target.split(':').at(-1)));
  };
  const isAllowed = ({ headers }: IncomingMessage) =>
    !password || headers['proxy-authorization'] === `Basic ${btoa(`${USER}:${password}`)}`;

  const server =
    scheme === 'socks5'
      ? createServer((client) => void serveSocks(client, password, open).catch(() => client.destroy()))
      : (keyPair ? createHttpsServer(keyPair) : createHttpServer())
          .on('connect', (asked: IncomingMessage, client: Socket) => {
            const refusal = isAllowed(asked) ? proxy.refusal : 407;
            if (refusal) client.end(`HTTP/1.1 ${refusal} No\r\ncontent-length: 0\r\n\r\n`);
            else open(client, asked.url!, 'HTTP/1.1 200 OK\r\n\r\n');
          })
          .on('request', (asked, response) => {
            if (!isAllowed(asked)) return void response.writeHead(407).end();
            const { host, port, pathname, search } = new URL(asked.url!);
            proxy.targets.push(host);
            const { method, headers } = asked;
            const onward = request({ host: '127.0.0.1', port, path: pathname + search, method, headers }, (reply) =>
              reply.pipe(response.writeHead(reply.statusCode!, reply.headers)),
            );
            asked.pipe(onward.on('error', () => response.destroy()));
          });
  const port = await listen(server.on('connection', () => proxy.connections++));
  proxy.url = `${scheme}://${password ? `${USER}:${encodeURIComponent(password)}@` : ''}127.0.0.1:${port}`;
  return proxy;
}

/** Passes each connection to `host` on to a port of 127.0.0.1. Resolves with its own port. */
export function startRelay(host: '::1' | '127.0.0.1', to: number): Promise<number> {
  return listen(
    createServer((client) => relay(client, to)),
    host,
  );
}

/** Resolves with the port. The server and its connections end with the test. */
export async function listen(server: Server, host = '127.0.0.1'): Promise<number> {
  const sockets: Socket[] = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})));
  await once(server.listen(0, host), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return (server.address() as AddressInfo).port;
}

function relay(client: Socket, port: number): void {
  const server = connect({ host: '127.0.0.1', port, noDelay: true });
  for (const [from, to] of [
    [client, server],
    [server, client],
  ]) {
    from
      .on('error', () => {})
      .on('close', () => to.end())
      .pipe(to);
  }
}

/** A client waits for the answer to each message, so each message is one chunk. */
async function serveSocks(
  client: Socket,
  password: string | undefined,
  open: (client: Socket, target: string, greeting: Buffer) => void,
) {
  const next = async (): Promise<Buffer> => (await once(client, 'data'))[0];
  await next();
  client.write(Buffer.of(5, password ? 2 : 0));
  if (password) {
    const expected = Buffer.from([1, USER.length, ...Buffer.from(USER), password.length, ...Buffer.from(password)]);
    if (!(await next()).equals(expected)) return void client.end(Buffer.of(1, 1));
    client.write(Buffer.of(1, 0));
  }
  const asked = await next();
  const isName = asked[3] === 3;
  const host = isName ? asked.subarray(5, -2).toString() : ipaddr.fromByteArray([...asked.subarray(4, -2)]).toString();
  open(client, `${host}:${asked.readUInt16BE(asked.length - 2)}`, Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
}
