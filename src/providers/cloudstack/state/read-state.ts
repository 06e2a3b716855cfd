import type { Api } from '../client/api.ts';
import { holderTag, isHeldBy, loadBalancerOf, ownerOfRule, type Owner } from './ownership.ts';
import { ADDRESSES, FIREWALL_RULES, PORT_FORWARDS, RULES } from '../client/resources.ts';
import type { Address, FirewallRule, Kind, Rule } from '../client/resources.ts';
import { tagParameters } from '../client/tags.ts';

/** One public address, with what stands on it for one load balancer. Whoever changes the cloud keeps this in step. */
export interface Site {
  address: Address;
  /** Those named for the load balancer. */
  rules: Rule[];
  /** Everyone's. */
  firewall: FirewallRule[];
}

/** What else is on an address. Releasing the address would delete all of it. */
export interface Neighbours {
  /** Other Services of the same tenant. */
  siblings: Owner[];
  /** Whether anything that is not the tenant's forwards traffic from it. */
  strangers: boolean;
}

/** A live read of every address that the load balancer holds or has a rule on, and of those in `ips` that are ours to use. */
export async function readSites(api: Api, owner: Owner, ips: (string | undefined)[] = []): Promise<Site[]> {
  const [listed, tagged] = await Promise.all([
    api.list(RULES, { keyword: owner.name }),
    api.list(ADDRESSES, { ...heldBy(owner), allocatedonly: false }),
  ]);
  const rules = listed.filter((rule) => loadBalancerOf(rule) === owner.name);
  const addresses = tagged.filter((address) => isTaken(address) && isHeldBy(owner, address));
  for (const ip of new Set([...rules.map(({ publicip }) => publicip), ...ips])) {
    if (ip && !addresses.some(({ ipaddress }) => ipaddress === ip)) {
      const address = await readAddress(api, ip);
      if (address) addresses.push(address);
    }
  }
  const sites = await Promise.all(addresses.map((address) => readSite(api, address)));
  for (const rule of rules) {
    const site = sites.find(({ address }) => address.id === rule.publicipid);
    if (!site) throw new Error(`CloudStack lists the rule ${rule.name}, but not its address ${rule.publicip}`);
    site.rules.push(rule);
  }
  return sites;
}

/** For an address on which the load balancer has no rule. */
export async function readSite(api: Api, address: Address): Promise<Site> {
  return { address, rules: [], firewall: await readOn(api, FIREWALL_RULES, address) };
}

/** Firewall rules or port forwards. The server refuses to list them for an address that is not ready for any. */
export async function readOn<T extends { id: string }>(api: Api, kind: Kind<T>, { id, state }: Address): Promise<T[]> {
  return state === 'Allocated' ? api.list(kind, { ipaddressid: id }) : [];
}

/** The address, if the account has it. With `orUnused`, also if it is free or reserved. */
export async function readAddress(api: Api, ip: string, { orUnused = false } = {}): Promise<Address | undefined> {
  // The server's own `allocatedonly` would also hide an address that is being associated or released.
  const listed = await api.list(ADDRESSES, { ipaddress: ip, allocatedonly: false });
  return listed.find((address) => address.ipaddress === ip && (orUnused || isTaken(address)));
}

function isTaken({ allocated, state }: Address): boolean {
  return !!allocated && state !== 'Reserved';
}

export async function readNeighbours(api: Api, owner: Owner, address: Address): Promise<Neighbours> {
  const [rules, forwards] = await Promise.all([
    api.list(RULES, { publicipid: address.id }),
    readOn(api, PORT_FORWARDS, address),
  ]);
  const others = rules.filter((rule) => loadBalancerOf(rule) !== owner.name).map(ownerOfRule);
  const siblings = others.flatMap((other) => (other?.tenant === owner.tenant ? other : []));
  return { siblings, strangers: siblings.length < others.length || forwards.length > 0 || !!address.isstaticnat };
}

/** The filter for what carries this load balancer's tag. */
export function heldBy({ name, service }: Owner): Record<string, string> {
  return tagParameters({ [holderTag(name)]: service });
}
