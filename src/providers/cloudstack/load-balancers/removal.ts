import { isAclRefusal } from '../client/errors.ts';
import { FIREWALL_RULES } from '../client/resources.ts';
import { removeAclItems } from '../firewall/acl.ts';
import { readAddressStates, type AddressState } from '../state/address-state.ts';
import { AddressWriter } from '../state/address-writer.ts';
import { isOwnedBy, ownerFilter, type LoadBalancerRef } from '../state/ownership.ts';
import type { CloudStackContext } from './context.ts';

/** Deletes the load balancer's rules on one address, and releases the address if it is ours and no one else uses it. */
export async function removeFromAddress(
  { api, allocator, log }: CloudStackContext,
  owner: LoadBalancerRef,
  state: AddressState,
): Promise<void> {
  const writer = new AddressWriter(api, owner, state);
  // Firewall rules are deleted first. After a crash, the load balancer rules are what leads us back to this address.
  for (const rule of state.firewall) if (isOwnedBy(owner, rule)) await writer.deleteFirewallRule(rule);
  for (const rule of state.rules) await writer.deleteRule(rule);
  const { ipaddress } = state.address;
  const done = await allocator.release(owner, ipaddress);
  if (done?.action === 'leave') {
    log.warn({ service: owner.service, address: ipaddress, why: done.why }, 'address left with the account');
  }
}

/** Returns true once a live read shows that nothing of the load balancer is left. */
export async function removeLoadBalancer(
  context: CloudStackContext,
  owner: LoadBalancerRef,
  states: readonly AddressState[],
): Promise<boolean> {
  const { api, log } = context;
  if (states.some(({ address }) => address.vpcid)) {
    // ACL items are optional, so the account's role may lack their commands.
    await removeAclItems(api, owner.name).catch((error: unknown) => {
      if (!isAclRefusal(error)) throw error;
      log.warn({ service: owner.service, error: error.message }, 'ACL items may be left');
    });
  }
  for (const state of states) await removeFromAddress(context, owner, state);
  // If someone deleted our load balancer rules from an address that we do not own, only tags lead to our firewall rules.
  if (!states.some(({ address }) => isOwnedBy(owner, address))) {
    for (const rule of await api.list(FIREWALL_RULES, ownerFilter(owner))) {
      if (isOwnedBy(owner, rule)) await api.run('deleteFirewallRule', { id: rule.id });
    }
  }
  return states.length === 0 || (await readAddressStates(api, owner)).length === 0;
}
