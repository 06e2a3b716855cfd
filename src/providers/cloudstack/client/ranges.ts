import { canonicalCidr, familyOf, isWithin } from '../../../lib/ip.ts';

/** Who may connect: canonical IPv4 CIDRs in sorted order. Empty is nobody, unlike in CloudStack, where it is everyone. */
export type Ranges = readonly string[];

const ALL = '0.0.0.0/0';
export const EVERYONE: Ranges = [ALL];

/** From a list in which, as Kubernetes and CloudStack both have it, no entry means everyone. Public addresses are IPv4. */
export function rangesOf(cidrs: string[]): Ranges {
  if (cidrs.length === 0) return EVERYONE;
  return tidy(cidrs.flatMap((cidr) => canonicalCidr(cidr) ?? []).filter((cidr) => familyOf(cidr) === 'IPv4'));
}

export function isEveryone(ranges: Ranges): boolean {
  return ranges.includes(ALL);
}

export function sameRanges(a: Ranges, b: Ranges): boolean {
  return (isEveryone(a) && isEveryone(b)) || a.join() === b.join();
}

/** Whether each of `inner` lies within one of `outer`. */
export function covers(outer: Ranges, inner: Ranges): boolean {
  return inner.every((cidr) => outer.some((candidate) => contains(candidate, cidr)));
}

export function intersection(a: Ranges, b: Ranges): Ranges {
  // Two CIDRs are either disjoint or nested.
  return tidy([...a.filter((cidr) => covers(b, [cidr])), ...b.filter((cidr) => covers(a, [cidr]))]);
}

function contains(outer: string, inner: string): boolean {
  const [address = '', bits] = inner.split('/');
  return Number(outer.split('/')[1]) <= Number(bits) && isWithin(address, [outer]);
}

function tidy(cidrs: string[]): Ranges {
  return [...new Set(cidrs)].sort();
}
