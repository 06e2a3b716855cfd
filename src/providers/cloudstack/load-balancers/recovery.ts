import { matchesJournal } from '../addresses/plan.ts';
import { journalKeyOfRule } from '../firewall/plan.ts';
import { readOtherUsers, type AddressState } from '../state/address-state.ts';
import { AddressWriter } from '../state/address-writer.ts';
import type { JournalEntries } from '../state/journal.ts';
import { isOwnedBy, isUnowned, type LoadBalancerRef } from '../state/ownership.ts';
import type { CloudStackContext } from './context.ts';

/**
 * Tags the address and the firewall rules that we created just before a crash or a lost reply, which only the journal
 * names. It also corrects tags that hold an earlier name or identity of the cluster. Usually it sends no request.
 */
export async function repairTags(
  { api, allocator }: CloudStackContext,
  owner: LoadBalancerRef,
  state: AddressState,
  { acquiring, opening = [] }: JournalEntries,
): Promise<AddressState> {
  const ip = state.address.ipaddress;
  const isOurs =
    isOwnedBy(owner, state.address) ||
    (acquiring?.ip === ip && matchesJournal(state, acquiring, await readOtherUsers(api, owner, state.address)));
  const address = isOurs ? await allocator.tag(owner, state.address) : state.address;

  const writer = new AddressWriter(api, owner, { ...state, address });
  await writer.tagFirewallRules(
    state.firewall.filter(
      (rule) => isOwnedBy(owner, rule) || (isUnowned(rule) && opening.includes(journalKeyOfRule(ip, rule))),
    ),
  );
  return writer.state;
}
