import type { StringMap } from '../../../kube/objects.ts';
import { isLoadBalancerName } from '../../../cloud/load-balancers.ts';
import type { Rule } from '../client/resources.ts';

/** Whose a load balancer is. */
export interface Owner {
  /** The load balancer's name. */
  name: string;
  cluster: string;
  tenant: string;
  /** `namespace/name`. */
  service: string;
}

export interface Tagged {
  id: string;
  tags: StringMap;
}

const PREFIX = 'underkube.io/';
export const CLUSTER_TAG = `${PREFIX}cluster`;
export const TENANT_TAG = `${PREFIX}tenant`;

export function ruleName(name: string, { protocol, port }: { protocol: string; port: number }): string {
  return `${name}-${protocol}-${port}`;
}

/** The load balancer that a rule is named for, by us or by a Go provider. The oldest of those left out the protocol. */
export function loadBalancerOf({ name }: Rule): string | undefined {
  return /^(a[\da-f]{31})(?:-(?:tcp|udp|tcp-proxy))?-\d+$/.exec(name)?.[1];
}

/** A rule's description. Unlike a tag it is written with the rule, so no rule of ours is ever without it. */
export function stampOf({ cluster, tenant, service }: Owner): string {
  return `underkube cluster=${cluster} tenant=${tenant} service=${service}`;
}

/** Undefined for a rule that is not ours, or not yet. */
export function ownerOfRule(rule: Rule): Owner | undefined {
  const name = loadBalancerOf(rule);
  const stamp = /^underkube cluster=(\S*) tenant=(\S+) service=(\S+)$/.exec(rule.description ?? '');
  const [, cluster = '', tenant = '', service = ''] = stamp ?? [];
  return name && stamp ? { name, cluster, tenant, service } : undefined;
}

/** Each holder has a key of its own, since Services can share an address and a tag's value cannot be changed. */
export function holderTag(name: string): string {
  return PREFIX + name;
}

export function tagsOf({ name, cluster, tenant, service }: Owner): StringMap {
  return { [holderTag(name)]: service, [CLUSTER_TAG]: cluster, [TENANT_TAG]: tenant };
}

export function holdersOf({ tags }: Tagged): Owner[] {
  const [cluster = '', tenant = ''] = [tags[CLUSTER_TAG], tags[TENANT_TAG]];
  return Object.entries(tags)
    .map(([key, service]) => ({
      name: key.startsWith(PREFIX) ? key.slice(PREFIX.length) : '',
      cluster,
      tenant,
      service,
    }))
    .filter(({ name }) => isLoadBalancerName(name));
}

export function isHeldBy({ name }: Owner, { tags }: Tagged): boolean {
  return holderTag(name) in tags;
}

export function isUnheld(resource: Tagged): boolean {
  return holdersOf(resource).length === 0;
}
