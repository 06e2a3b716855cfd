import { spawn, type ChildProcess } from 'node:child_process';
import type { Socket as UdpSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer, isIPv6, type AddressInfo, type Server, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import type { SocketRequest } from './socket-source.ts';

/** Which node answered, and on which of its ports. */
export interface Answer {
  node: string;
  nodePort: number;
}

export interface Conversation {
  ask(): Promise<Answer>;
  close(): void;
}

const TCP_TIMEOUT_MS = 20_000;

/** The sockets of a user on the engine's machine. Each belongs to that network namespace, which has no route out. */
export class Traffic {
  readonly #source: ChildProcess;
  readonly #waiting = new Map<number, (error: string | undefined, socket: never) => void>();
  readonly #relays: Server[] = [];
  #requests = 0;

  /** `command` runs socket-source.ts in the namespace. */
  constructor([file = '', ...args]: string[]) {
    this.#source = spawn(file, args, { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] });
    this.#source.on('message', ({ id, error }: { id: number; error?: string }, socket) => {
      this.#waiting.get(id)?.(error, socket as never);
      this.#waiting.delete(id);
    });
  }

  /** A TCP connection that stays open. */
  async open(host: string, port: number, from?: string): Promise<Conversation> {
    const socket = await this.#socket<Socket>({ kind: 'connect', host, port, localAddress: from });
    const closed = new Promise<never>((_, reject) => {
      socket.on('error', reject).on('close', () => reject(new Error('the connection was closed')));
    });
    closed.catch(() => {});
    const ask = async (): Promise<Answer> => {
      socket.write('ping');
      const reply = once(socket, 'data', { signal: AbortSignal.timeout(TCP_TIMEOUT_MS) });
      return answerIn((await Promise.race([reply, closed]))[0], 'ping');
    };
    return { ask, close: () => socket.destroy() };
  }

  /** One exchange on a new TCP connection. */
  async tcp(host: string, port: number, from?: string): Promise<Answer> {
    const conversation = await this.open(host, port, from);
    return conversation.ask().finally(() => conversation.close());
  }

  /** One exchange from a new UDP port. */
  async udp(host: string, port: number, { from = '', text = 'ping', timeoutMs = 10_000 } = {}): Promise<Answer> {
    const socket = await this.bindUdp(from || (isIPv6(host) ? '::' : '0.0.0.0'), 0);
    try {
      socket.send(text, port, host);
      return answerIn((await once(socket, 'message', { signal: AbortSignal.timeout(timeoutMs) }))[0], text);
    } finally {
      socket.close();
    }
  }

  /** Makes an HTTPS port on the namespace's loopback reachable from the test and its API servers, and returns its URL. */
  async forwardHttps(port: number): Promise<string> {
    const relay = createServer((client) => {
      client.on('error', () => {});
      this.#socket<Socket>({ kind: 'connect', host: '127.0.0.1', port }).then(
        (server) => pipeline(client, server, client, () => {}),
        () => client.destroy(),
      );
    });
    this.#relays.push(relay);
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    return `https://127.0.0.1:${(relay.address() as AddressInfo).port}`;
  }

  listen(host: string, port: number): Promise<Server> {
    return this.#socket({ kind: 'listen', host, port });
  }

  bindUdp(host: string, port: number): Promise<UdpSocket> {
    return this.#socket({ kind: 'udp', host, port });
  }

  stop(): void {
    for (const relay of this.#relays) relay.close();
    this.#source.kill('SIGKILL');
  }

  #socket<T>(request: Omit<SocketRequest, 'id'>): Promise<T> {
    const id = ++this.#requests;
    return new Promise((resolve, reject) => {
      this.#waiting.set(id, (error, socket) =>
        socket ? resolve(socket) : reject(new Error(error ?? 'the connection was closed')),
      );
      this.#source.send({ id, ...request });
    });
  }
}

function answerIn(reply: Buffer, sent: string): Answer {
  const [node = '', nodePort, echo] = reply.toString().split(' ');
  if (echo !== sent) throw new Error(`${sent.length} bytes were sent, and ${echo?.length ?? 0} came back`);
  return { node, nodePort: Number(nodePort) };
}
