import { canonicalCidr, containsCidr, familyOf } from '../../../lib/ip.ts';

/** The clients that may connect, as sorted, canonical IPv4 CIDRs. An empty list admits no one, unlike in CloudStack's API. */
export type Ranges = readonly string[];

const ALL = '0.0.0.0/0';
export const EVERYONE: Ranges = [ALL];

/** Converts a list from Kubernetes or CloudStack, where no entry means everyone. IPv6 entries are dropped, as public addresses are IPv4. */
export function ipv4Ranges(cidrs: string[]): Ranges {
  if (cidrs.length === 0) return EVERYONE;
  return sortedSet(cidrs.flatMap((cidr) => canonicalCidr(cidr) ?? []).filter((cidr) => familyOf(cidr) === 'IPv4'));
}

export function isEveryone(ranges: Ranges): boolean {
  return ranges.includes(ALL);
}

export function sameRanges(a: Ranges, b: Ranges): boolean {
  return (isEveryone(a) && isEveryone(b)) || a.join() === b.join();
}

/** Whether each of `inner` lies within one of `outer`. */
export function covers(outer: Ranges, inner: Ranges): boolean {
  return inner.every((cidr) => outer.some((candidate) => containsCidr(candidate, cidr)));
}

export function intersection(a: Ranges, b: Ranges): Ranges {
  // Two CIDRs are either disjoint or nested.
  return sortedSet([...a.filter((cidr) => covers(b, [cidr])), ...b.filter((cidr) => covers(a, [cidr]))]);
}

function sortedSet(cidrs: string[]): Ranges {
  return [...new Set(cidrs)].sort();
}
