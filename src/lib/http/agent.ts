import * as http from 'node:http';
import * as https from 'node:https';
import { hostOf, proxyFromEnvironment, type Environment } from './proxy-rules.ts';
import { systemAuthorities, tlsOptions, type TlsSettings } from './trust.ts';

export interface AgentSettings {
  server: URL;
  /** The environment variables, which may name a proxy and the system's certificate authorities. */
  env: Environment;
  /** A proxy that overrides the environment's, and is used even for a server on loopback. */
  proxy?: URL;
  tls: TlsSettings;
  maxSockets?: number;
}

const KEEP_ALIVE = { keepAlive: true, keepAliveMsecs: 15_000, timeout: 60_000 };

/** A pool of kept-alive connections to one server, directly or through a proxy. */
export async function createAgent(settings: AgentSettings): Promise<http.Agent> {
  const { server, env, tls, maxSockets, proxy = proxyFromEnvironment(server, env) } = settings;
  const isTls = server.protocol === 'https:';
  const systemCa = (): string => (tls.insecure ? '' : systemAuthorities(env));
  const pool = { ...KEEP_ALIVE, maxSockets };
  const options = isTls ? { ...pool, ...tlsOptions(hostOf(server), { ...tls, ca: tls.ca ?? systemCa() }) } : pool;
  if (!proxy) return isTls ? new https.Agent(options) : new http.Agent(options);

  // Go gives an https:// proxy the server's TLS settings. A proxy that the system's authorities signed is trusted too.
  const proxyTls =
    proxy.protocol === 'https:'
      ? tlsOptions(hostOf(proxy), { ...tls, serverName: undefined, ca: `${tls.ca ?? ''}\n${systemCa()}` })
      : {};
  // Loaded only here, so that a process with no proxy spends no memory on those libraries.
  const { proxyAgent } = await import('./proxy-agent.ts');
  return proxyAgent(server, { url: proxy, tls: proxyTls }, options);
}
