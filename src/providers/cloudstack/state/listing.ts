import type { CloudStackApi } from '../client/api.ts';
import { ADDRESSES, FIREWALL_RULES, isRevoked, PORT_FORWARDS, RULES } from '../client/resources.ts';
import type { Address, FirewallRule, PortForward, Rule } from '../client/resources.ts';
import type { AddressState } from './address-state.ts';
import { loadBalancerOfRule, ownerOfRule, taggedOwners, type LoadBalancerRef } from './ownership.ts';

/** The rules and addresses of the whole account, from one listing of each kind. */
export class AccountListing {
  readonly #addressesById: Map<string, Address>;
  readonly #addressesByOwner: Map<string, Address[]>;
  readonly #rulesByOwner: Map<string, Rule[]>;
  readonly #firewallByAddress: Map<string, FirewallRule[]>;
  readonly #firewallByOwner: Map<string, FirewallRule[]>;
  readonly #balancedPorts: Set<string>;
  readonly #forwards: PortForward[];

  /** Only `isPortTaken` needs the port forwards, so they are listed on request. */
  static async read(api: CloudStackApi, { withForwards = false } = {}): Promise<AccountListing> {
    const forwards = withForwards ? await api.list(PORT_FORWARDS) : [];
    return new AccountListing(
      await api.list(RULES),
      await api.list(ADDRESSES),
      await api.list(FIREWALL_RULES),
      forwards,
    );
  }

  constructor(rules: Rule[], addresses: Address[], firewall: FirewallRule[], forwards: PortForward[]) {
    const ownerNames = (resource: Address | FirewallRule): string[] => taggedOwners(resource).map(({ name }) => name);
    this.#addressesById = new Map(addresses.map((address) => [address.id, address]));
    this.#addressesByOwner = indexBy(addresses, ownerNames);
    this.#rulesByOwner = indexBy(rules, (rule) => [loadBalancerOfRule(rule) ?? []].flat());
    this.#firewallByAddress = indexBy(firewall, ({ ipaddressid }) => [ipaddressid]);
    this.#firewallByOwner = indexBy(firewall, ownerNames);
    this.#balancedPorts = new Set(rules.map(({ publicipid, publicport }) => `${publicipid} ${publicport}`));
    this.#forwards = forwards;
  }

  /** Every load balancer that a rule's description names, or the tags of an address or a firewall rule. */
  owners(): LoadBalancerRef[] {
    const indexes = [this.#rulesByOwner, this.#addressesByOwner, this.#firewallByOwner];
    return [...new Set(indexes.flatMap((index) => [...index.keys()]))].flatMap((name) => {
      const tagged = [...(this.#addressesByOwner.get(name) ?? []), ...(this.#firewallByOwner.get(name) ?? [])];
      const owners = [...(this.#rulesByOwner.get(name) ?? []).map(ownerOfRule), ...tagged.flatMap(taggedOwners)];
      return owners.find((owner) => owner?.name === name) ?? [];
    });
  }

  /**
   * The addresses that the named load balancer owns or has a rule on, and those with the IDs in `alsoIds`. By default
   * these are the addresses on which it owns a firewall rule.
   */
  addressStates(
    name: string,
    alsoIds = this.#firewallByOwner.get(name)?.map(({ ipaddressid }) => ipaddressid) ?? [],
  ): AddressState[] {
    const rules = this.#rulesByOwner.get(name) ?? [];
    const owned = this.#addressesByOwner.get(name) ?? [];
    const ids = new Set([...rules.map(({ publicipid }) => publicipid), ...owned.map(({ id }) => id), ...alsoIds]);
    return [...ids]
      .flatMap((id) => this.#addressesById.get(id) ?? [])
      .map((address) => ({
        address,
        rules: rules.filter(({ publicipid }) => publicipid === address.id),
        firewall: this.#firewallByAddress.get(address.id) ?? [],
      }));
  }

  isPortTaken(addressId: string, port: number): boolean {
    const forwards = ({ ipaddressid, publicport, publicendport = publicport }: PortForward): boolean =>
      ipaddressid === addressId && publicport <= port && port <= publicendport;
    return this.#balancedPorts.has(`${addressId} ${port}`) || this.#forwards.some(forwards);
  }
}

/** Whether two reads of a load balancer's addresses agree in everything that a plan acts on. */
export function sameAddressStates(a: readonly AddressState[], b: readonly AddressState[]): boolean {
  return comparable(a) === comparable(b);
}

function comparable(states: readonly AddressState[]): string {
  const tags = (of: Address | FirewallRule) => Object.entries(of.tags).map(String).sort();
  const facts = states.flatMap(({ address, rules, firewall }) => [
    [address.id, address.state, tags(address)],
    ...rules.map((rule) => ({ ...rule, state: isRevoked(rule) })),
    ...firewall.map((rule) => [rule.id, isRevoked(rule), tags(rule)]),
  ]);
  return facts
    .map((fact) => JSON.stringify(fact))
    .sort()
    .join();
}

function indexBy<T>(items: T[], keysOf: (item: T) => string[]): Map<string, T[]> {
  const index = new Map<string, T[]>();
  for (const item of items) for (const key of keysOf(item)) index.set(key, [...(index.get(key) ?? []), item]);
  return index;
}
