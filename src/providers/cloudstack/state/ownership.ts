import { isLoadBalancerName, loadBalancerName } from '../../../cloud/load-balancers.ts';
import { keyOf, type Service, type StringMap } from '../../../kube/objects.ts';
import type { Rule } from '../client/resources.ts';
import { tagParameters, type Tagged } from '../client/tags.ts';

// A load balancer rule names its owner in its name and description. An address or a firewall rule names its owner in tags.

/** Identifies the load balancer that owns a CloudStack resource, and the cluster and Service that it was made for. */
export interface LoadBalancerRef {
  /** The load balancer's name. */
  name: string;
  cluster: string;
  /** The tenant's identity. */
  tenant: string;
  /** The Service, as `namespace/name`. */
  service: string;
}

const PREFIX = 'underkube.io/';
export const CLUSTER_TAG = `${PREFIX}cluster`;
export const TENANT_TAG = `${PREFIX}tenant`;

export function loadBalancerRef(service: Service, cluster: string, tenant: string): LoadBalancerRef {
  return { name: loadBalancerName(service), cluster, tenant, service: keyOf(service.metadata) };
}

export function ruleName(name: string, { protocol, port }: { protocol: string; port: number }): string {
  return `${name}-${protocol}-${port}`;
}

/** The name of the load balancer that we or a Go provider named a rule for. The oldest Go provider left out the protocol. */
export function loadBalancerOfRule({ name }: Rule): string | undefined {
  return /^(a[\da-f]{31})(?:-(?:tcp|udp|tcp-proxy))?-\d+$/.exec(name)?.[1];
}

/** Unlike a tag, a description is sent with the request that creates the rule, so every rule of ours has one. */
export function ruleDescription({ cluster, tenant, service }: LoadBalancerRef): string {
  return `underkube cluster=${cluster} tenant=${tenant} service=${service}`;
}

/** Returns undefined for a rule that underkube has neither made nor adopted. */
export function ownerOfRule(rule: Rule): LoadBalancerRef | undefined {
  const name = loadBalancerOfRule(rule);
  const described = /^underkube cluster=(\S*) tenant=(\S+) service=(\S+)$/.exec(rule.description ?? '');
  const [, cluster = '', tenant = '', service = ''] = described ?? [];
  return name && described ? { name, cluster, tenant, service } : undefined;
}

/** Each owner has a tag key of its own, because Services can share an address and a tag's value cannot be edited. */
export function ownerTagKey(name: string): string {
  return PREFIX + name;
}

export function ownerTags({ name, cluster, tenant, service }: LoadBalancerRef): StringMap {
  return { [ownerTagKey(name)]: service, [CLUSTER_TAG]: cluster, [TENANT_TAG]: tenant };
}

/** The parameters that limit a listing to the resources that are tagged for this load balancer. */
export function ownerFilter({ name, service }: LoadBalancerRef): StringMap {
  return tagParameters({ [ownerTagKey(name)]: service });
}

export function taggedOwners({ tags }: Tagged): LoadBalancerRef[] {
  const [cluster = '', tenant = ''] = [tags[CLUSTER_TAG], tags[TENANT_TAG]];
  return Object.entries(tags)
    .filter(([key]) => key.startsWith(PREFIX))
    .map(([key, service]) => ({ name: key.slice(PREFIX.length), cluster, tenant, service }))
    .filter(({ name }) => isLoadBalancerName(name));
}

export function isOwnedBy({ name }: LoadBalancerRef, { tags }: Tagged): boolean {
  return ownerTagKey(name) in tags;
}

export function isUnowned(resource: Tagged): boolean {
  return taggedOwners(resource).length === 0;
}
