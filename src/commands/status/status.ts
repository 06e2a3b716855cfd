import { loadBalancerName, type Provisioned } from '../../cloud/load-balancers.ts';
import { hasTaint, isReady, planNode, UNINITIALIZED_TAINT } from '../../plans/node.ts';
import type { Notice } from '../../events/errors.ts';
import type { Cloud } from '../../cloud/provider.ts';
import { addressesOf, ingressOf } from '../../plans/service-status.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf, type Node, type Service } from '../../kube/objects.ts';
import { messageOf } from '../../telemetry/log.ts';
import { stateOf, type ServiceState } from '../report/service-state.ts';
import { isUnmanaged, listNodes, listServices, matchNodes, NO_PROVIDER_ID, type Match } from '../report/read-tenant.ts';

export interface NodeStatus {
  name: string;
  ready: boolean;
  initialized: boolean;
  /** Of its machine. `unknown` when the infra cannot say, or is not asked. */
  state: 'running' | 'halted' | 'missing' | 'refused' | 'foreign' | 'unknown';
  machine?: { name: string; providerID: string; host?: string; zone?: string; region?: string; addresses: string[] };
  notices: Notice[];
}

export interface ServiceStatus {
  /** `namespace/name`. */
  name: string;
  state: ServiceState['state'];
  addresses: string[];
  servedBy?: string;
  readyBackends?: number;
  notices: Notice[];
}

/** A load balancer under this cluster's name that no Service of the tenant asks for. */
export interface Orphan {
  description: string;
  /** The Service that it was made for. */
  service?: string;
  addresses: string[];
  tenantID?: string;
  owner: 'this tenant' | 'another tenant' | 'unstamped';
}

export interface Status {
  provider: string;
  scope: string;
  /** Absent when the tenant cannot be read, and nothing else is known. */
  tenantID?: string;
  nodes: NodeStatus[];
  services: ServiceStatus[];
  orphans: Orphan[];
  /** What the infra would not tell. The rest is shown all the same. */
  errors: string[];
}

/** Both sides of one cluster, read at once. It only reads. */
export async function readStatus(tenant: KubeClient, cloud: Cloud, signal: AbortSignal): Promise<Status> {
  const { machines, loadBalancers } = cloud;
  const errors: string[] = [];
  const noting = (what: string) => (error: unknown) =>
    void errors.push(`Cannot list the ${what}: ${messageOf(error)}.`);
  const readNodes = async (): Promise<NodeStatus[]> => {
    machines?.start(signal);
    const nodes = await listNodes(tenant);
    const matches = machines && (await matchNodes(nodes, machines, cloud).catch(noting('machines')));
    return nodes.map((node, at) => nodeStatus(node, matches?.[at], cloud));
  };
  const [nodes, { services, identity }, provisioned] = await Promise.all([
    readNodes(),
    listServices(tenant),
    loadBalancers?.list({ countBackends: true }).catch(noting('load balancers')),
  ]);
  const byName = provisioned && new Map(provisioned.map((one) => [one.name, one]));
  const wanted = new Set(services.map(loadBalancerName));
  return {
    provider: cloud.name,
    scope: cloud.scope,
    tenantID: identity,
    nodes,
    services: services.map((service) => serviceStatus(service, byName, cloud)),
    orphans: (provisioned ?? []).filter(({ name }) => !wanted.has(name)).map((one) => orphanOf(one, identity)),
    errors,
  };
}

/** One tenant that cannot be read must not hide the others. */
export function unreadable({ name: provider, scope }: Cloud, error: unknown): Status {
  return {
    provider,
    scope,
    nodes: [],
    services: [],
    orphans: [],
    errors: [`Cannot read the tenant: ${messageOf(error)}.`],
  };
}

function nodeStatus(node: Node, match: Match | undefined, cloud: Cloud): NodeStatus {
  const own = { name: node.metadata.name, ready: isReady(node), initialized: !hasTaint(node, UNINITIALIZED_TAINT) };
  if (!match) return { ...own, state: 'unknown', notices: [] };
  if (match.state !== 'found') return { ...own, state: match.state, notices: [match.notice] };
  const { name, providerID, host, zone, region, state, addresses } = match.machine;
  const ips = addresses.filter(({ type }) => type.endsWith('IP')).map(({ address }) => address);
  return {
    ...own,
    state,
    machine: { name, providerID, host, zone, region, addresses: [...new Set(ips)] },
    notices: isUnmanaged(node) ? [NO_PROVIDER_ID] : planNode(node, match.machine, cloud.name).notices,
  };
}

function serviceStatus(
  service: Service,
  provisioned: Map<string, Provisioned> | undefined,
  cloud: Cloud,
): ServiceStatus {
  const { state, notice } = stateOf(service, cloud.loadBalancers);
  const served = provisioned?.get(loadBalancerName(service));
  const notices = notice ? [notice] : [];
  if (state === 'ready' && provisioned && !served) notices.push(notListed(cloud.scope));
  return {
    name: keyOf(service.metadata),
    state,
    addresses: addressesOf(ingressOf(service)),
    servedBy: served?.description,
    readyBackends: served?.readyBackends,
    notices,
  };
}

function orphanOf({ description, service, addresses, tenant }: Provisioned, identity: string): Orphan {
  const owner = tenant === undefined ? 'unstamped' : tenant === identity ? 'this tenant' : 'another tenant';
  return { description, service: service && keyOf(service), addresses, tenantID: tenant, owner };
}

function notListed(scope: string): Notice {
  return {
    reason: 'NotListed',
    message:
      `It has an address, but ${scope} holds no load balancer for it under this cluster's name. ` +
      'Check --cluster-name and the cloud config. Before a swap from a Go provider, run underkube doctor.',
  };
}
