import { attempt, checkConnection, counted } from '../../checks/api-server.ts';
import type { LoadBalancers } from '../../cloud/load-balancers.ts';
import type { Cloud, Finding } from '../../cloud/provider.ts';
import { wantsLoadBalancer } from '../../plans/service-claim.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf, type Service } from '../../kube/objects.ts';
import { checkLease, checkTenantRole, type Features } from './access.ts';
import { checkNodes } from './nodes.ts';
import { checkWebhook } from './webhook.ts';
import type { Progress } from '../report/progress.ts';
import { stateOf } from '../report/service-state.ts';
import { listNodes, listServices, matchNodes, type Match } from '../report/read-tenant.ts';

export interface Patient {
  /** Absent when its kubeconfig or the cloud's cannot be had, which the caller reports. */
  tenant: KubeClient | undefined;
  cloud: Cloud | undefined;
  features: Features;
}

/** Every check of one cluster. It sends only reads, access reviews and dry runs. */
export async function examine(patient: Patient, progress: Progress, signal: AbortSignal): Promise<Finding[]> {
  const { cloud, features } = patient;
  const { controllers } = features;
  const machines = controllers.nodes || controllers.nodeLifecycle ? cloud?.machines : undefined;
  const loadBalancers = controllers.services ? cloud?.loadBalancers : undefined;
  const enabled = { machines: machines !== undefined, loadBalancers: loadBalancers !== undefined };

  machines?.start(signal);
  const connection = patient.tenant ? [await checkConnection(patient.tenant, '--kubeconfig')] : [];
  const tenant = connection[0]?.result === 'ok' ? patient.tenant : undefined;
  if (!cloud) return connection;
  if (!tenant) return [...connection, ...(await cloud.diagnose(undefined, { enabled }))];

  progress('Checking permissions, Nodes and load balancers');
  let matches: Match[] = [];
  const ofNodes = attempt('Nodes', async () => {
    if (!machines) return [];
    matches = await matchNodes(await listNodes(tenant), machines, cloud);
    return checkNodes(matches, cloud.name);
  });
  const listing = loadBalancers && listServices(tenant);
  const ofServices = attempt('Services', async () =>
    listing ? checkServices((await listing).services, loadBalancers) : [],
  );
  const ofInfra = attempt('infra', async () => {
    const listed = await listing?.catch(() => undefined);
    const services = listed?.services.filter((one) => loadBalancers && wantsLoadBalancer(one, loadBalancers)) ?? [];
    return cloud.diagnose(tenant, { enabled, tenant: listed && { ...listed, services } });
  });
  const findings = await Promise.all([
    attempt('tenant permissions', () => checkTenantRole(tenant, features, enabled)),
    ofInfra,
    ofNodes,
    ofServices,
    attempt('controller', () => checkLease(tenant, features)),
  ]);

  progress('Trying the webhook');
  const { webhook } = features;
  const machine = matches.find((match) => match.state === 'found')?.machine;
  const probes = { scope: cloud.scope, services: enabled.loadBalancers, providerID: machine?.providerID };
  const ofWebhook = webhook ? await attempt('webhook', () => checkWebhook(tenant, webhook, probes)) : [];
  return [...connection, ...findings.flat(), ...ofWebhook];
}

function checkServices(all: Service[], loadBalancers: LoadBalancers): Finding[] {
  const check = 'Services';
  const services = all.filter((service) => wantsLoadBalancer(service, loadBalancers));
  const items = services.flatMap((service) => {
    const { notice } = stateOf(service, loadBalancers);
    // Before the install no condition holds what the controller would say.
    const notices =
      notice && notice.reason !== 'NotSeen' ? [notice] : [notice ?? [], loadBalancers.review(service)].flat();
    return notices.map(({ message }) => `${keyOf(service.metadata)}: ${message}`);
  });
  const total = counted(services.length, 'LoadBalancer Service');
  if (items.length === 0) return [{ check, result: 'ok', detail: `${total}, and none is pending.` }];
  const fix = 'Do as each line says. underkube status shows what serves them.';
  return [{ check, result: 'warning', detail: `Of ${total}, these need attention:`, items, fix }];
}
