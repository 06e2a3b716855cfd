import { addAbortListener } from 'node:events';
import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { messageOf } from '../lib/errors.ts';
import { readBody, readChunks, request } from '../lib/http/request.ts';
import { LineSplitter } from '../lib/lines.ts';
import { pause, within } from '../lib/time.ts';
import type { ClientMetrics } from '../telemetry/metrics.ts';
import { ApiError } from './api-error.ts';
import type { Kubeconfig, RequestDefaults } from './kubeconfig.ts';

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
  metrics: ClientMetrics;
  /** Awaited before each request other than a watch. When it throws, the request is not sent. */
  throttle?: () => Promise<void>;
}

const TIMEOUT_MS = 20_000;
const MAX_RETRY_AFTER_S = 10;
const MAX_ATTEMPTS = 4;
/** A page of a list has up to 100 objects, and an API server takes no object over 3 MiB. */
const MAX_REPLY_MIB = 300;

/** JSON over kept-alive connections to one API server. */
export class Transport {
  readonly #options: TransportOptions;

  constructor(options: TransportOptions) {
    this.#options = options;
  }

  /** Only a 429 is retried here, since the server did not act on the request. Any other failure goes to the caller. */
  async send<T>(call: Call): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      const defaults = this.#options.kubeconfig.freshDefaults ?? (await this.#awaitDefaults(call));
      // The throttle may check that we still lead. It runs after the credential plugin, which can outlast the Lease.
      await this.#options.throttle?.();
      const { reply, text } = await this.#exchange(defaults, call);
      if (isSuccess(reply)) return this.#parse(call, text);
      if (reply.statusCode !== 429 || attempt === MAX_ATTEMPTS) throw this.#apiError(call, reply, text);
      await pause(retryAfterMs(reply), call.signal);
    }
  }

  /** Calls `onLine` with each line of a streamed reply, and resolves when the server ends it. */
  async stream(call: Call, onLine: (line: string) => void): Promise<void> {
    const defaults = this.#options.kubeconfig.freshDefaults ?? (await this.#awaitDefaults(call));
    const splitter = new LineSplitter();
    const { reply, text } = await this.#exchange(defaults, call, (chunk) => {
      for (const line of splitter.push(chunk)) onLine(line);
    });
    // Retry-After is obeyed here, because the caller's own back-off would retry much sooner.
    if (reply.statusCode === 429) await pause(retryAfterMs(reply), call.signal);
    if (!isSuccess(reply)) throw this.#apiError(call, reply, text);
  }

  /** A credential plugin may be slow, so the wait for it ends with the call's own signal or timeout. */
  async #awaitDefaults({ method, signal, timeoutMs }: Call): Promise<RequestDefaults> {
    const { name, kubeconfig, metrics } = this.#options;
    try {
      const reading = kubeconfig.requestDefaults();
      return await unlessAborted(signal, timeoutMs ? within(timeoutMs, 'getting credentials', reading) : reading);
    } catch (error) {
      metrics.apiRequests.inc({ api: name, method, code: 0 });
      throw new Error(`cannot call the ${name} API server: ${messageOf(error)}`, { cause: error });
    }
  }

  /** With `onChunk`, the body of a successful reply goes there, and not into `text`. */
  async #exchange(
    defaults: RequestDefaults,
    call: Call,
    onChunk?: (chunk: Buffer) => void,
  ): Promise<{ reply: IncomingMessage; text: string }> {
    const { name, kubeconfig, metrics } = this.#options;
    let code = 0;
    try {
      const reply = await open(defaults, call);
      if (reply.statusCode === 401) kubeconfig.expire(defaults);
      let text = '';
      if (onChunk && isSuccess(reply)) await readChunks(reply, onChunk);
      else text = (await readBody(reply, MAX_REPLY_MIB)).toString();
      code = reply.statusCode ?? 0;
      return { reply, text };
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

  #apiError(call: Call, { statusCode = 0 }: IncomingMessage, text: string): ApiError {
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

function unlessAborted<T>(signal: AbortSignal | undefined, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const listener = signal && addAbortListener(signal, () => reject(signal.reason));
    void work.then(resolve, reject).finally(() => listener?.[Symbol.dispose]());
  });
}

function open(defaults: RequestDefaults, call: Call): Promise<IncomingMessage> {
  const { method, path, body, accept = 'application/json', timeoutMs = TIMEOUT_MS, signal } = call;
  const headers: OutgoingHttpHeaders = { ...defaults.headers, accept, 'user-agent': 'underkube' };
  const text = body === undefined ? undefined : JSON.stringify(body);
  if (text) {
    headers['content-type'] = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    headers['content-length'] = Buffer.byteLength(text);
  }
  const options = { ...defaults.options, method, path: defaults.pathPrefix + path, headers, signal };
  return request(options, text, { totalMs: timeoutMs });
}
