import { KnownError } from '../../../events/errors.ts';
import { distinctNotices, type Notice } from '../../../events/notice.ts';
import type { Service } from '../../../kube/objects.ts';
import type { AcquireAttempts } from '../addresses/attempts.ts';
import { ensureRules, type RuleRecords } from '../rules/apply.ts';
import type { AddressState } from '../state/address-state.ts';
import { AddressWriter } from '../state/address-writer.ts';
import type { JournalEntries } from '../state/journal.ts';
import { isOwnedBy, type LoadBalancerRef } from '../state/ownership.ts';
import { planInputFor, type LoadBalancerInput } from '../state/plan-input.ts';
import type { CloudStackContext } from './context.ts';

/** What the steps of one reconcile of one Service work with. */
export interface Reconcile extends LoadBalancerInput {
  context: CloudStackContext;
  service: Service;
  /** The load balancer's addresses as they were when the reconcile began. */
  states: readonly AddressState[];
  records: RuleRecords;
  attempts: AcquireAttempts;
}

/** Brings the rules, firewall rules and members on one address to what the Service asks, and returns the new state. */
export async function serveOn(
  reconcile: Reconcile,
  before: AddressState,
): Promise<{ state: AddressState; notices: Notice[] }> {
  const { context, owner, backends, records } = reconcile;
  const address = await context.allocator.share(owner, before.address);
  if (address.state !== 'Allocated') {
    const message = `CloudStack has ${address.ipaddress} in the state ${address.state}.`;
    throw new KnownError({ reason: 'AddressNotReady', message });
  }
  const writer = new AddressWriter(context.api, owner, { ...before, address });
  const input = await planInputFor(reconcile, writer.state);
  const { notices, failures } = await ensureRules(writer, input, records);
  const targets = backends.in(input.network);
  const memberNotices: Notice[] = [];
  // A rule whose own step failed may lack its source ranges, so it gets no new members.
  for (const rule of writer.state.rules.filter(({ publicport }) => !failures.has(publicport))) {
    memberNotices.push(...(await records.members.ensure(rule, targets)));
  }
  const [failure] = failures.values();
  if (failure) throw failure;
  return { state: writer.state, notices: distinctNotices([...notices, ...memberNotices, ...targets.notices]) };
}

/** The journal entry for the address that serves the Service. An address that we own needs none, since it has our tags. */
export function borrowedEntry(owner: LoadBalancerRef, { address }: AddressState): JournalEntries {
  return { borrowed: isOwnedBy(owner, address) ? undefined : address.ipaddress };
}
