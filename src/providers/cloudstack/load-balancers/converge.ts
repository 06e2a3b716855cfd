import type { Outcome } from '../../../cloud/load-balancers.ts';
import { TerminalError } from '../../../events/errors.ts';
import type { Ingress } from '../../../kube/objects.ts';
import { planAddress } from '../addresses/plan.ts';
import type { DesiredLoadBalancer } from '../desired/desired.ts';
import { ensureAcl } from '../firewall/acl.ts';
import { balancedPorts } from '../firewall/plan.ts';
import type { AddressState } from '../state/address-state.ts';
import { isOwnedBy } from '../state/ownership.ts';
import { planInputFor } from '../state/plan-input.ts';
import { createOnNewAddress, moveToRequestedAddress, type AddressResult } from './new-address.ts';
import { removeFromAddress } from './removal.ts';
import { borrowedEntry, serveOn, type Reconcile } from './serve.ts';

/** Chooses the load balancer's address, and serves the Service on it. */
export async function ensureAddress(reconcile: Reconcile): Promise<AddressResult> {
  const { owner, service, states, records } = reconcile;
  const plan = planAddress(reconcile, service, states, records.journal.entries);
  if (plan.current) await records.journal.write(borrowedEntry(owner, plan.current));
  switch (plan.action) {
    case 'stay':
      return { kind: 'served', ...(await serveOn(reconcile, plan.current)) };
    case 'move':
      return moveToRequestedAddress(reconcile, plan.current);
    case 'create':
      return createOnNewAddress(reconcile);
    case 'refuse':
      return { kind: 'no address', notices: [] };
  }
}

/** The addresses that the load balancer still needs after `ensureAddress`. The one that serves comes first. */
export function addressesInUse(result: AddressResult): AddressState[] {
  if (result.kind === 'no address') return [];
  return result.kind === 'move blocked' && result.target ? [result.state, result.target] : [result.state];
}

export async function ensureAclItems(reconcile: Reconcile, serving: AddressState): Promise<void> {
  const { context, records } = reconcile;
  records.events.push(
    ...(await ensureAcl(context.api, await planInputFor(reconcile, serving), balancedPorts(serving))),
  );
}

/** Takes the load balancer off every address that it no longer needs, and forgets the members of rules that are gone. */
export async function removeUnused(
  { context, owner, states, records }: Reconcile,
  inUse: AddressState[],
): Promise<void> {
  for (const state of states) {
    if (!inUse.some(({ address }) => address.id === state.address.id)) await removeFromAddress(context, owner, state);
  }
  const ruleIds = inUse.flatMap(({ rules }) => rules.map(({ id }) => id));
  for (const id of records.members.ruleIds()) if (!ruleIds.includes(id)) records.members.forget(id);
}

/**
 * Clears `opening` from the journal, which is done only at the end of a reconcile that succeeded. Each write wakes the
 * Service, so clearing the entry and writing it again on every failed try would defeat the back-off.
 */
export async function settleJournal({ owner, desired, records }: Reconcile, serving: AddressState): Promise<void> {
  const associated = desired.requestedIp === serving.address.ipaddress && isOwnedBy(owner, serving.address);
  await records.journal.write({ ...borrowedEntry(owner, serving), opening: undefined }, associated);
}

/** CloudStack gives an address within one reconcile, so a Service that ends one without any cannot be served as it is written. */
export function outcomeFor(result: AddressResult, desired: DesiredLoadBalancer): Outcome {
  const ingress = result.kind === 'no address' ? [] : ingressFor(result.state, desired);
  const [cause] = ingress.length === 0 ? result.notices : [];
  const error = desired.error ?? (cause && new TerminalError(cause));
  return { ingress, notices: result.notices, errors: error ? [error] : [] };
}

function ingressFor({ address, rules }: AddressState, { hostname }: DesiredLoadBalancer): Ingress[] {
  if (rules.length === 0) return [];
  if (hostname) return [{ hostname }];
  // With ipMode VIP, kube-proxy would take a Pod's connection straight to the back end, which expects a PROXY header.
  return [{ ip: address.ipaddress, ipMode: rules.some(({ protocol }) => protocol === 'tcp-proxy') ? 'Proxy' : 'VIP' }];
}
