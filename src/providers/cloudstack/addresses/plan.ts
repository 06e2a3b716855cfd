import type { Service } from '../../../kube/objects.ts';
import { KnownError } from '../../../events/errors.ts';
import type { Backends } from '../rules/backends.ts';
import { ASSOCIATED_BY_CONTROLLER, transportOf } from '../load-balancers/desired.ts';
import type { Entries } from '../state/journal.ts';
import { holdersOf, isHeldBy, isUnheld, ownerOfRule, type Owner } from '../state/ownership.ts';
import type { Address, FirewallRule, Network } from '../client/resources.ts';
import type { Neighbours, Site } from '../state/read-state.ts';

/** How far an address's allocation may be from our record of asking for it. Signatures allow clocks the same skew. */
export const CLAIM_WINDOW_MS = 600_000;

/** Whether an untagged address is the one that we asked for just before a crash or a lost reply. */
export function answersClaim(
  { address, rules, firewall }: Site,
  claim: NonNullable<Entries['acquiring']>,
  { strangers }: Neighbours,
): boolean {
  // We use no address before it is tagged, so one that is in use is someone else's.
  if (!isUnheld(address) || strangers || rules.length > 0 || firewall.some(isUnheld)) return false;
  if (address.state === 'Reserved' || (address.vpcid ?? address.associatednetworkid ?? claim.with) !== claim.with) {
    return false;
  }
  return Math.abs(Date.parse(address.allocated ?? '') - Date.parse(claim.at)) <= CLAIM_WINDOW_MS;
}

/** Whether a Go provider's rule is on it. A rule is stamped last, so an adoption that was cut short is done again. */
export function awaitsAdoption({ rules }: Site): boolean {
  return rules.some((rule) => !ownerOfRule(rule));
}

/** The firewall rules that a Go provider made with its rules: those for exactly their ports. */
export function inheritedFirewall({ rules, firewall }: Site): FirewallRule[] {
  const inherited = rules.filter((rule) => !ownerOfRule(rule));
  return firewall.filter(
    (opening) =>
      isUnheld(opening) &&
      inherited.some(
        ({ protocol, publicport }) =>
          opening.protocol === transportOf(protocol) &&
          opening.startport === publicport &&
          opening.endport === publicport,
      ),
  );
}

/** Why the address of a Go provider's load balancer does not become ours to release, if it does not. */
export function whyNotInherited(service: Service, address: Address, neighbours: Neighbours): string | undefined {
  const requested = service.spec?.loadBalancerIP;
  const associated = service.metadata.annotations?.[ASSOCIATED_BY_CONTROLLER] === 'true';
  if (address.issourcenat || address.issystem) return "it is the network's own address";
  if (neighbours.strangers || neighbours.siblings.length > 0 || !isUnheld(address)) return 'it is shared';
  // The Apache provider ignores a changed request, so an address that differs from it may have been requested before.
  if (requested && !(associated && requested === address.ipaddress)) return 'the Service requests its address';
  return undefined;
}

/** Whether a Service should join those that hold an address, so that the last of them to go releases it. */
export function isSiblings(owner: Owner, address: Address): boolean {
  return holdersOf(address).some(({ tenant }) => tenant === owner.tenant);
}

/** The site that serves now: the published one, else one with rules, else one that is remembered. */
export function currentSite(
  sites: Site[],
  { published, requestedIp, borrowed }: Record<'published' | 'requestedIp' | 'borrowed', string | undefined>,
  owner: Owner,
): Site | undefined {
  const known = [
    ...sites.filter(({ rules }) => rules.length > 0),
    ...sites.filter(({ address }) => isHeldBy(owner, address) || address.ipaddress === borrowed),
  ];
  // With a host name published, the one that a move would leave stands for the published one.
  const leaving = sites.find(({ address, rules }) => rules.length > 0 && address.ipaddress !== requestedIp);
  return known.find(({ address }) => address.ipaddress === published) ?? leaving ?? known[0];
}

/** An address stays on its network wherever the Nodes are. A VPC's has a network only while it has rules. */
export function networkOf(site: Site | undefined, backends: Backends): string {
  const id = site?.rules[0]?.networkid ?? site?.address.associatednetworkid ?? backends.networkId;
  if (!id) throw new KnownError(backends.absence);
  return id;
}

/** Why a load balancer on this network cannot be put on an address that the account has, if it cannot. */
export function whyUnusable(address: Address, network: Network): string | undefined {
  if (address.isstaticnat) return 'is used for static NAT';
  const elsewhere = address.vpcid !== network.vpcid || (address.associatednetworkid ?? network.id) !== network.id;
  return elsewhere ? `is not on the Nodes' network, ${network.name}` : undefined;
}

export type Parting = { action: 'release' } | { action: 'hand over'; to: Owner[] } | { action: 'leave'; why: string };

/** What becomes of an address that we hold, once our own rules are off it. */
export function planParting(owner: Owner, { address, firewall }: Site, { siblings, strangers }: Neighbours): Parting {
  const heirs = [...holdersOf(address), ...siblings].filter(({ name }) => name !== owner.name);
  if (heirs.length > 0) return { action: 'hand over', to: heirs };
  if (address.issourcenat || address.issystem) return { action: 'leave', why: "it is the network's own address" };
  if (strangers || firewall.length > 0) return { action: 'leave', why: 'it has rules that others made' };
  return { action: 'release' };
}
