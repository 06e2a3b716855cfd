import type { Agent, IncomingMessage } from 'node:http';
import { urlToHttpOptions } from 'node:url';
import * as z from 'zod/mini';
import type { ProviderOptions } from '../../../cloud/provider.ts';
import { messageOf } from '../../../lib/errors.ts';
import { createAgent } from '../../../lib/http/agent.ts';
import { readBody, request } from '../../../lib/http/request.ts';
import { rateLimit } from '../../../lib/rate-limit.ts';
import { backoff, pause } from '../../../lib/time.ts';
import type { ClientMetrics } from '../../../telemetry/metrics.ts';
import type { Config } from '../config/config.ts';
import { CloudStackError, isRefusedWith } from './errors.ts';
import { sign } from './signature.ts';

export type Parameters = Record<string, string | number | boolean | readonly string[] | undefined>;

/** Nothing is sent once `signal` has aborted, or while `check` throws. */
export interface Lifetime {
  signal?: AbortSignal;
  check?: () => void;
}

const SILENCE_MS = 60_000;
const EXPIRY_MS = 600_000;
const MAX_READ_ATTEMPTS = 3;
const MAX_THROTTLED_MS = 120_000;
/** Also bounds memory: a reply that lists a rule's members is a few kilobytes for each VM. */
const MAX_CONNECTIONS = 8;

const Envelope = z.record(z.string(), z.record(z.string(), z.unknown()));

/** Signed requests to one CloudStack endpoint, within its rate limit. */
export class Connection {
  readonly config: Config;
  /** The largest page that the server allows, as far as is known. */
  pageSize = 500;
  readonly #metrics: ClientMetrics;
  readonly #env: ProviderOptions['env'];
  #agent: Promise<Agent> | undefined;
  #throttle: (() => Promise<void>) | undefined;
  #quietUntil = 0;

  constructor(config: Config, metrics: ClientMetrics, env: ProviderOptions['env'] = {}) {
    this.config = config;
    this.#metrics = metrics;
    this.#env = env;
  }

  /** Spreads requests evenly, a little below the limit that the server states. */
  limitTo(perSecond: number): void {
    this.#throttle ??= rateLimit(perSecond * 0.9, 1);
  }

  /**
   * The body of the reply. A 429 is waited out, since the command has not run. Otherwise only a read is sent again:
   * a write whose reply was lost may have been done.
   */
  async send(
    command: string,
    parameters: Parameters,
    { signal, check }: Lifetime = {},
  ): Promise<Record<string, unknown>> {
    const started = performance.now();
    for (let failures = 0; ;) {
      while (performance.now() < this.#quietUntil && !signal?.aborted) {
        await pause(this.#quietUntil - performance.now(), signal);
      }
      await this.#throttle?.();
      signal?.throwIfAborted();
      check?.();
      try {
        return await this.#exchange(command, parameters, signal);
      } catch (error) {
        if (isRefusedWith(error, 429) && performance.now() - started < MAX_THROTTLED_MS) {
          const wait = Number(/retry after \[?(\d+)/.exec(error.text)?.[1] ?? 1000);
          this.#quietUntil = performance.now() + Math.min(wait + 10, MAX_THROTTLED_MS);
          continue;
        }
        const repeatable = /^(list|query)/.test(command) && !(error instanceof CloudStackError);
        if (!repeatable || ++failures === MAX_READ_ATTEMPTS) throw error;
        await pause(backoff(failures, 50, 1000), signal);
      }
    }
  }

  /** Servers quote the caller's key in some errors. */
  redact(text: string): string {
    return text
      .replaceAll(this.config.secretKey, '[secret-key]')
      .replaceAll(this.config.apiKey, '[api-key]')
      .replace(/(signature\s*[=:]\s*)\S+/gi, '$1[signature]');
  }

  async #exchange(command: string, parameters: Parameters, signal?: AbortSignal): Promise<Record<string, unknown>> {
    const { host } = this.config.apiUrl;
    let code = 0;
    let text: string;
    try {
      const response = await this.#post(this.#form(command, parameters), signal);
      code = response.statusCode ?? 0;
      text = (await readBody(response)).toString();
    } catch (error) {
      throw new Error(`no reply from CloudStack at ${host} to ${command}: ${messageOf(error)}`, { cause: error });
    } finally {
      this.#metrics.apiRequests.inc({ api: 'cloudstack', method: 'POST', code });
    }
    const body = bodyOf(text);
    if (body?.errorcode)
      throw new CloudStackError(command, Number(body.errorcode), this.redact(String(body.errortext)));
    if (code === 429) throw new CloudStackError(command, code, 'too many requests');
    if (body && code === 200) return body;
    throw new Error(`${host} answered ${command} with HTTP ${code} and no CloudStack reply. Check api-url.`);
  }

  #form(command: string, parameters: Parameters): string {
    const signed: Record<string, string> = {
      command,
      response: 'json',
      apiKey: this.config.apiKey,
      signatureVersion: '3',
      expires: `${new Date(Date.now() + EXPIRY_MS).toISOString().slice(0, 19)}+0000`,
    };
    // A list becomes its items with commas between them, which is the server's form.
    for (const [name, value] of Object.entries(parameters)) if (value !== undefined) signed[name] = String(value);
    return new URLSearchParams({ ...signed, signature: sign(signed, this.config.secretKey) }).toString();
  }

  /** Always a POST: that keeps the key out of access logs, and some servers demand it. */
  async #post(form: string, signal?: AbortSignal): Promise<IncomingMessage> {
    const { apiUrl: server, verifyTls } = this.config;
    this.#agent ??= createAgent({ server, env: this.#env, tls: { insecure: !verifyTls }, maxSockets: MAX_CONNECTIONS });
    const headers = { 'content-type': 'application/x-www-form-urlencoded', 'user-agent': 'underkube' };
    const options = { ...urlToHttpOptions(server), method: 'POST', agent: await this.#agent, headers, signal };
    return request(options, form, { silenceMs: SILENCE_MS });
  }
}

/** A reply has one key, whose name varies with the command and the version. */
function bodyOf(text: string): Record<string, unknown> | undefined {
  try {
    const [only, ...others] = Object.values(Envelope.parse(JSON.parse(text)));
    return others.length === 0 ? only : undefined;
  } catch {
    return undefined;
  }
}
