import { attempt, checkConnection } from '../../checks/api-server.ts';
import type { Finding, ServedServices } from '../../cloud/diagnostics.ts';
import type { KubeClient } from '../../kube/client.ts';
import { takeoverAfter } from '../../kube/election.ts';
import { keyOf, type Service } from '../../kube/objects.ts';
import { LEASES } from '../../kube/resources.ts';
import { counted } from '../../lib/words.ts';
import { managesNodes } from '../../plans/controllers.ts';
import { wantsLoadBalancer } from '../../plans/service-claim.ts';
import { reviewService } from '../../plans/service-review.ts';
import { readyCondition } from '../../plans/service-status.ts';
import type { Cluster } from '../report/clusters.ts';
import type { Progress } from '../report/progress.ts';
import { listNodes, listServices, matchNodes, type Match } from '../report/read-tenant.ts';
import { stateOf } from '../report/service-state.ts';
import { checkLease, checkTenantRole, type DoctorSettings } from './access.ts';
import { checkNodes } from './nodes.ts';
import { checkWebhook } from './webhook.ts';

/** The cluster to check. */
export interface Subject extends Pick<Cluster, 'cloud' | 'controllers'> {
  /** The client is absent when the tenant's kubeconfig cannot be used, which the caller reports. */
  tenant: KubeClient | undefined;
  settings: DoctorSettings;
}

/** Makes every check of one cluster. It sends only reads, access reviews and dry runs. */
export async function examine(subject: Subject, progress: Progress, signal: AbortSignal): Promise<Finding[]> {
  const { cloud, controllers, settings } = subject;
  cloud.start(controllers, signal);
  const connection = subject.tenant ? [await checkConnection(subject.tenant, '--kubeconfig')] : [];
  const tenant = connection[0]?.result === 'ok' ? subject.tenant : undefined;
  if (!tenant) return [...connection, ...(await cloud.diagnose({ controllers }))];

  progress('Checking permissions, Nodes and load balancers');
  const nodeListing = listNodes(tenant, cloud.machines);
  const serviceListing = controllers.services ? listServedServices(tenant, subject) : undefined;
  let matches: Match[] = [];
  const ofNodes = attempt('Nodes', async () => {
    const nodes = await nodeListing;
    if (!managesNodes(controllers)) return [];
    matches = await matchNodes(nodes, cloud);
    return checkNodes(matches, subject);
  });
  const ofServices = attempt('Services', async () =>
    serviceListing ? checkServices((await serviceListing).services, subject) : [],
  );
  // A listing that fails is reported by the two checks above.
  const ofInfra = attempt('infra', async () => {
    const [nodes, served] = await Promise.all([
      nodeListing.catch(() => undefined),
      serviceListing?.catch(() => undefined),
    ]);
    return cloud.diagnose({ controllers, tenant, nodes, served });
  });
  const findings = await Promise.all([
    attempt('tenant permissions', () => checkTenantRole(tenant, settings, controllers)),
    ofInfra,
    ofNodes,
    ofServices,
    attempt('controller', () => checkLease(tenant, settings)),
  ]);

  progress('Trying the webhook');
  const { webhook } = settings;
  const machine = controllers.nodes ? matches.find((match) => match.state === 'found')?.machine : undefined;
  const probes = { scope: cloud.scope, services: controllers.services, providerID: machine?.providerID };
  const ofWebhook = webhook ? await attempt('webhook', () => checkWebhook(tenant, webhook, probes)) : [];
  const all = [...connection, ...findings.flat(), ...ofWebhook];
  return [...all.filter(({ isHarm }) => isHarm), ...all.filter(({ isHarm }) => !isHarm)];
}

async function listServedServices(
  tenant: KubeClient,
  { cloud: { loadBalancers }, settings: { lease } }: Subject,
): Promise<ServedServices> {
  // The check of permissions reports a Lease that cannot be read.
  const current =
    lease &&
    tenant
      .api(LEASES, lease.namespace)
      .find(lease.name)
      .catch(() => undefined);
  const { services, identity } = await listServices(tenant);
  const takeover = takeoverAfter(await current, new Date().toISOString());
  return { services: services.filter((service) => wantsLoadBalancer(service, loadBalancers)), identity, takeover };
}

function checkServices(services: Service[], { cloud: { loadBalancers }, controllers }: Subject): Finding[] {
  const check = 'Services';
  const items = services.flatMap((service) => {
    const { notice } = stateOf(service, loadBalancers, controllers);
    // Once a controller has reported on the Service, its condition holds all that the review would say.
    const notices = [
      ...(notice ? [notice] : []),
      ...(readyCondition(service) ? [] : reviewService(service, loadBalancers)),
    ];
    return notices.map(({ message }) => `${keyOf(service.metadata)}: ${message}`);
  });
  const total = counted(services.length, 'LoadBalancer Service');
  if (items.length === 0) return [{ check, result: 'ok', detail: `${total}, and none is pending.` }];
  const fix = 'Do as each line says. underkube status shows what serves them.';
  return [{ check, result: 'warning', detail: `Of ${total}, these need attention:`, items, fix }];
}
