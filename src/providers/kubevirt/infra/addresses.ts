import { canonicalIp, familyOf, isRoutable, isWithin, type Family } from '../../../lib/ip.ts';
import type { VmiNetwork } from './networks.ts';
import type { Vmi } from './resources.ts';

// KubeVirt fills `status.interfaces` from two sources (kubevirt/kubevirt, pkg/network/setup/netstat.go). It starts with
// the launcher Pod's address, at most one of each IP family. For a family in which it knows none, it takes the guest
// agent's list. When the agent lists no address of a family, KubeVirt reports none, even though the Pod has one.
// `infoSource` does not tell the sources apart, because an agent that omits its interface's name leaves it at `domain`.

/** An address that a VMI reports. */
export interface VmiAddress {
  ip: string;
  /** Undefined for an address that exists only inside the guest, such as a CNI bridge's or one behind masquerade. */
  network: string | undefined;
  /** Whether the address may be only what the guest claims, and not what the infra gave it. */
  guestCanChoose: boolean;
}

/** What we knew of the same VMI before this report. */
interface Earlier {
  host: string | undefined;
  addresses: VmiAddress[];
}

export const FAMILIES: Family[] = ['IPv4', 'IPv6'];

/**
 * Every usable address of a VMI, in an order that does not depend on the guest's. The report for a network can go blank
 * or bogus while the VM works, and then the network keeps its `earlier` addresses.
 */
export function addressesOf(
  vmi: Vmi,
  networks: readonly VmiNetwork[],
  hasOldLauncher: boolean,
  earlier?: Earlier,
): VmiAddress[] {
  const interfaces = vmi.status?.interfaces ?? [];
  const declared = networks.flatMap((network) => {
    const ips = interfaces.filter(({ name }) => name === network.name).flatMap(ipsOf);
    // A migration gives a masquerade VM a new Pod, and the old Pod's address may soon be another Pod's.
    const hasNewPod = network.kind === 'pod-masquerade' && earlier?.host !== vmi.status?.nodeName;
    const last = hasNewPod ? [] : (earlier?.addresses.filter((one) => one.network === network.name) ?? []);
    return addressesOn(network, ips, hasOldLauncher, last);
  });
  const inGuest = interfaces.flatMap(ipsOf).filter((ip) => !declared.some((one) => one.ip === ip));
  return [...declared, ...inGuest.map((ip) => ({ ip, network: undefined, guestCanChoose: true }))];
}

function addressesOn(network: VmiNetwork, ips: string[], hasOldLauncher: boolean, last: VmiAddress[]): VmiAddress[] {
  const ofFamily = (family: Family): string[] => ips.filter((ip) => familyOf(ip) === family);
  const bogus = FAMILIES.filter((family) => isBehindNat(ofFamily(family), network));
  const usable = ips.filter((ip) => !bogus.includes(familyOf(ip)));
  const isUnchanged = usable.every((ip) => last.some((one) => one.ip === ip));
  return FAMILIES.flatMap((family) => {
    const reported = ofFamily(family);
    if (reported.length > 0 && !bogus.includes(family)) {
      // An IPv4 address from behind the NAT shows that KubeVirt may have lost track of the Pod's IPv6 address too.
      const isPods = reported.length === 1 && !bogus.includes('IPv4') && reportsPodIp(network, family, hasOldLauncher);
      return reported.map((ip) => ({ ip, network: network.name, guestCanChoose: !isPods }));
    }
    // A guest that renews its DHCP lease reports IPv6 alone for a while. One that reports IPv4 alone has given IPv6 up.
    const isGap = usable.length === 0 || (isUnchanged && (family === 'IPv4' || bogus.includes(family)));
    return isGap ? last.filter(({ ip }) => familyOf(ip) === family) : [];
  });
}

/** Whether a masquerade interface's addresses of one family are the guest's own list, in place of the Pod's address. */
function isBehindNat(ips: string[], { natCidrs }: VmiNetwork): boolean {
  return natCidrs !== undefined && (ips.length > 1 || ips.some((ip) => isWithin(ip, natCidrs)));
}

/**
 * Whether KubeVirt prefers the launcher Pod's address to the guest's. With bridge binding it has done so since 1.2, and
 * since 1.9 for IPv4 alone (pkg/network/setup/netpod/discover.go). Before 1.9 the IPv6 address was the Pod's, but the
 * guest was not given it. With Multus or a binding plugin, nothing on the VMI says whether the Pod has an address.
 */
function reportsPodIp({ kind }: VmiNetwork, family: Family, hasOldLauncher: boolean): boolean {
  if (kind === 'pod-bridge') return family === 'IPv4' && !hasOldLauncher;
  return kind === 'pod-masquerade' || kind === 'pod-passt';
}

/** Sorts IPv4 first, then assigned addresses before those made from the MAC, then the main address, then by text. */
function ipsOf({ ipAddress = '', ipAddresses = [] }: { ipAddress?: string; ipAddresses?: string[] }): string[] {
  // Old guest agents report a prefix length too.
  const parse = (text: string): string | undefined => canonicalIp(text.replace(/\/\d+$/, ''));
  const main = parse(ipAddress);
  const ips = new Set([ipAddress, ...ipAddresses].flatMap((text) => parse(text) ?? []).filter(isRoutable));
  const key = (ip: string): string =>
    `${familyOf(ip)} ${Number(/ff:fe[\da-f]{2}:[\da-f]+$/.test(ip))} ${Number(ip !== main)} ${ip}`;
  return [...ips].sort((a, b) => (key(a) < key(b) ? -1 : 1));
}

/**
 * The addresses that an EndpointSlice may hold, and those that it could hold if they were within `trustedCidrs`. A VM
 * that is on the Pod network is reached there, whatever other networks it has.
 */
export function endpointsOf(
  addresses: VmiAddress[],
  networks: readonly VmiNetwork[],
  trustedCidrs: string[],
): { endpoints: string[]; untrusted: string[] } {
  const pod = networks.find(({ kind }) => kind.startsWith('pod-'));
  const candidates = addresses.filter(({ network }) => (pod ? network === pod.name : network !== undefined));
  const trusted = candidates.filter(({ ip, guestCanChoose }) => !guestCanChoose || isWithin(ip, trustedCidrs));
  const endpoints = firstOfEachFamily(trusted.map(({ ip }) => ip));
  const served = endpoints.map(familyOf);
  return { endpoints, untrusted: candidates.map(({ ip }) => ip).filter((ip) => !served.includes(familyOf(ip))) };
}

export function firstOfEachFamily(ips: string[]): string[] {
  return ips.filter((ip) => ips.find((first) => familyOf(first) === familyOf(ip)) === ip);
}
