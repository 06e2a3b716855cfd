import type { Notice } from '../../../events/notice.ts';
import type { Service } from '../../../kube/objects.ts';
import { canonicalIp, familyOf } from '../../../lib/ip.ts';
import { listed } from '../../../lib/words.ts';
import { ingressOf } from '../../../plans/service-status.ts';

// An allocator that cannot meet a request often keeps the old address, and says so only in an Event that we may not be allowed
// to read. So we compare what the mirror asks for with what it has.

/** The annotations in which MetalLB, kube-vip and Cilium take a list of requested addresses. */
const ADDRESS_ANNOTATION = /\/loadBalancerIPs$|^lbipam\.cilium\.io\/ips$|^io\.cilium\/lb-ipam-ips$/i;
/** kube-vip takes these to mean an address from DHCP. */
const ANY_ADDRESS = ['0.0.0.0', '::'];
/** MetalLB's prefixes, of which the first wins. */
const METALLB_PREFIXES = ['metallb.io/', 'metallb.universe.tf/'];

/** The requests on a mirror that its addresses do not meet. A mirror with no IP address has none, since it is just pending. */
export function unmetRequests(mirror: Service): Notice[] {
  const given = ingressOf(mirror).flatMap(({ ip }) => canonicalIp(ip ?? '') ?? []);
  if (given.length === 0) return [];
  const notices: Notice[] = [];
  const unmet = (request: string): void => {
    const message = `The load balancer is at ${listed(given)}, although it asks for ${request}. Correct or remove that request.`;
    notices.push({ reason: 'RequestedAddressUnavailable', message });
  };

  const missing = requestedAddresses(mirror).filter(
    (ip) => ![...ANY_ADDRESS, ...given].includes(canonicalIp(ip) ?? ''),
  );
  if (missing.length > 0) unmet(listed(missing.map((ip) => JSON.stringify(ip.slice(0, 64)))));
  const [asked, used] = [
    metalLbAnnotation(mirror, 'address-pool'),
    metalLbAnnotation(mirror, 'ip-allocated-from-pool'),
  ];
  if (asked && used && asked !== used) unmet(`an address of the pool ${JSON.stringify(asked.slice(0, 64))}`);

  const required = mirror.spec?.ipFamilyPolicy === 'RequireDualStack' ? (mirror.spec.ipFamilies ?? []) : [];
  for (const family of required.filter((one) => !given.some((ip) => familyOf(ip) === one))) {
    const message = `The infra has given the load balancer no ${family} address. Ask its operator for a pool that has one, or use PreferDualStack.`;
    notices.push({ reason: 'IPFamilyNotServed', message });
  }
  return notices;
}

/** Says so if the mirror asks for an address that is not one. */
export function malformedRequest(mirror: Service): Notice | undefined {
  const malformed = requestedAddresses(mirror).find((ip) => !canonicalIp(ip));
  if (malformed === undefined) return undefined;
  const message = `The Service asks for the address ${JSON.stringify(malformed.slice(0, 64))}, which is not an IP address. Correct or remove it.`;
  return { reason: 'RequestedAddressUnavailable', message };
}

function requestedAddresses(mirror: Service): string[] {
  const ofOthers = Object.entries(mirror.metadata.annotations ?? {})
    .filter(([key]) => ADDRESS_ANNOTATION.test(key) && !METALLB_PREFIXES.some((prefix) => key.startsWith(prefix)))
    .map(([, value]) => value);
  const lists = [mirror.spec?.loadBalancerIP, metalLbAnnotation(mirror, 'loadBalancerIPs'), ...ofOthers];
  return [...new Set(lists.flatMap((list) => list?.split(',') ?? []).flatMap((ip) => ip.trim() || []))];
}

function metalLbAnnotation({ metadata }: Service, name: string): string | undefined {
  return METALLB_PREFIXES.map((prefix) => metadata.annotations?.[prefix + name]).find((value) => value !== undefined);
}
