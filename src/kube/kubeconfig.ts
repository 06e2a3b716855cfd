import type { Agent, OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { urlToHttpOptions } from 'node:url';
import { messageOf } from '../lib/errors.ts';
import { createAgent } from '../lib/http/agent.ts';
import { systemBundle, type TlsSettings } from '../lib/http/trust.ts';
import { readText } from '../lib/text-files.ts';
import type { Logger } from '../telemetry/log.ts';
import type { IssuedCredential } from './credentials/credential.ts';
import { parseKubeconfig, type CurrentContext, type KubeconfigSource } from './kubeconfig-context.ts';

export type { KubeconfigSource };

/** All that a request needs to reach the API server and to authenticate. */
export interface RequestDefaults {
  options: RequestOptions;
  headers: OutgoingHttpHeaders;
  /** The server URL's own path, which proxies such as Rancher have. */
  pathPrefix: string;
  /** The credential from an exec plugin or auth provider that these defaults were made with. */
  issued: IssuedCredential | undefined;
}

const REFRESH_MS = 5_000;

/** A kubeconfig that follows its file, and the tokens and certificates that it names, as they rotate. */
export class Kubeconfig {
  readonly #source: KubeconfigSource;
  readonly #log: Logger;
  readonly #closed = new AbortController();
  #text: string;
  #context: CurrentContext;
  #issued: IssuedCredential | undefined;
  /** The most recent request defaults that were successfully made from this context. */
  #lastGood: RequestDefaults | undefined;
  /** The latest refresh. It is kept even if it failed, so that a broken plugin is not run for every request. */
  #refresh: Promise<RequestDefaults> | undefined;
  #state: 'refreshing' | 'good' | 'failed' = 'failed';
  #refreshAt = 0;
  #pool: { identity: string; agent: Agent } | undefined;

  /** Throws when the kubeconfig cannot be read or names no server. */
  static load(source: KubeconfigSource, log: Logger): Kubeconfig {
    return new Kubeconfig(source, textOf(source), log);
  }

  private constructor(source: KubeconfigSource, text: string, log: Logger) {
    this.#source = source;
    this.#text = text;
    this.#context = parseKubeconfig(text, source);
    this.#log = log;
  }

  /** Scheme, host and path of the server, safe to show. */
  get server(): string {
    const { server } = this.#context;
    return server.origin + pathPrefixOf(server);
  }

  get namespace(): string | undefined {
    return this.#context.namespace;
  }

  /** What `requestDefaults` would give, when that needs no waiting. */
  get freshDefaults(): RequestDefaults | undefined {
    return this.#state === 'good' && performance.now() < this.#refreshAt ? this.#lastGood : undefined;
  }

  /** Reads the files again, and runs the plugin, when they are due. Callers at the same time share that work. */
  requestDefaults(): Promise<RequestDefaults> {
    if (this.#refresh && (this.#state === 'refreshing' || performance.now() < this.#refreshAt)) return this.#refresh;
    this.#state = 'refreshing';
    this.#refresh = this.#read();
    this.#refresh.then(
      ({ issued }) => this.#settle('good', (issued?.expiresAt ?? Infinity) - Date.now()),
      () => this.#settle('failed', Infinity),
    );
    return this.#refresh;
  }

  /**
   * Makes the next request read the files again. Given the defaults that the API server answered with 401, it also has
   * the plugin run again, unless their credential has been replaced since.
   */
  expire(rejected?: RequestDefaults): void {
    if (rejected?.issued === this.#issued) this.#issued = undefined;
    if (this.#state === 'good') this.#refreshAt = 0;
  }

  /** Ends every connection, and a plugin that is running. */
  close(): void {
    this.#closed.abort();
    this.#pool?.agent.destroy();
  }

  #settle(state: 'good' | 'failed', validForMs: number): void {
    this.#state = state;
    this.#refreshAt = performance.now() + Math.min(validForMs, REFRESH_MS);
  }

  async #read(): Promise<RequestDefaults> {
    this.#reload();
    const issued = await this.#issue();
    try {
      this.#lastGood = await this.#assemble(issued);
    } catch (error) {
      // A rotation can be caught between two files, as with a new certificate beside the old key.
      if (!this.#lastGood || this.#lastGood.issued !== issued) {
        this.#issued = undefined;
        throw error;
      }
      this.#log.warn({ error: messageOf(error) }, "the kubeconfig's files are unusable; keeping the last good ones");
    }
    return this.#lastGood;
  }

  #reload(): void {
    try {
      const text = textOf(this.#source);
      if (text === this.#text) return;
      this.#context = parseKubeconfig(text, this.#source);
      this.#text = text;
      this.#issued = this.#lastGood = undefined;
    } catch (error) {
      this.#log.warn({ error: messageOf(error) }, 'the kubeconfig cannot be read; keeping the last good one');
    }
  }

  async #issue(): Promise<IssuedCredential | undefined> {
    if (this.#issued && Date.now() < this.#issued.expiresAt) return this.#issued;
    try {
      this.#issued = await this.#context.issuer?.(this.#closed.signal);
      return this.#issued;
    } catch (error) {
      throw new Error(`the kubeconfig's credential plugin failed: ${messageOf(error)}`, { cause: error });
    }
  }

  async #assemble(issued: IssuedCredential | undefined): Promise<RequestDefaults> {
    const { server, config, tokenFile, impersonation } = this.#context;
    const headers = { ...impersonation };
    const own: RequestOptions = { headers };
    await config.applyToHTTPSOptions(own);
    const token = issued?.token ?? (tokenFile && readToken(tokenFile, { isOptional: 'Authorization' in headers }));
    if (token) headers['Authorization'] = `Bearer ${token}`;
    const agent = await this.#agentFor({
      ca: pemOf(own.ca),
      cert: issued?.cert ?? pemOf(own.cert),
      key: issued?.key ?? pemOf(own.key),
      serverName: own.servername,
      insecure: own.rejectUnauthorized === false,
    });
    const { protocol, hostname, port, auth } = urlToHttpOptions(server);
    const options = { protocol, hostname, port, agent, auth: own.auth ?? auth };
    return { options, headers, pathPrefix: pathPrefixOf(server), issued };
  }

  /** client-node's agent opens a connection for each request. This one is kept until the server or the TLS settings change. */
  async #agentFor(tls: TlsSettings): Promise<Agent> {
    const { server, proxy } = this.#context;
    const { env = {} } = this.#source;
    // The system's bundle may rotate like the kubeconfig's own files.
    const identity = JSON.stringify([server.origin, proxy, tls]) + (tls.ca ? '' : systemBundle(env));
    // The old agent's connections finish their requests and then idle out.
    if (this.#pool?.identity !== identity)
      this.#pool = { identity, agent: await createAgent({ server, proxy, env, tls }) };
    return this.#pool.agent;
  }
}

function textOf(source: KubeconfigSource): string {
  return 'file' in source ? readText(source.file) : source.text;
}

/** client-node gives each certificate and key as a Buffer. */
function pemOf(material: unknown): string | undefined {
  return Buffer.isBuffer(material) ? material.toString() : undefined;
}

function pathPrefixOf({ pathname }: URL): string {
  return pathname.replace(/\/$/, '');
}

/** As in client-go, `tokenFile` wins over `token`, which serves only while the file cannot be read. */
function readToken(file: string, { isOptional }: { isOptional: boolean }): string | undefined {
  try {
    const token = readText(file).trim();
    if (!token) throw new Error(`${file} is empty`);
    return token;
  } catch (error) {
    if (isOptional) return undefined;
    throw error;
  }
}
