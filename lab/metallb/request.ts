// What MetalLB reads from a Service. The source is metallb/metallb at 7938d3f89: `controller/service.go` and
// `internal/allocator/k8salloc`.
import type { Service } from '../../src/kube/objects.ts';
import { canonicalIp, familyOf, type Family } from '../../src/lib/ip.ts';

export const POOL_ANNOTATION = 'metallb.io/ip-allocated-from-pool';
export const DEPRECATED_PREFIX = 'metallb.universe.tf';

/** A rule of MetalLB's forbids what the Service asks. The message is worded as MetalLB's Events are. */
export class Refusal extends Error {}

/** How a Service uses its addresses, which decides who may share them. */
export interface Use {
  sharingKey: string;
  backendKey: string;
  /** Such as `TCP/80`. */
  ports: string[];
}

export function useOf(service: Service): Use {
  const { externalTrafficPolicy, selector = {}, ports = [] } = service.spec ?? {};
  const labels = Object.entries(selector).map(([key, value]) => `${key}=${value}`);
  return {
    sharingKey: annotation(service, 'allow-shared-ip'),
    // A Local Service with no selector has the empty key too, so it passes for a Cluster one.
    backendKey: externalTrafficPolicy === 'Local' ? labels.sort().join() : '',
    ports: ports.map(({ protocol = 'TCP', port }) => `${protocol}/${port}`),
  };
}

export function familiesOf({ spec }: Service): Family[] {
  return (['IPv4', 'IPv6'] as const).filter((family) => (spec?.ipFamilies ?? ['IPv4']).includes(family));
}

/** The empty string when the Service names no pool. */
export function requestedPool(service: Service): string {
  return annotation(service, 'address-pool');
}

/** Throws a Refusal for a request that cannot be read. */
export function requestedAddresses(service: Service): string[] {
  const listed = annotation(service, 'loadBalancerIPs');
  const field = service.spec?.loadBalancerIP;
  if (listed && field) {
    throw new Refusal('service can not have both metallb.io/loadBalancerIPs and svc.Spec.LoadBalancerIP');
  }
  if (field) return [parse(field, `invalid spec.loadBalancerIP "${field}"`)];
  if (!listed) return [];
  const ips = listed.split(',').map((text) => parse(text.trim(), `invalid metallb.io/loadBalancerIPs: "${listed}"`));
  if (ips.length > 2) throw new Refusal(`IPFamilyForAddresses: invalid ips length ${ips.length} ${quoted(ips)}`);
  if (new Set(ips.map(familyOf)).size < ips.length) {
    throw new Refusal(`IPFamilyForAddresses: same address family ${quoted(ips)}`);
  }
  return ips;
}

/** A list as Go prints it. */
export function quoted(items: string[]): string {
  return `[${items.map((item) => `"${item}"`).join(' ')}]`;
}

/** The current prefix beats the deprecated one, even with an empty value. */
function annotation({ metadata: { annotations = {} } }: Service, name: string): string {
  return annotations[`metallb.io/${name}`] ?? annotations[`${DEPRECATED_PREFIX}/${name}`] ?? '';
}

function parse(text: string, complaint: string): string {
  const ip = canonicalIp(text);
  if (!ip) throw new Refusal(complaint);
  return ip;
}
