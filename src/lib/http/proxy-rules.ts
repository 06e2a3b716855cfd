import { canonicalCidr, canonicalIp, isWithin } from '../ip.ts';

// Which proxy a request goes through. The rules are those of Go's golang.org/x/net/http/httpproxy.

export type Environment = Readonly<Record<string, string | undefined>>;

const PROXY_SCHEME = /^(https?|socks(4a?|5h?)?):$/;

/** `setting` names the text's source in the error, which never quotes the text, since it may hold a password. */
export function parseProxyUrl(text: string, setting: string): URL {
  const url = URL.parse(text.includes('://') ? text : `http://${text}`);
  if (url?.hostname && PROXY_SCHEME.test(url.protocol)) return url;
  throw new Error(`${setting} is not an http://, https:// or socks5:// URL`);
}

/** The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose for this server, if any. */
export function proxyFromEnvironment(server: URL, env: Environment): URL | undefined {
  const read = (name: string): string => (env[name] || env[name.toLowerCase()] || '').trim();
  const isTls = server.protocol === 'https:';
  const variable = isTls ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const host = hostOf(server);
  const port = server.port || (isTls ? '443' : '80');
  if (!read(variable) || isLoopback(host)) return undefined;
  const exclusions = read('NO_PROXY').toLowerCase().split(',');
  if (exclusions.some((entry) => excludes(entry.trim(), host, port))) return undefined;
  return parseProxyUrl(read(variable), variable);
}

/** A URL's host name or address, without the brackets of IPv6. */
export function hostOf({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, '');
}

function isLoopback(host: string): boolean {
  const ip = canonicalIp(host);
  return ip ? isWithin(ip, ['127.0.0.0/8', '::1/128']) : host === 'localhost';
}

/** Whether one entry of NO_PROXY names the server. No name is resolved, so only addresses match addresses. */
function excludes(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  const ip = canonicalIp(host);
  const cidr = canonicalCidr(entry);
  if (cidr) return ip !== undefined && isWithin(ip, [cidr]);

  const [, bracketed, plain, entryPort] = /^(?:\[(.*)\]|([^:]*)):(\d*)$/.exec(entry) ?? [];
  const name = bracketed ?? plain ?? entry;
  if (!name || (entryPort && entryPort !== port)) return false;
  if (ip) return canonicalIp(name) === ip;
  // `example.com` covers the domain and its subdomains. `.example.com` and `*.example.com` cover only the subdomains.
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}
