import { attempt, checkConnection } from '../../checks/api-server.ts';
import type { Finding } from '../../cloud/diagnostics.ts';
import type { Cloud } from '../../cloud/provider.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf, type Service } from '../../kube/objects.ts';
import { counted } from '../../lib/words.ts';
import { managesNodes } from '../../plans/controllers.ts';
import { wantsLoadBalancer } from '../../plans/service-claim.ts';
import { reviewService } from '../../plans/service-review.ts';
import type { Cluster } from '../report/clusters.ts';
import type { Progress } from '../report/progress.ts';
import { listNodes, listServices, matchNodes, type Match, type TenantServices } from '../report/read-tenant.ts';
import { stateOf } from '../report/service-state.ts';
import { checkLease, checkTenantRole, type DoctorSettings } from './access.ts';
import { checkNodes } from './nodes.ts';
import { checkWebhook } from './webhook.ts';

/** The cluster to check. */
export interface Subject extends Pick<Cluster, 'cloud' | 'controllers'> {
  /** Absent when its kubeconfig cannot be used, which the caller reports. */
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
  const serviceListing = controllers.services ? listServedServices(tenant, cloud) : undefined;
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
  return [...connection, ...findings.flat(), ...ofWebhook];
}

async function listServedServices(tenant: KubeClient, { loadBalancers }: Cloud): Promise<TenantServices> {
  const { services, identity } = await listServices(tenant);
  return { services: services.filter((service) => wantsLoadBalancer(service, loadBalancers)), identity };
}

function checkServices(services: Service[], { cloud: { loadBalancers }, controllers }: Subject): Finding[] {
  const check = 'Services';
  const items = services.flatMap((service) => {
    const { notice } = stateOf(service, loadBalancers, controllers);
    // Before the install no condition holds what the controller would say.
    const notices =
      notice && notice.reason !== 'NotSeen' ? [notice] : [notice ?? [], reviewService(service, loadBalancers)].flat();
    return notices.map(({ message }) => `${keyOf(service.metadata)}: ${message}`);
  });
  const total = counted(services.length, 'LoadBalancer Service');
  if (items.length === 0) return [{ check, result: 'ok', detail: `${total}, and none is pending.` }];
  const fix = 'Do as each line says. underkube status shows what serves them.';
  return [{ check, result: 'warning', detail: `Of ${total}, these need attention:`, items, fix }];
}
