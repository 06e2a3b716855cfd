import type { Notice } from '../../../events/notice.ts';
import type { Ingress, Service } from '../../../kube/objects.ts';
import { canonicalIp, familyOf } from '../../../lib/ip.ts';
import { ingressOf } from '../../../plans/service-status.ts';
import type { Addresses } from '../engine/containers.ts';
import { familiesOf, requestedAddress, servedPorts } from '../proxies/plan.ts';

/** Reads the addresses that a Service's status shows now. */
export function addressesInStatus(service: Service): Addresses {
  const ips = ingressOf(service).flatMap(({ ip }) => canonicalIp(ip ?? '') ?? []);
  return Object.fromEntries(ips.map((ip) => [familyOf(ip), ip]));
}

/** With `ipMode: Proxy`, kube-proxy does not intercept the address, so traffic from Pods also passes the proxy's source ranges. */
export function proxyIngress(service: Service, addresses: Addresses): Ingress[] {
  const ports = servedPorts(service).map(({ port, protocol }) => ({ port, protocol }));
  return familiesOf(service)
    .flatMap((family) => addresses[family] ?? [])
    .map((ip) => ({ ip, ipMode: 'Proxy', ...(ports.length > 0 && { ports }) }));
}

/** Reports each of the Service's IP families in which the main proxy has no address. */
export function missingFamilies(service: Service, addresses: Addresses, network: string): Notice[] {
  return familiesOf(service)
    .filter((family) => !addresses[family])
    .map((family) => ({
      reason: 'IPFamilyNotServed',
      message: `The network "${network}" has no ${family} addresses. Take ${family} out of ipFamilies, or make the cluster on a network that has them.`,
    }));
}

/** Reports each address in the Service's status that the main proxy no longer has, unless the user asked for the change. */
export function lostAddresses(service: Service, addresses: Addresses): Notice[] {
  const former = addressesInStatus(service);
  const requested = requestedAddress(service);
  return familiesOf(service)
    .filter((family) => former[family] && former[family] !== addresses[family])
    .filter((family) => !requested || familyOf(requested) !== family)
    .map((family) => ({
      reason: 'AddressNotKept',
      message: `The proxy had to be made again, and the engine did not give it ${former[family]} back. Use the new address. To hold one, see "Choosing an address" in the manual's kind page.`,
    }));
}
