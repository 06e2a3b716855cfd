import type { AgentOptions, ClientRequest } from 'node:http';
import type { Socket } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { Agent, type AgentConnectOpts } from 'agent-base';
import { HttpProxyAgent } from 'http-proxy-agent';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { SocksProxyAgent } from 'socks-proxy-agent';
import { messageOf } from '../errors.ts';
import { within } from '../time.ts';

export interface Proxy {
  url: URL;
  /** The TLS settings of the connection to the proxy itself. */
  tls: ConnectionOptions;
}

/** Shorter than a request's own timeout, so that the error names the proxy. */
const CONNECT_TIMEOUT_MS = 15_000;

/** As in Go, an HTTP proxy is asked to forward plain HTTP, and all else goes through a tunnel. */
export function proxyAgent(server: URL, proxy: Proxy, options: AgentOptions): Agent {
  const isForwarded = server.protocol === 'http:' && !isSocks(proxy);
  const agent = isForwarded
    ? new ForwardingAgent(proxy.url, { ...options, ...proxy.tls })
    : new TunnelAgent(proxy, options);
  // Otherwise the agent would find its protocol from a stack trace, for each request.
  agent.protocol = server.protocol;
  return agent;
}

class ForwardingAgent extends HttpProxyAgent<string> {
  override connect(...args: Parameters<HttpProxyAgent<string>['connect']>): Promise<Socket> {
    return super.connect(...args).catch((error: unknown) => {
      throw proxyError(this.proxy, error);
    });
  }
}

/** Pools tunnels through a proxy. The libraries' agents only open each tunnel, under a timeout that they lack themselves. */
class TunnelAgent extends Agent {
  readonly #proxy: Proxy;

  constructor(proxy: Proxy, options: AgentOptions) {
    super(options);
    this.#proxy = proxy;
  }

  async connect(request: ClientRequest, options: AgentConnectOpts): Promise<Socket> {
    const abandon = new AbortController();
    const opening = isSocks(this.#proxy)
      ? this.#openBySocks(request, options)
      : this.#openByConnect(request, options, abandon.signal);
    try {
      const socket = await within(CONNECT_TIMEOUT_MS, 'opening a tunnel', opening);
      return socket.setNoDelay().setTimeout(options.timeout ?? 0);
    } catch (error) {
      abandon.abort();
      opening.then((late) => late.destroy()).catch(() => {});
      throw proxyError(this.#proxy.url, error);
    }
  }

  #openBySocks(request: ClientRequest, options: AgentConnectOpts): Promise<Socket> {
    // Go has a socks5:// proxy resolve the server's name, which this library spells socks5h://.
    return new SocksProxyAgent(this.#proxy.url.href.replace(/^socks5:/, 'socks5h:')).connect(request, options);
  }

  async #openByConnect(request: ClientRequest, options: AgentConnectOpts, signal: AbortSignal): Promise<Socket> {
    const { url, tls } = this.#proxy;
    // The library would pass a refusal on as the server's own reply, and a proxy's 403 would look like missing RBAC.
    request.once('proxyConnect', ({ statusCode }: { statusCode: number }) => {
      if (statusCode !== 200) throw new Error(`it answered CONNECT with HTTP ${statusCode}`);
    });
    return new HttpsProxyAgent(url, { ...tls, keepAlive: true, signal }).connect(request, options);
  }
}

function isSocks({ url }: Proxy): boolean {
  return url.protocol.startsWith('socks');
}

/** The error has no `code`, so that callers never mistake a proxy that is down for a server that is gone. */
function proxyError({ protocol, host }: URL, cause: unknown): Error {
  return new Error(`the proxy ${protocol}//${host} failed: ${messageOf(cause)}`, { cause });
}
