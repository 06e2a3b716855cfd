import type { NodeAddress } from '../../../cloud/machines.ts';
import { canonicalIp, familyOf, isRoutable, isWithin } from '../../../lib/ip.ts';
import type { VmiNetwork } from '../infra/networks.ts';
import type { VmiRecord } from '../infra/vmi.ts';
import { publishedAddresses, type AddressSettings, type NetworkAddress } from './published-addresses.ts';

/**
 * Finds the addresses of a Node that belong to networks on which its VMI reports nothing. When underkube starts during
 * a blank report, the Node is the only record of them. A Node does not say which network an address is on, so this goes
 * by subnet where it can, and otherwise by position, because a Node lists its addresses in the order of the networks.
 */
export function recallAddresses(listed: NodeAddress[], vmi: VmiRecord, settings: AddressSettings): NetworkAddress[] {
  const onNode = listed.map(({ address }) => address);
  const reports = inRuleOrder(vmi.networks, settings).map((network) => {
    const ips = vmi.addresses.filter((one) => one.network === network.name).map(({ ip }) => ip);
    return { network, ips, unlisted: ips.filter((ip) => !onNode.includes(ip)) };
  });
  // The Go provider gives a Node an address from behind masquerade. That one holds its own network's place and no other's.
  const fits = ({ type, address: ip }: NodeAddress, { name }: VmiNetwork): boolean =>
    !vmi.networks.some((other) => other.name !== name && isWithin(ip, other.natCidrs ?? [])) &&
    publishedAddresses([{ ip, network: name }], settings).some((one) => one.type === type);

  let missing = listed.filter(({ address }) => mayBeUnreported(address, vmi, address === onNode[0]));
  // An address in the subnet of a network that does report has been given up. Two networks can share a subnet though, so
  // the Node's first address is given up only for a new one.
  const unsettled = reports.filter(({ network, ips, unlisted }) => {
    const replaced = missing.filter(({ address }) => unlisted.some((ip) => isNear(address, ip, isPodRange(network))));
    const dropped = missing.filter(({ address }) => address !== onNode[0] && ips.some((ip) => isNear(address, ip)));
    missing = missing.filter((one) => !replaced.includes(one) && !dropped.includes(one));
    return replaced.length === 0;
  });

  return unsettled.flatMap(({ network, ips, unlisted }) => {
    const candidates = missing.filter((one) => fits(one, network));
    const next = candidates.filter(({ address }) => {
      const first = candidates.find((one) => familyOf(one.address) === familyOf(address));
      return first !== undefined && isNear(address, first.address);
    });
    const isReported = ({ address }: NodeAddress): boolean => ips.some((ip) => familyOf(ip) === familyOf(address));
    const hasChanged = ips.length > 0 && unlisted.length === ips.length;
    const replaced = hasChanged ? next.filter(isReported) : [];
    // KubeVirt blanks each IP family on its own, which must not cost the Node its first address either.
    const kept = hasChanged ? [] : next.filter((one) => ips.length === 0 || (one === listed[0] && !isReported(one)));
    missing = missing.filter((one) => !replaced.includes(one) && !kept.includes(one));
    return kept.map(({ address }) => ({ ip: address, network: network.name }));
  });
}

function inRuleOrder(networks: readonly VmiNetwork[], { internal, external }: AddressSettings): VmiNetwork[] {
  const rules = [...internal, ...external];
  return networks.toSorted((a, b) => rules.indexOf(a.name) - rules.indexOf(b.name));
}

/** Whether the VMI could still have this address of its Node, although it does not report it on a declared network. */
function mayBeUnreported(ip: string, vmi: VmiRecord, isFirst: boolean): boolean {
  const declared = vmi.addresses.filter(({ network }) => network !== undefined);
  if (canonicalIp(ip) !== ip || !isRoutable(ip) || declared.some((one) => one.ip === ip)) return false;
  const isFamilyBlank = !declared.some((one) => familyOf(one.ip) === familyOf(ip));
  return !vmi.formerAddresses?.includes(ip) || (isFirst && isFamilyBlank);
}

/** Whether the network's addresses come from a cluster's Pod range, which is wider than a subnet. */
function isPodRange({ kind }: VmiNetwork): boolean {
  return kind.startsWith('pod-');
}

/** Whether two addresses are likely to be in one subnet, or with `isWide` in one Pod range. */
function isNear(ip: string, other: string, isWide = false): boolean {
  const [subnet, range] = familyOf(other) === 'IPv4' ? [24, 16] : [64, 48];
  return isWithin(ip, [`${other}/${isWide ? range : subnet}`]);
}
