import type { CloudStackApi } from '../client/api.ts';
import { ADDRESSES, FIREWALL_RULES, PORT_FORWARDS, RULES } from '../client/resources.ts';
import type { Address, FirewallRule, ResourceKind, Rule } from '../client/resources.ts';
import { withTags } from '../client/tags.ts';
import {
  isOwnedBy,
  loadBalancerOfRule,
  ownerFilter,
  ownerOfRule,
  ownerTags,
  type LoadBalancerRef,
} from './ownership.ts';

/** One public address and its rules, as one load balancer sees them. A step that changes CloudStack returns a new value. */
export interface AddressState {
  readonly address: Address;
  /** The load balancer rules that are named for this load balancer. */
  readonly rules: readonly Rule[];
  /** All firewall rules on the address, whoever made them. */
  readonly firewall: readonly FirewallRule[];
}

/** Who else forwards traffic from an address. Releasing the address would delete their rules. */
export interface OtherUsers {
  /** The tenant's other load balancers that have a rule on the address. */
  sameTenant: LoadBalancerRef[];
  /** Whether the address has static NAT, a port forward, or a load balancer rule that is not this tenant's. */
  foreign: boolean;
}

/** Reads each address that the load balancer owns or has a rule on, and each of `ips` that the account has. */
export async function readAddressStates(
  api: CloudStackApi,
  owner: LoadBalancerRef,
  ips: (string | undefined)[] = [],
): Promise<AddressState[]> {
  const [listed, tagged] = await Promise.all([
    api.list(RULES, { keyword: owner.name }),
    api.list(ADDRESSES, { ...ownerFilter(owner), allocatedonly: false }),
  ]);
  const rules = listed.filter((rule) => loadBalancerOfRule(rule) === owner.name);
  const addresses = tagged.filter((address) => isAssociated(address) && isOwnedBy(owner, address));
  for (const ip of new Set([...rules.map(({ publicip }) => publicip), ...ips])) {
    if (ip && !addresses.some(({ ipaddress }) => ipaddress === ip)) {
      const address = await readAddress(api, ip);
      if (address) addresses.push(address);
    }
  }
  const stray = rules.find(({ publicipid }) => !addresses.some(({ id }) => id === publicipid));
  if (stray) throw new Error(`CloudStack lists the rule ${stray.name}, but not its address ${stray.publicip}`);
  const rulesOn = ({ id }: Address): Rule[] => rules.filter(({ publicipid }) => publicipid === id);
  return Promise.all(addresses.map((address) => readAddressState(api, address, rulesOn(address))));
}

/** Reads the firewall of an address whose load balancer rules the caller knows. */
export async function readAddressState(api: CloudStackApi, address: Address, rules: Rule[]): Promise<AddressState> {
  return { address, rules, firewall: await listOnAddress(api, FIREWALL_RULES, address) };
}

/** Lists firewall rules or port forwards. The server refuses to list them for an address that is not Allocated yet. */
export async function listOnAddress<T extends { id: string }>(
  api: CloudStackApi,
  kind: ResourceKind<T>,
  { id, state }: Address,
): Promise<T[]> {
  return state === 'Allocated' ? api.list(kind, { ipaddressid: id }) : [];
}

/** Returns the address if the account has it. With `orUnused`, it also returns one that is free or reserved. */
export async function readAddress(
  api: CloudStackApi,
  ip: string,
  { orUnused = false } = {},
): Promise<Address | undefined> {
  // The server's own `allocatedonly` would also hide an address that is being associated or released.
  const listed = await api.list(ADDRESSES, { ipaddress: ip, allocatedonly: false });
  return listed.find((address) => address.ipaddress === ip && (orUnused || isAssociated(address)));
}

export function isAssociated({ allocated, state }: Address): boolean {
  return !!allocated && state !== 'Reserved';
}

export async function readOtherUsers(
  api: CloudStackApi,
  owner: LoadBalancerRef,
  address: Address,
): Promise<OtherUsers> {
  const [rules, forwards] = await Promise.all([
    api.list(RULES, { publicipid: address.id }),
    listOnAddress(api, PORT_FORWARDS, address),
  ]);
  const others = rules.filter((rule) => loadBalancerOfRule(rule) !== owner.name).map(ownerOfRule);
  const sameTenant = others.flatMap((other) => (other?.tenant === owner.tenant ? other : []));
  return { sameTenant, foreign: sameTenant.length < others.length || forwards.length > 0 || !!address.isstaticnat };
}

/** Returns the state as it is once these firewall rules are tagged for `owner`. */
export function withOwnedFirewall(
  state: AddressState,
  owner: LoadBalancerRef,
  rules: readonly FirewallRule[],
): AddressState {
  const firewall = state.firewall.map((rule) => (rules.includes(rule) ? withTags(rule, ownerTags(owner)) : rule));
  return { ...state, firewall };
}
