import type { Notice } from '../../../events/notice.ts';
import type { Service } from '../../../kube/objects.ts';
import { ingressOf } from '../../../plans/service-status.ts';
import type { Address, GuestNetwork } from '../client/resources.ts';
import { addressUnavailable } from '../desired/notices.ts';
import { isAssociated, type AddressState, type OtherUsers } from '../state/address-state.ts';
import type { JournalEntries } from '../state/journal.ts';
import { isOwnedBy, isUnowned, taggedOwners, type LoadBalancerRef } from '../state/ownership.ts';
import type { LoadBalancerInput } from '../state/plan-input.ts';

/** How far an address's time of allocation may be from the time in the journal. Signed requests allow the same clock skew. */
export const ACQUIRE_WINDOW_MS = 600_000;

/** Which address a load balancer should be on. `current` is the address that serves it now. */
export type PublicAddressPlan =
  | { action: 'stay'; current: AddressState }
  | { action: 'move'; current: AddressState; ip: string }
  | { action: 'create' | 'refuse'; current?: undefined };

export function planAddress(
  { owner, desired: { requestedIp, error } }: Pick<LoadBalancerInput, 'owner' | 'desired'>,
  service: Service,
  states: readonly AddressState[],
  { borrowed }: JournalEntries,
): PublicAddressPlan {
  const withRules = states.filter(({ rules }) => rules.length > 0);
  const recorded = states.filter(({ address }) => isOwnedBy(owner, address) || address.ipaddress === borrowed);
  const candidates = [...withRules, ...recorded];
  const current =
    candidates.find(({ address }) => address.ipaddress === publishedIp(service)) ??
    // The status may hold only a host name. During a move, the address that is not the requested one is then the old one.
    withRules.find(({ address }) => address.ipaddress !== requestedIp) ??
    candidates[0];
  if (!current) return { action: error ? 'refuse' : 'create' };
  if (error || !requestedIp || requestedIp === current.address.ipaddress) return { action: 'stay', current };
  return { action: 'move', current, ip: requestedIp };
}

export function publishedIp(service: Service): string | undefined {
  return ingressOf(service)[0]?.ip;
}

/** Says why a load balancer on this network cannot use the requested `ip`. `address` is what CloudStack lists for it. */
export function whyUnavailable(ip: string, address: Address | undefined, network: GuestNetwork): Notice | undefined {
  if (!address) return addressUnavailable(ip, "is neither free nor this account's");
  if (!isAssociated(address)) return undefined;
  if (address.isstaticnat) return addressUnavailable(ip, 'is used for static NAT');
  const elsewhere = address.vpcid !== network.vpcid || (address.associatednetworkid ?? network.id) !== network.id;
  return elsewhere ? addressUnavailable(ip, `is not on the Nodes' network, ${network.name}`) : undefined;
}

/** Whether an untagged address is the one that we asked for just before a crash or a lost reply. */
export function matchesJournal(
  { address, rules, firewall }: AddressState,
  acquiring: NonNullable<JournalEntries['acquiring']>,
  { foreign }: OtherUsers,
): boolean {
  // We put no rule on an address before it is tagged, so an address that is in use belongs to someone else.
  if (!isUnowned(address) || foreign || rules.length > 0 || firewall.some(isUnowned)) return false;
  const associatedWith = address.vpcid ?? address.associatednetworkid ?? acquiring.with;
  if (address.state === 'Reserved' || associatedWith !== acquiring.with) return false;
  return Math.abs(Date.parse(address.allocated ?? '') - Date.parse(acquiring.at)) <= ACQUIRE_WINDOW_MS;
}

/** Whether any load balancer of the same tenant owns the address. */
export function isOwnedByTenant({ tenant }: LoadBalancerRef, address: Address): boolean {
  return taggedOwners(address).some((other) => other.tenant === tenant);
}

export type ReleasePlan =
  { action: 'release' } | { action: 'hand over'; to: LoadBalancerRef[] } | { action: 'leave'; why: string };

/** Decides what becomes of an address that the load balancer owns, once its own rules are deleted. */
export function planRelease(
  owner: LoadBalancerRef,
  { address, firewall }: AddressState,
  { sameTenant, foreign }: OtherUsers,
): ReleasePlan {
  const otherOwners = [...taggedOwners(address), ...sameTenant].filter(({ name }) => name !== owner.name);
  if (otherOwners.length > 0) return { action: 'hand over', to: otherOwners };
  if (address.issourcenat || address.issystem) return { action: 'leave', why: "it is the network's own address" };
  if (foreign || firewall.length > 0) return { action: 'leave', why: 'it has rules that others made' };
  return { action: 'release' };
}
