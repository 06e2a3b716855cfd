import type { Api } from '../client/api.ts';
import { holdersOf, loadBalancerOf, ownerOfRule, type Owner } from './ownership.ts';
import { ADDRESSES, FIREWALL_RULES, isRevoked, PORT_FORWARDS, RULES } from '../client/resources.ts';
import type { Address, FirewallRule, PortForward, Rule } from '../client/resources.ts';
import type { Site } from './read-state.ts';

/** The whole account's rules and addresses, from one listing of each kind. */
export class Survey {
  readonly #addresses: Map<string, Address>;
  readonly #rules: Map<string, Rule[]>;
  readonly #held: Map<string, Address[]>;
  readonly #firewall: Map<string, FirewallRule[]>;
  readonly #opened: Map<string, FirewallRule[]>;
  readonly #ports: Set<string>;

  readonly #forwards: PortForward[];

  /** Port forwards matter only while some Service waits for a port. */
  static async take(api: Api, { withForwards = false } = {}): Promise<Survey> {
    const forwards = withForwards ? await api.list(PORT_FORWARDS) : [];
    return new Survey(await api.list(RULES), await api.list(ADDRESSES), await api.list(FIREWALL_RULES), forwards);
  }

  constructor(rules: Rule[], addresses: Address[], firewall: FirewallRule[], forwards: PortForward[]) {
    this.#forwards = forwards;
    this.#addresses = new Map(addresses.map((address) => [address.id, address]));
    this.#rules = fileUnder(rules, (rule) => [loadBalancerOf(rule) ?? []].flat());
    this.#held = fileUnder(addresses, (address) => holdersOf(address).map(({ name }) => name));
    this.#firewall = fileUnder(firewall, ({ ipaddressid }) => [ipaddressid]);
    this.#opened = fileUnder(firewall, (rule) => holdersOf(rule).map(({ name }) => name));
    this.#ports = new Set(rules.map(({ publicipid, publicport }) => `${publicipid} ${publicport}`));
  }

  /** Every load balancer that has a stamped rule, or a tagged address or firewall rule. */
  owners(): Owner[] {
    const names = new Set([...this.#rules.keys(), ...this.#held.keys(), ...this.#opened.keys()]);
    return [...names].flatMap((name) => {
      const tagged = [...(this.#held.get(name) ?? []), ...(this.#opened.get(name) ?? [])];
      const stamps = [...(this.#rules.get(name) ?? []).map(ownerOfRule), ...tagged.flatMap(holdersOf)];
      return stamps.find((owner) => owner?.name === name) ?? [];
    });
  }

  /** The addresses that it holds or has a rule on, and `alsoIds`: by default, those where it has a firewall rule. */
  sitesOf(name: string, alsoIds = this.#opened.get(name)?.map(({ ipaddressid }) => ipaddressid) ?? []): Site[] {
    const rules = this.#rules.get(name) ?? [];
    const held = this.#held.get(name) ?? [];
    const ids = new Set([...rules.map(({ publicipid }) => publicipid), ...held.map(({ id }) => id), ...alsoIds]);
    return [...ids]
      .flatMap((id) => this.#addresses.get(id) ?? [])
      .map((address) => ({
        address,
        rules: rules.filter(({ publicipid }) => publicipid === address.id),
        firewall: this.#firewall.get(address.id) ?? [],
      }));
  }

  isTaken(addressId: string, port: number): boolean {
    const forwards = ({ ipaddressid, publicport, publicendport = publicport }: PortForward): boolean =>
      ipaddressid === addressId && publicport <= port && port <= publicendport;
    return this.#ports.has(`${addressId} ${port}`) || this.#forwards.some(forwards);
  }
}

/** Equal for two readings between which nothing that we act on has changed. */
export function fingerprint(sites: Site[]): string {
  const tags = (of: Address | FirewallRule) => Object.entries(of.tags).map(String).sort();
  const facts = sites.flatMap(({ address, rules, firewall }) => [
    [address.id, address.state, tags(address)],
    ...rules.map((rule) => ({ ...rule, state: isRevoked(rule) })),
    ...firewall.map((rule) => [rule.id, isRevoked(rule), tags(rule)]),
  ]);
  return facts
    .map((fact) => JSON.stringify(fact))
    .sort()
    .join();
}

function fileUnder<T>(items: T[], keysOf: (item: T) => string[]): Map<string, T[]> {
  const files = new Map<string, T[]>();
  for (const item of items) for (const key of keysOf(item)) files.set(key, [...(files.get(key) ?? []), item]);
  return files;
}
