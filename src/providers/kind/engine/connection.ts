import { readFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { join } from 'node:path';
import * as z from 'zod/mini';
import { KnownError } from '../../../events/errors.ts';
import { messageOf } from '../../../lib/errors.ts';
import { readBody, request } from '../../../lib/http/request.ts';
import type { EngineEndpoint } from './endpoints.ts';

export interface EngineCall {
  method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  path: string;
  query?: Record<string, string>;
  /** A Buffer is a tar archive; anything else is sent as JSON. */
  body?: unknown;
  /** How long the engine may be silent. 0 is for ever. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** An engine that has answered. */
export interface EngineInfo {
  endpoint: EngineEndpoint;
  product: 'docker' | 'podman';
  version: string;
  apiVersion: string;
}

/** The engine's own refusal of a request. */
export class EngineError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function isNotFound(error: unknown): boolean {
  return error instanceof EngineError && error.status === 404;
}

const TIMEOUT_MS = 120_000;
const GREETING_TIMEOUT_MS = 15_000;
const PREFERRED_API_VERSION = '1.44';

const Version = z.object({
  Version: z.string(),
  ApiVersion: z.string().check(z.regex(/^\d+\.\d+$/)),
  MinAPIVersion: z.optional(z.string()),
  Components: z.nullish(z.array(z.object({ Name: z.string() }))),
});

/** The API version nearest to the one that this client was written for, among those that the engine takes. */
export function negotiate(newest: string, oldest = '0.0'): string {
  const isBefore = (a: string, b: string): boolean => a.localeCompare(b, 'en', { numeric: true }) < 0;
  if (isBefore(newest, PREFERRED_API_VERSION)) return newest;
  return isBefore(PREFERRED_API_VERSION, oldest) ? oldest : PREFERRED_API_VERSION;
}

/** HTTP to the first of some endpoints that answers, and from then on to that one alone. */
export class EngineConnection {
  #endpoints: EngineEndpoint[];
  #info: Promise<EngineInfo> | undefined;

  constructor(endpoints: EngineEndpoint[]) {
    this.#endpoints = endpoints;
  }

  info(): Promise<EngineInfo> {
    this.#info ??= this.#greet().catch((error: unknown) => {
      this.#info = undefined;
      throw error;
    });
    return this.#info;
  }

  async send(call: EngineCall): Promise<Buffer> {
    return readBody(await this.stream(call));
  }

  /** Resolves with a successful reply as soon as its headers have come. */
  async stream(call: EngineCall): Promise<IncomingMessage> {
    const { endpoint, apiVersion } = await this.info();
    try {
      return await exchange(endpoint, { ...call, path: `/v${apiVersion}${call.path}` });
    } catch (error) {
      if (error instanceof EngineError || call.signal?.aborted) throw error;
      // It may come back as another version.
      this.#info = undefined;
      throw unreachable([`${endpoint.address} (${causeOf(error)})`], error);
    }
  }

  async #greet(): Promise<EngineInfo> {
    const failures: string[] = [];
    for (const endpoint of this.#endpoints) {
      try {
        const reply = await exchange(endpoint, { method: 'GET', path: '/version', timeoutMs: GREETING_TIMEOUT_MS });
        const { data } = Version.safeParse(await readJson(reply).catch(() => undefined));
        if (!data) throw new Error('not the Docker Engine API');
        this.#endpoints = [endpoint];
        return {
          endpoint,
          product: data.Components?.some(({ Name }) => Name.startsWith('Podman')) ? 'podman' : 'docker',
          version: data.Version,
          apiVersion: negotiate(data.ApiVersion, data.MinAPIVersion),
        };
      } catch (error) {
        failures.push(`${endpoint.address} (${causeOf(error)})`);
      }
    }
    throw unreachable(failures);
  }
}

function unreachable(failures: string[], cause?: unknown): KnownError {
  const fix = 'Start Docker, or "podman system service --time=0", or name the engine with DOCKER_HOST.';
  const message = `No container engine answers at ${failures.join(', ')}. ${fix}`;
  return new KnownError({ reason: 'EngineUnreachable', message }, { cause });
}

function causeOf(error: unknown): string {
  const message = messageOf(error);
  if (message.startsWith('connect ENOENT')) return 'no such socket';
  return message.startsWith('connect EACCES') ? 'this user may not use the socket' : message;
}

async function exchange({ connect, certificates }: EngineEndpoint, call: EngineCall): Promise<IncomingMessage> {
  const { method, query, body, signal, timeoutMs = TIMEOUT_MS } = call;
  const isArchive = Buffer.isBuffer(body);
  const options = {
    ...connect,
    method,
    path: query ? `${call.path}?${new URLSearchParams(query).toString()}` : call.path,
    headers: { 'content-type': isArchive ? 'application/x-tar' : 'application/json', 'user-agent': 'underkube' },
    // A local connection costs nothing to open, and a new one cannot have been closed by the engine meanwhile.
    agent: false,
    signal,
  };
  const pem = (name: string): Buffer => readFileSync(join(certificates ?? '', `${name}.pem`));
  const tls = certificates && { protocol: 'https:', ca: pem('ca'), cert: pem('cert'), key: pem('key') };
  const reply = await request({ ...options, ...tls }, isArchive ? body : JSON.stringify(body), {
    silenceMs: timeoutMs,
  });
  const { statusCode = 0 } = reply;
  if (statusCode < 400) return reply;
  throw new EngineError(statusCode, complaintIn(String(await readBody(reply))) || `HTTP ${statusCode}`);
}

async function readJson(reply: IncomingMessage): Promise<unknown> {
  return JSON.parse(String(await readBody(reply)));
}

function complaintIn(body: string): string {
  try {
    return z.object({ message: z.string() }).parse(JSON.parse(body)).message;
  } catch {
    return body.trim().slice(0, 200);
  }
}
