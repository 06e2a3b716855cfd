import { attempt, checkConnection, checkOptional, checkPermissions, type Need } from '../../../checks/api-server.ts';
import type { DoctorInput, Finding } from '../../../cloud/diagnostics.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { EVENTS, NODES, SERVICES } from '../../../kube/resources.ts';
import { managesNodes } from '../../../plans/controllers.ts';
import { VMIS, VMS } from '../infra/resources.ts';
import { servedResources, type Infra } from './infra.ts';
import { previewMirrors } from './preview.ts';
import { checkRouteGrants } from './route-grants.ts';
import { checkMembership, checkReach } from './vms.ts';

const READ = ['get', 'list', 'watch'];

/** Checks the infra cluster, and changes nothing. A check is skipped when one that it depends on has failed. */
export async function diagnose(infra: Infra, input: DoctorInput): Promise<Finding[]> {
  const { client, scope, inventory } = infra;
  const connection = await checkConnection(client, "the cloud config's kubeconfig");
  if (connection.result === 'failed') return [connection];
  const [crds, permissions] = await Promise.all([
    attempt('KubeVirt CRDs', () => checkCrds(client)),
    attempt('infra permissions', () => checkRole(infra, input)),
  ]);
  const findings = [connection, ...crds, ...permissions];
  if (crds.some(({ result }) => result === 'failed')) return findings;

  const loadBalancers = input.controllers.services;
  if (!loadBalancers && !managesNodes(input.controllers)) return findings;
  const ofVms = await attempt('cluster name', async () => {
    await Promise.all([inventory.vmis.ready(), inventory.vms.ready()]);
    const { selectorless, enableEPSController } = scope.config.loadBalancer;
    const routes = loadBalancers && !(selectorless && !enableEPSController);
    return [
      await checkMembership(infra, routes),
      ...(routes ? checkReach(inventory) : []),
      ...(loadBalancers ? await attempt('mirrors', () => checkMirrors(infra, input)) : []),
    ];
  });
  return [...findings, ...ofVms];
}

async function checkCrds(client: KubeClient): Promise<Finding[]> {
  const check = 'KubeVirt CRDs';
  const names = await servedResources(client, 'kubevirt.io/v1');
  const missing = [VMS.plural, VMIS.plural].filter((name) => !names.includes(name));
  if (missing.length === 0) return [{ check, result: 'ok', detail: 'kubevirt.io/v1 is served.' }];
  const detail = `${client.kubeconfig.server} does not serve ${missing.join(' or ')} in kubevirt.io/v1.`;
  const fix = "Point the cloud config's kubeconfig at the cluster that runs the VMs, or install KubeVirt there.";
  return [{ check, result: 'failed', detail, fix }];
}

async function checkRole({ client, scope }: Infra, { controllers }: DoctorInput): Promise<Finding[]> {
  const { namespace } = scope;
  const { instancesV2, zones } = scope.config;
  const required: Need[] = [VMS, VMIS].map((resource) => ({ resource, namespace, verbs: READ }));
  if (controllers.services)
    required.push({ resource: SERVICES, namespace, verbs: [...READ, 'create', 'patch', 'delete'] });
  const readsHosts =
    controllers.nodes && (instancesV2.zoneAndRegionEnabled ?? zones.enabled) && instancesV2.topology.from === 'host';
  const findings = await Promise.all([
    checkPermissions(client, required),
    checkOptional(client, readsHosts ? [{ resource: NODES, verbs: ['get'] }] : [], {
      check: 'zones',
      loss: "The VMs' hosts cannot be read, so Nodes get no zone or region from them.",
      otherwise: 'set instancesV2.zoneAndRegionEnabled to false',
    }),
    checkOptional(client, controllers.services ? [{ resource: EVENTS, namespace, verbs: ['list', 'watch'] }] : [], {
      check: 'infra Events',
      loss: "A Service cannot show the Events in which the infra's allocator says why it refused a request.",
    }),
  ]);
  return findings.flat();
}

async function checkMirrors(infra: Infra, input: DoctorInput): Promise<Finding[]> {
  const { tenant, served } = input;
  return [
    ...(await checkRouteGrants(infra, input)),
    ...(tenant && served ? await previewMirrors(infra, tenant, served) : []),
  ];
}
