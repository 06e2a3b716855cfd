import { loadBalancerName, type Provisioned } from '../../cloud/load-balancers.ts';
import type { Cloud } from '../../cloud/provider.ts';
import type { Notice } from '../../events/notice.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf, type Node, type Service } from '../../kube/objects.ts';
import { messageOf } from '../../lib/errors.ts';
import { enabledControllers, managesNodes } from '../../plans/controllers.ts';
import { NO_PROVIDER_ID, ownershipOf, planNodeSync } from '../../plans/node-sync.ts';
import { hasTaint, isReady, UNINITIALIZED_TAINT } from '../../plans/node.ts';
import { publishedAddresses } from '../../plans/service-status.ts';
import type { Cluster } from '../report/clusters.ts';
import { listNodes, listServices, matchNodes, type Match } from '../report/read-tenant.ts';
import { stateOf, type ServiceState, type ShownNotice } from '../report/service-state.ts';

export interface NodeStatus {
  name: string;
  ready: boolean;
  initialized: boolean;
  /** The state of the Node's machine. It is `unknown` when the infra cannot say, or is not asked. */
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
  notices: ShownNotice[];
}

/** A load balancer under this cluster's name that no Service of the tenant asks for. */
export interface Orphan {
  description: string;
  /** The Service that the load balancer was made for. */
  service?: string;
  addresses: string[];
  tenantID?: string;
  owner: 'this tenant' | 'another tenant' | 'unstamped';
}

export interface Status {
  provider: string;
  scope: string;
  /** The tenant's identity. It is absent when the tenant cannot be read. */
  tenantID?: string;
  nodes: NodeStatus[];
  services: ServiceStatus[];
  orphans: Orphan[];
  /** The listings that failed. Whatever could be read is shown all the same. */
  errors: string[];
}

/** Reads the tenant and the infra at the same time, and matches their objects. It writes nothing. */
export async function readStatus(tenant: KubeClient, cluster: Cluster, signal: AbortSignal): Promise<Status> {
  const { cloud } = cluster;
  // Nodes and Services are listed even if `--controllers` turns their controller off, since another process may run it.
  // They are left out only if the cloud config turns it off.
  const shown = enabledControllers({ nodes: true, nodeLifecycle: true, services: true }, cloud);
  cloud.start({ ...shown, services: false }, signal);
  const errors: string[] = [];
  const noting = (what: string) => (error: unknown) =>
    void errors.push(`Cannot list the ${what}: ${messageOf(error)}.`);
  const readNodes = async (): Promise<NodeStatus[]> => {
    const nodes = await listNodes(tenant, cloud.machines);
    const matches = managesNodes(shown) ? await matchNodes(nodes, cloud).catch(noting('machines')) : undefined;
    return nodes.map((node, at) => nodeStatus(node, matches?.[at], cluster));
  };
  const [nodes, { services, identity }, provisioned] = await Promise.all([
    readNodes(),
    listServices(tenant),
    shown.services ? cloud.loadBalancers.list({ countBackends: true }).catch(noting('load balancers')) : undefined,
  ]);
  const byName = provisioned && new Map(provisioned.map((one) => [one.name, one]));
  const wanted = new Set(services.map(loadBalancerName));
  return {
    provider: cloud.name,
    scope: cloud.scope,
    tenantID: identity,
    nodes,
    services: services.map((service) => serviceStatus(service, byName, cluster)),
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

function nodeStatus(node: Node, match: Match | undefined, { cloud, controllers }: Cluster): NodeStatus {
  const own = { name: node.metadata.name, ready: isReady(node), initialized: !hasTaint(node, UNINITIALIZED_TAINT) };
  if (!match) return { ...own, state: 'unknown', notices: [] };
  if (match.state !== 'found') return { ...own, state: match.state, notices: [match.notice] };
  const { name, providerID, host, zone, region, state, addresses } = match.machine;
  const ips = addresses.filter(({ type }) => type.endsWith('IP')).map(({ address }) => address);
  return {
    ...own,
    state,
    machine: { name, providerID, host, zone, region, addresses: [...new Set(ips)] },
    notices:
      ownershipOf(node, cloud.machines) === 'unmanaged'
        ? [NO_PROVIDER_ID]
        : planNodeSync(node, match.machine, cloud, controllers).notices,
  };
}

function serviceStatus(
  service: Service,
  provisioned: Map<string, Provisioned> | undefined,
  { cloud, controllers }: Cluster,
): ServiceStatus {
  const { state, notice } = stateOf(service, cloud.loadBalancers, controllers);
  const served = provisioned?.get(loadBalancerName(service));
  const notices = notice ? [notice] : [];
  if (state === 'ready' && provisioned && !served) notices.push(notListed(cloud.scope));
  return {
    name: keyOf(service.metadata),
    state,
    addresses: publishedAddresses(service),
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
