import type { NodeAddress } from '../../../cloud/machines.ts';
import { isWithin } from '../../../lib/ip.ts';
import type { Config } from '../config/config.ts';
import { firstOfEachFamily, type VmiAddress } from '../infra/addresses.ts';

export type AddressSettings = Config['instancesV2']['addresses'];

/** An address, and the declared network that it is on. */
export type NetworkAddress = Pick<VmiAddress, 'ip' | 'network'>;

/** Applies `instancesV2.addresses`, in which each rule is a network's name or a CIDR, to a VM's addresses. */
export function publishedAddresses(all: NetworkAddress[], settings: AddressSettings): NodeAddress[] {
  const declared = all.filter(({ network }) => network !== undefined);
  const chosenBy = (rules: string[]): NetworkAddress[] =>
    rules.flatMap((rule) =>
      declared.filter(({ ip, network }) => (rule.includes('/') ? isWithin(ip, [rule]) : network === rule)),
    );
  const external = chosenBy(settings.external);
  const internal =
    settings.internal.length > 0 ? chosenBy(settings.internal) : declared.filter((one) => !external.includes(one));
  const typed = (type: string, chosen: NetworkAddress[]): NodeAddress[] => {
    const ips = [...new Set(chosen.map(({ ip }) => ip))];
    return (settings.onePerFamily ? firstOfEachFamily(ips) : ips).map((address) => ({ type, address }));
  };
  return [...typed('InternalIP', internal), ...typed('ExternalIP', external)];
}

/** For each type whose order the operator has set, the addresses of the first rule that matches any. */
export function preferredAddresses(all: NetworkAddress[], settings: AddressSettings): NodeAddress[] {
  const firstMatch = (type: string, key: 'internal' | 'external'): NodeAddress[] =>
    settings[key]
      .map((rule) => publishedAddresses(all, { ...settings, [key]: [rule] }).filter((one) => one.type === type))
      .find((matched) => matched.length > 0) ?? [];
  return [...firstMatch('InternalIP', 'internal'), ...firstMatch('ExternalIP', 'external')];
}
