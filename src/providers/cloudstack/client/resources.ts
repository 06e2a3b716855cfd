import * as z from 'zod/mini';
import { ipv4Ranges } from './ranges.ts';

/** One kind of object: the command that lists it, the key that its items are under, and the fields that we keep. */
export interface ResourceKind<T> {
  command: string;
  key: string;
  schema: z.ZodMiniType<T>;
  /** These parameters are sent with every listing. */
  parameters?: Record<string, string>;
}

// Ids and ports are strings in some replies and numbers in others.
export const Id = z.pipe(z.union([z.string(), z.number()]), z.transform(String));
const port = z.coerce.number();
const text = z.optional(z.string());
const flag = z.optional(z.boolean());
const many = <T extends z.ZodMiniType>(item: T) => z.prefault(z.array(item), []);
const lowerCase = (absent: string) => z.prefault(z.string().check(z.toLowerCase()), absent);

const tags = z.pipe(
  many(z.object({ key: z.string(), value: z.prefault(z.string(), '') })),
  z.transform((list): Record<string, string> => Object.fromEntries(list.map(({ key, value }) => [key, value]))),
);

/** Spaces separate the CIDRs of a load balancer rule, and commas those of a firewall rule. */
const cidrlist = z.pipe(
  z.prefault(z.string(), ''),
  z.transform((list) => ipv4Ranges(list.split(/[\s,]+/).filter(Boolean))),
);

const Vm = z.object({
  id: Id,
  name: z.prefault(z.string(), ''),
  state: text,
  zonename: text,
  serviceofferingname: text,
  /** The static NAT address. */
  publicip: text,
  /** The hypervisor, which only a root admin is shown. */
  hostname: text,
  nic: many(
    z.object({
      networkid: z.optional(Id),
      isdefault: flag,
      ipaddress: text,
      ip6address: text,
      secondaryip: z.optional(z.array(z.object({ ipaddress: text }))),
    }),
  ),
});

const GuestNetwork = z.object({
  id: Id,
  name: z.prefault(z.string(), ''),
  zoneid: z.optional(Id),
  vpcid: z.optional(Id),
  aclid: z.optional(Id),
  service: many(z.object({ name: z.string() })),
});

/** This tag records when the account got an address that we own. */
export const ALLOCATED_TAG = 'underkube.io/allocated';

const ListedAddress = z.object({
  id: Id,
  ipaddress: z.string(),
  state: text,
  /** The time at which an account got the address. A free address has none. */
  allocated: text,
  issourcenat: flag,
  isstaticnat: flag,
  issystem: flag,
  forsystemvms: flag,
  associatednetworkid: z.optional(Id),
  vpcid: z.optional(Id),
  tags,
});

/**
 * On servers up to 4.17.0, an address keeps its tags when it is released. Our tags from an earlier allocation are moved
 * to `staleTags`, so that they do not make the address look like ours.
 */
const Address = z.pipe(
  ListedAddress,
  z.transform((address) => {
    const stamped = address.tags[ALLOCATED_TAG];
    const isCurrent = !stamped || Math.abs(Date.parse(stamped) - Date.parse(address.allocated ?? '')) < 2000;
    const tagsThatAre = (stale: boolean) =>
      Object.fromEntries(
        Object.entries(address.tags).filter(([key]) => stale === (!isCurrent && key.startsWith('underkube.io/'))),
      );
    return { ...address, tags: tagsThatAre(false), staleTags: tagsThatAre(true) };
  }),
);

const Rule = z.object({
  id: Id,
  name: z.string(),
  description: text,
  state: text,
  algorithm: z.string(),
  protocol: lowerCase('tcp'),
  publicip: z.string(),
  publicipid: Id,
  publicport: port,
  privateport: port,
  networkid: z.optional(Id),
  cidrlist,
});

const portRange = { startport: z.optional(port), endport: z.optional(port) };

const FirewallRule = z.object({
  id: Id,
  ipaddressid: Id,
  state: text,
  protocol: lowerCase('all'),
  ...portRange,
  cidrlist,
  tags,
});

const PortForward = z.object({ id: Id, ipaddressid: Id, publicport: port, publicendport: z.optional(port) });

const AclItem = z.object({
  id: Id,
  aclid: z.optional(Id),
  protocol: lowerCase('all'),
  ...portRange,
  cidrlist,
  reason: text,
});

export type Vm = z.output<typeof Vm>;
export type GuestNetwork = z.output<typeof GuestNetwork>;
export type Address = z.output<typeof Address>;
export type Rule = z.output<typeof Rule>;
export type FirewallRule = z.output<typeof FirewallRule>;
export type PortForward = z.output<typeof PortForward>;
export type AclItem = z.output<typeof AclItem>;

const kind = <T>(command: string, key: string, schema: z.ZodMiniType<T>): ResourceKind<T> => ({ command, key, schema });

export const VMS: ResourceKind<Vm> = {
  ...kind('listVirtualMachines', 'virtualmachine', Vm),
  parameters: { details: 'min,nics,servoff' },
};
export const NETWORKS = kind('listNetworks', 'network', GuestNetwork);
export const ADDRESSES = kind('listPublicIpAddresses', 'publicipaddress', Address);
export const RULES = kind('listLoadBalancerRules', 'loadbalancerrule', Rule);
export const MEMBERS = kind(
  'listLoadBalancerRuleInstances',
  'loadbalancerruleinstance',
  z.pick(Vm, { id: true, state: true }),
);
export const FIREWALL_RULES = kind('listFirewallRules', 'firewallrule', FirewallRule);
export const PORT_FORWARDS = kind('listPortForwardingRules', 'portforwardingrule', PortForward);
export const ACL_LISTS = kind('listNetworkACLLists', 'networkacllist', z.object({ id: Id, vpcid: z.optional(Id) }));
export const ACL_ITEMS = kind('listNetworkACLs', 'networkacl', AclItem);

export function offers(network: GuestNetwork, service: 'Lb' | 'Firewall' | 'NetworkACL'): boolean {
  return network.service.some(({ name }) => name === service);
}

/** Whether the deletion of a rule has begun. It may have failed since. */
export function isRevoked({ state }: { state?: string }): boolean {
  return state === 'Deleting' || state === 'Revoke';
}

/** The protocol that a firewall sees for a load balancer rule's protocol. */
export function transportOf(protocol: string): string {
  return protocol === 'tcp-proxy' || protocol === 'ssl' ? 'tcp' : protocol;
}
