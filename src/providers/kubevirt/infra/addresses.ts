import { canonicalIp, familyOf, isRoutable, isWithin } from '../../../lib/ip.ts';
import type { NodeAddress } from '../../../cloud/machines.ts';
import type { Config } from '../config/config.ts';
import type { Vmi } from './resources.ts';

/** An address that a VMI reports. */
export interface Reported {
  ip: string;
  /** Undefined for an interface that exists only inside the guest, such as a CNI bridge. */
  network: string | undefined;
  /** KubeVirt takes the Pod network's addresses from the Pod. Any other may be no more than the guest's word. */
  onPodNetwork: boolean;
}

type Network = NonNullable<NonNullable<Vmi['spec']>['networks']>[number];

/** What KubeVirt gives a VMI that declares no network. */
const IMPLICIT_NETWORKS: Network[] = [{ name: 'default', pod: {} }];

function networksOf({ spec }: Vmi): Network[] {
  return spec?.networks?.length ? spec.networks : IMPLICIT_NETWORKS;
}

/** Whether the VM's Pod has its own address there, so that a selector reaches the VM. */
function isPodNetwork({ pod, multus }: Network): boolean {
  return pod !== undefined || multus?.default === true;
}

export function hasPodNetwork(vmi: Vmi): boolean {
  return networksOf(vmi).some(isPodNetwork);
}

/**
 * Every usable address, in an order that does not depend on the guest's. `default` comes first, since it is the only
 * network that the Go provider read and a Node's first address must not change at a swap.
 */
export function reportedAddresses(vmi: Vmi): Reported[] {
  const rank = (network: Network): number => (network.name === 'default' ? 0 : isPodNetwork(network) ? 1 : 2);
  const networks = networksOf(vmi).toSorted((a, b) => rank(a) - rank(b));
  const interfaces = vmi.status?.interfaces ?? [];
  const declared = networks.flatMap((network) =>
    interfaces
      .filter(({ name }) => name === network.name)
      .flatMap(ipsOf)
      .map((ip) => ({ ip, network: network.name, onPodNetwork: network.pod !== undefined })),
  );
  const inGuest = interfaces
    .filter(({ name }) => !networks.some((network) => network.name === name))
    .flatMap(ipsOf)
    .map((ip) => ({ ip, network: undefined, onPodNetwork: false }));
  return [...declared, ...inGuest];
}

/** IPv4 first; then assigned addresses before those made from the MAC; then the interface's main one; then by text. */
function ipsOf({ ipAddress = '', ipAddresses = [] }: { ipAddress?: string; ipAddresses?: string[] }): string[] {
  // Old guest agents report a prefix length too.
  const parse = (text: string): string | undefined => canonicalIp(text.replace(/\/\d+$/, ''));
  const main = parse(ipAddress);
  const ips = new Set([ipAddress, ...ipAddresses].flatMap((text) => parse(text) ?? []).filter(isRoutable));
  const key = (ip: string): string =>
    `${familyOf(ip)} ${Number(/ff:fe[\da-f]{2}:[\da-f]+$/.test(ip))} ${Number(ip !== main)} ${ip}`;
  return [...ips].sort((a, b) => (key(a) < key(b) ? -1 : 1));
}

export function nodeAddresses(reported: Reported[], settings: Config['instancesV2']['addresses']): NodeAddress[] {
  const declared = reported.filter(({ network }) => network !== undefined);
  const chosenBy = (rules: string[]): Reported[] =>
    rules.flatMap((rule) =>
      declared.filter(({ ip, network }) => (rule.includes('/') ? isWithin(ip, [rule]) : network === rule)),
    );
  const external = chosenBy(settings.external);
  const internal =
    settings.internal.length > 0 ? chosenBy(settings.internal) : declared.filter((one) => !external.includes(one));
  const typed = (type: string, chosen: Reported[]): NodeAddress[] => {
    const ips = [...new Set(chosen.map(({ ip }) => ip))];
    return (settings.onePerFamily ? firstOfEachFamily(ips) : ips).map((address) => ({ type, address }));
  };
  return [...typed('InternalIP', internal), ...typed('ExternalIP', external)];
}

/** Where a slice may send traffic. */
export function endpointAddresses(vmi: Vmi, reported: Reported[], trustedCidrs: string[]): string[] {
  const usable = networksOf(vmi).some(({ pod }) => pod)
    ? reported.filter(({ onPodNetwork }) => onPodNetwork)
    : reported.filter(({ ip, network }) => network !== undefined && isWithin(ip, trustedCidrs));
  return firstOfEachFamily(usable.map(({ ip }) => ip));
}

function firstOfEachFamily(ips: string[]): string[] {
  return ips.filter((ip) => ips.find((first) => familyOf(first) === familyOf(ip)) === ip);
}
