import { readFileSync } from 'node:fs';
import { Agent, type RequestOptions } from 'node:https';
import { dirname, resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import * as z from 'zod/mini';
import { messageOf } from '../lib/errors.ts';
import { parseYaml, readText } from '../lib/text-files.ts';
import { within } from '../lib/time.ts';
import type { Logger } from '../telemetry/log.ts';

export type KubeconfigSource = ({ file: string } | { text: string }) & {
  /** Replaces the kubeconfig's server. */
  server?: string;
  /** Trusted when the kubeconfig names no authority of its own. */
  defaultCaFile?: string;
  /** Refuses a kubeconfig that would run a program or read one of our files. */
  selfContained?: boolean;
};

/** All that a request needs to reach the server. */
export interface RequestDefaults {
  options: RequestOptions;
  headers: Record<string, string>;
  /** The server URL's own path, which proxies such as Rancher have. */
  pathPrefix: string;
}

const REFRESH_MS = 5_000;
const PLUGIN_TIMEOUT_MS = 30_000;

const field = z.nullish(z.string());
const named = <T extends Record<string, z.ZodMiniType>>(entry: T) =>
  z.nullish(z.array(z.object({ name: z.unknown(), ...entry })));

/** The fields that client-node takes on trust. It drops `tokenFile`, which is how client-go spells `token-file`. */
const Shape = z.object({
  clusters: named({ cluster: z.object({ server: z.string(), 'certificate-authority': field }) }),
  contexts: named({ context: z.object({ namespace: field }) }),
  users: named({
    user: z.nullish(
      z.object({ tokenFile: field, 'token-file': field, 'client-certificate': field, 'client-key': field }),
    ),
  }),
});

const NOT_SELF_CONTAINED = 'it names a file or a plugin; put the credentials inside it';

interface Loaded {
  text: string;
  config: KubeConfig;
  server: URL;
  tokenFile: string | undefined;
}

/** A kubeconfig that follows its file, and the tokens and certificates that it names, as they rotate. */
export class Kubeconfig {
  readonly #source: KubeconfigSource;
  readonly #log: Logger;
  #loaded: Loaded;
  #defaults: Promise<RequestDefaults> | undefined;
  #refreshAt = 0;
  #pool: { identity: string; agent: Agent } | undefined;

  /** Throws when the kubeconfig cannot be read or names no server. */
  static load(source: KubeconfigSource, log: Logger): Kubeconfig {
    return new Kubeconfig(source, parse(textOf(source), source), log);
  }

  private constructor(source: KubeconfigSource, loaded: Loaded, log: Logger) {
    this.#source = source;
    this.#loaded = loaded;
    this.#log = log;
  }

  /** Scheme, host and path of the server, safe to show. */
  get server(): string {
    const { origin, pathname } = this.#loaded.server;
    return origin + pathname.replace(/\/$/, '');
  }

  get namespace(): string | undefined {
    const { config } = this.#loaded;
    return config.getContextObject(config.getCurrentContext())?.namespace;
  }

  requestDefaults(): Promise<RequestDefaults> {
    if (!this.#defaults || performance.now() >= this.#refreshAt) {
      this.#refreshAt = performance.now() + REFRESH_MS;
      this.#defaults = within(PLUGIN_TIMEOUT_MS, 'getting credentials', this.#refresh());
    }
    return this.#defaults;
  }

  /** Makes the next request read the credentials again. */
  expire(): void {
    this.#refreshAt = 0;
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async #refresh(): Promise<RequestDefaults> {
    this.#reload();
    const { config, server, tokenFile } = this.#loaded;
    const headers: Record<string, string> = {};
    const given: RequestOptions = { headers };
    await config.applyToHTTPSOptions(given).catch((error: unknown) => {
      const { exec, authProvider } = config.getCurrentUser() ?? {};
      // Their errors quote what a plugin printed, and tenants can read ours.
      throw exec || authProvider ? new Error("the kubeconfig's credential plugin failed", { cause: error }) : error;
    });
    if (tokenFile) headers['Authorization'] = `Bearer ${readText(tokenFile).trim()}`;
    const agent = config.getCurrentCluster()?.proxyUrl ? given.agent : this.#agentFor(given);
    const { hostname, port } = urlToHttpOptions(server);
    return {
      options: { protocol: 'https:', hostname, port, agent, auth: given.auth },
      headers,
      pathPrefix: server.pathname.replace(/\/$/, ''),
    };
  }

  #reload(): void {
    try {
      const text = textOf(this.#source);
      if (text !== this.#loaded.text) this.#loaded = parse(text, this.#source);
    } catch (error) {
      this.#log.warn({ error: messageOf(error) }, 'the kubeconfig cannot be read; keeping the last good one');
    }
  }

  /** client-node's agent opens a connection per request. Ours is kept until the TLS material changes. */
  #agentFor({ ca, cert, key, servername, rejectUnauthorized }: RequestOptions): Agent {
    const { defaultCaFile } = this.#source;
    const material = { ca: ca ?? (defaultCaFile ? readFileSync(defaultCaFile) : undefined), cert, key };
    const identity = [material.ca, cert, key, servername, rejectUnauthorized].map(String).join('\n');
    if (this.#pool?.identity !== identity) {
      // The old agent's connections finish their requests and then idle out.
      const agent = new Agent({
        secureContext: createSecureContext(material),
        keepAlive: true,
        keepAliveMsecs: 15_000,
        timeout: 60_000,
        rejectUnauthorized: rejectUnauthorized ?? true,
        ...(servername && { servername }),
      });
      this.#pool = { identity, agent };
    }
    return this.#pool.agent;
  }
}

function textOf(source: KubeconfigSource): string {
  return 'file' in source ? readText(source.file) : source.text;
}

function checked(document: unknown): z.infer<typeof Shape> {
  const { data, error } = Shape.safeParse(document);
  if (data) return data;
  throw new Error(`not a kubeconfig: check ${error.issues[0]?.path.join('.') || 'that it is the right file'}`);
}

function parse(text: string, source: KubeconfigSource): Loaded {
  const document = parseYaml(text);
  const data = checked(document);
  // client-node reads this one as it loads, for every user.
  if (source.selfContained && data.users?.some(({ user }) => user?.['token-file'])) throw new Error(NOT_SELF_CONTAINED);
  const folder = 'file' in source ? dirname(resolve(source.file)) : '';
  const config = new KubeConfig();
  config.loadFromString(JSON.stringify(document));
  config.makePathsAbsolute(folder);

  const cluster = config.getCurrentCluster();
  if (!cluster) throw new Error('its current-context names no cluster');
  const user = config.getCurrentUser();
  if (!user) throw new Error('its current-context names no user');
  const address = source.server ?? cluster.server;
  const server = URL.parse(address.includes('://') ? address : `https://${address}`);
  if (server?.protocol !== 'https:') throw new Error('its server is not an https:// URL');
  const tokenFile = data.users?.find(({ name }) => name === user.name)?.user?.tokenFile || undefined;
  const reachesOut = user.exec || user.authProvider || user.certFile || user.keyFile || cluster.caFile || tokenFile;
  if (source.selfContained && reachesOut) throw new Error(NOT_SELF_CONTAINED);
  return { text, config, server, tokenFile: tokenFile && resolve(folder, tokenFile) };
}
