import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

export type Family = 'IPv4' | 'IPv6';

/** The canonical form of an IP address. It is undefined for any other text, and for an IPv6 address with a zone. */
export function canonicalIp(text: string): string | undefined {
  // ipaddr.js alone would take lax forms such as 010.1 for IPv4.
  const version = text.includes('%') ? 0 : isIP(text);
  if (version === 0) return undefined;
  return version === 4 ? text : ipaddr.process(text).toString();
}

/** The canonical form of a CIDR, with its host bits cleared, or undefined for any other text. */
export function canonicalCidr(text: string): string | undefined {
  const [, address = '', bits] = /^([^/%]+)\/(\d{1,3})$/.exec(text) ?? [];
  if (!isIP(address) || !ipaddr.isValidCIDR(text)) return undefined;
  const network = (isIP(address) === 4 ? ipaddr.IPv4 : ipaddr.IPv6).networkAddressFromCIDR(text);
  return `${network.toString()}/${Number(bits)}`;
}

/** The family of a canonical address or CIDR. */
export function familyOf(address: string): Family {
  return address.includes(':') ? 'IPv6' : 'IPv4';
}

export function isWithin(ip: string, cidrs: readonly string[]): boolean {
  return cidrs.some((cidr) => familyOf(cidr) === familyOf(ip) && ipaddr.parse(ip).match(ipaddr.parseCIDR(cidr)));
}

/** Whether every address of the canonical CIDR `inner` is in `outer`. */
export function containsCidr(outer: string, inner: string): boolean {
  const [address = '', bits] = inner.split('/');
  return Number(outer.split('/')[1]) <= Number(bits) && isWithin(address, [outer]);
}

/** Whether another host could reach a machine at this address. */
export function isRoutable(ip: string): boolean {
  return !['unspecified', 'loopback', 'linkLocal', 'multicast', 'broadcast'].includes(ipaddr.parse(ip).range());
}
