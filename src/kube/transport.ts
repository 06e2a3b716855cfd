import type { ClientRequest, IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import { messageOf } from '../telemetry/log.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { ApiError } from './api-error.ts';
import type { Endpoint, Kubeconfig } from './kubeconfig.ts';
import { pause } from '../lib/time.ts';

export interface Call {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  body?: unknown;
  accept?: string;
  /** Covers the whole exchange, the body included. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

export interface TransportOptions {
  /** Names the server in errors and metrics: `tenant` or `infra`. */
  name: string;
  kubeconfig: Kubeconfig;
  metrics: Metrics;
  /** Awaited before each request other than a watch. When it throws, the request is not sent. */
  throttle?: () => Promise<void>;
}

const TIMEOUT_MS = 20_000;
const MAX_RETRY_AFTER_S = 10;
const MAX_ATTEMPTS = 4;
/** An API server takes no object over 3 MiB, so only something else sends a longer line. */
const MAX_LINE_LENGTH = 16 * 1024 * 1024;

/** JSON over kept-alive HTTPS connections to one API server. */
export class Transport {
  readonly #options: TransportOptions;

  constructor(options: TransportOptions) {
    this.#options = options;
  }

  /** Only a 429 is retried here, since nothing was done. Any other failure is the caller's to judge. */
  async send<T>(call: Call): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      await this.#options.throttle?.();
      let text = '';
      const response = await this.#exchange(call, (chunk) => (text += chunk));
      if (isSuccess(response)) return this.#parse(call, text);
      if (response.statusCode !== 429 || attempt === MAX_ATTEMPTS) throw this.#refusal(call, response, text);
      await pause(retryAfterMs(response), call.signal);
    }
  }

  /** Calls `onLine` with each line of a streamed reply, and resolves when the server ends it. */
  async stream(call: Call, onLine: (line: string) => void): Promise<void> {
    let rest = '';
    const response = await this.#exchange(call, (chunk, reply) => {
      let start = 0;
      for (let end = chunk.indexOf('\n'); end >= 0 && isSuccess(reply); end = chunk.indexOf('\n', start)) {
        const line = rest + chunk.slice(start, end);
        rest = '';
        start = end + 1;
        onLine(line);
      }
      rest += chunk.slice(start);
      if (rest.length > MAX_LINE_LENGTH) throw new Error(`a line is longer than ${MAX_LINE_LENGTH} characters`);
    });
    // The caller's own back-off starts far shorter.
    if (response.statusCode === 429) await pause(retryAfterMs(response), call.signal);
    if (!isSuccess(response)) throw this.#refusal(call, response, rest);
  }

  async #exchange(call: Call, onChunk: (chunk: string, reply: IncomingMessage) => void): Promise<IncomingMessage> {
    const { name, kubeconfig, metrics } = this.#options;
    let code = 0;
    try {
      const response = await receive(await kubeconfig.endpoint(), call, onChunk);
      code = response.statusCode ?? 0;
      return response;
    } catch (error) {
      if (error instanceof ApiError) throw error;
      throw new Error(`no reply from the ${name} API server: ${messageOf(error)}`, { cause: error });
    } finally {
      metrics.apiRequests.inc({ api: name, method: call.method, code });
    }
  }

  /** The parser's own message would quote the reply, which may be a Secret. */
  #parse<T>(call: Call, text: string): T {
    try {
      return JSON.parse(text);
    } catch {
      throw new Error(`${this.#describe(call)}: the reply is not JSON`);
    }
  }

  #describe({ method, path }: Call): string {
    return `${method} ${path.split('?')[0]} on the ${this.#options.name} API server`;
  }

  #refusal(call: Call, { statusCode = 0 }: IncomingMessage, text: string): ApiError {
    if (statusCode === 401) this.#options.kubeconfig.expire();
    const what = this.#describe(call);
    try {
      return new ApiError(statusCode, JSON.parse(text), what);
    } catch {
      return new ApiError(statusCode, undefined, what);
    }
  }
}

function isSuccess({ statusCode = 0 }: IncomingMessage): boolean {
  return statusCode >= 200 && statusCode < 300;
}

function retryAfterMs({ headers }: IncomingMessage): number {
  return Math.min(Math.max(Number(headers['retry-after']) || 1, 1), MAX_RETRY_AFTER_S) * 1000;
}

/** When one connection has died in silence, so have its idle fellows, and each would cost a request its whole timeout. */
function closeIdle({ options: { agent } }: Endpoint): void {
  if (agent instanceof Agent) for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
}

function open(endpoint: Endpoint, { method, path, body, accept, signal }: Call): ClientRequest {
  const headers: Record<string, string | number> = {
    ...endpoint.headers,
    accept: accept ?? 'application/json',
    'user-agent': 'underkube',
  };
  const text = body === undefined ? undefined : JSON.stringify(body);
  if (text) {
    headers['content-type'] = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    headers['content-length'] = Buffer.byteLength(text);
  }
  return request({ ...endpoint.options, method, path: endpoint.pathPrefix + path, headers, signal }).end(text);
}

function receive(
  endpoint: Endpoint,
  call: Call,
  onChunk: (chunk: string, reply: IncomingMessage) => void,
): Promise<IncomingMessage> {
  const { timeoutMs = TIMEOUT_MS } = call;
  const outgoing = open(endpoint, call);
  return new Promise((resolve, reject) => {
    const fail = (error: unknown): void => {
      clearTimeout(deadline);
      reject(error);
      outgoing.destroy();
    };
    const deadline = setTimeout(() => {
      closeIdle(endpoint);
      fail(new Error(`timed out after ${timeoutMs / 1000} s`));
    }, timeoutMs);
    outgoing.on('error', fail).on('response', (reply) => {
      reply.setEncoding('utf8').on('error', fail);
      reply.on('data', (chunk: string) => {
        try {
          if (!outgoing.destroyed) onChunk(chunk, reply);
        } catch (error) {
          fail(error);
        }
      });
      reply.on('end', () => {
        clearTimeout(deadline);
        resolve(reply);
      });
    });
  });
}
