import type { NodeAddress } from '../../../cloud/machines.ts';
import { isWithin } from '../../../lib/ip.ts';
import type { Config } from '../config/config.ts';
import { firstOfEachFamily, type VmiAddress } from '../infra/addresses.ts';

export function nodeAddresses(reported: VmiAddress[], settings: Config['instancesV2']['addresses']): NodeAddress[] {
  const declared = reported.filter(({ network }) => network !== undefined);
  const chosenBy = (rules: string[]): VmiAddress[] =>
    rules.flatMap((rule) =>
      declared.filter(({ ip, network }) => (rule.includes('/') ? isWithin(ip, [rule]) : network === rule)),
    );
  const external = chosenBy(settings.external);
  const internal =
    settings.internal.length > 0 ? chosenBy(settings.internal) : declared.filter((one) => !external.includes(one));
  const typed = (type: string, chosen: VmiAddress[]): NodeAddress[] => {
    const ips = [...new Set(chosen.map(({ ip }) => ip))];
    return (settings.onePerFamily ? firstOfEachFamily(ips) : ips).map((address) => ({ type, address }));
  };
  return [...typed('InternalIP', internal), ...typed('ExternalIP', external)];
}
