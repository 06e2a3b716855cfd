import type { Service } from '../../../kube/objects.ts';
import { transportOf, type Address, type FirewallRule } from '../client/resources.ts';
import { ASSOCIATED_BY_CONTROLLER } from '../desired/desired.ts';
import { readOtherUsers, type AddressState, type OtherUsers } from '../state/address-state.ts';
import { AddressWriter } from '../state/address-writer.ts';
import type { JournalEntries } from '../state/journal.ts';
import { isOwnedBy, isUnowned, ownerOfRule, type LoadBalancerRef } from '../state/ownership.ts';
import type { CloudStackContext } from './context.ts';

// Adoption takes over a load balancer that a Go provider made, by tagging its address and its firewall rules as ours.
// The ordinary plan for rules then gives each load balancer rule our description, which ends the adoption. An adoption
// that is interrupted before that is therefore repeated.

export interface AdoptionPlan {
  /** Why the address stays with the account when the Service is deleted. If this is undefined, the address becomes ours. */
  whyAddressKept?: string;
  /** The firewall rules that become ours. */
  firewall: FirewallRule[];
}

/** Whether the address has a rule that is named for the load balancer but lacks our description. */
export function needsAdoption({ rules }: AddressState): boolean {
  return rules.some((rule) => !ownerOfRule(rule));
}

/** Reads who else uses the address, if that matters, and plans the adoption. It changes nothing. */
export async function readAdoptionPlan(
  { api }: CloudStackContext,
  owner: LoadBalancerRef,
  service: Service,
  state: AddressState,
  { borrowed }: JournalEntries,
): Promise<AdoptionPlan> {
  const { address } = state;
  const firewall = inheritedFirewall(state);
  if (isOwnedBy(owner, address)) return { firewall };
  if (borrowed === address.ipaddress) return { firewall, whyAddressKept: 'the Service has used it without owning it' };
  return { firewall, whyAddressKept: whyAddressKept(service, address, await readOtherUsers(api, owner, address)) };
}

export async function adopt(
  { api, allocator }: CloudStackContext,
  owner: LoadBalancerRef,
  state: AddressState,
  plan: AdoptionPlan,
): Promise<AddressState> {
  const address = plan.whyAddressKept ? state.address : await allocator.tag(owner, state.address);
  const writer = new AddressWriter(api, owner, { ...state, address });
  await writer.tagFirewallRules(plan.firewall);
  return writer.state;
}

/** We take the untagged firewall rules for exactly the port of a Go provider's rule to be that provider's. */
export function inheritedFirewall({ rules, firewall }: AddressState): FirewallRule[] {
  const inherited = rules.filter((rule) => !ownerOfRule(rule));
  const isForInheritedRule = ({ protocol, startport, endport }: FirewallRule): boolean =>
    startport === endport &&
    inherited.some((rule) => transportOf(rule.protocol) === protocol && rule.publicport === startport);
  return firewall.filter((rule) => isUnowned(rule) && isForInheritedRule(rule));
}

function whyAddressKept(service: Service, address: Address, { foreign, sameTenant }: OtherUsers): string | undefined {
  const requested = service.spec?.loadBalancerIP;
  const associated = service.metadata.annotations?.[ASSOCIATED_BY_CONTROLLER] === 'true';
  if (address.issourcenat || address.issystem) return "it is the network's own address";
  if (foreign || sameTenant.length > 0 || !isUnowned(address)) return 'it is shared';
  // The Apache provider ignores a change of loadBalancerIP, so an address that differs from the field may be the user's too.
  if (requested && !(associated && requested === address.ipaddress)) return 'the Service requests its address';
  return undefined;
}
