import { KnownError } from '../../../events/errors.ts';
import type { Capabilities } from '../client/capabilities.ts';
import type { GuestNetwork } from '../client/resources.ts';
import type { ServerInfo } from '../client/server-info.ts';
import type { DesiredLoadBalancer } from '../desired/desired.ts';
import type { Backends } from '../machines/backends.ts';
import type { AddressState } from './address-state.ts';
import type { LoadBalancerRef } from './ownership.ts';

/** What is known of a load balancer before its address, and so its network, is chosen. */
export interface LoadBalancerInput {
  owner: LoadBalancerRef;
  desired: DesiredLoadBalancer;
  backends: Backends;
  server: ServerInfo;
}

/** Everything that decides which rules, firewall rules and ACL items one address should have. */
export interface PlanInput {
  owner: LoadBalancerRef;
  desired: DesiredLoadBalancer;
  network: GuestNetwork;
  capabilities: Capabilities;
}

/**
 * An address stays on its network even if the Nodes move. A new address goes on the Nodes' network, and so does an
 * address of a VPC, which belongs to a network only while it has rules.
 */
export async function planInputFor(
  { owner, desired, backends, server }: LoadBalancerInput,
  state?: AddressState,
): Promise<PlanInput> {
  const id = state?.rules[0]?.networkid ?? state?.address.associatednetworkid ?? backends.networkId;
  if (!id) throw new KnownError(backends.whyEmpty);
  return { owner, desired, network: await server.network(id), capabilities: server.capabilities };
}
