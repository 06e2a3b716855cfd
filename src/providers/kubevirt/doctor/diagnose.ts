import type { V1APIResourceList } from '@kubernetes/client-node';
import { attempt, checkConnection, checkOptional, checkPermissions, type Need } from '../../../checks/api-server.ts';
import type { DoctorInput, Finding } from '../../../cloud/diagnostics.ts';
import { hasCode } from '../../../kube/api-error.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { ENDPOINT_SLICES, EVENTS, NODES, SERVICES } from '../../../kube/resources.ts';
import { managesNodes } from '../../../plans/controllers.ts';
import type { Scope } from '../config/scope.ts';
import { Inventory } from '../infra/inventory.ts';
import { VMIS, VMS } from '../infra/resources.ts';
import type { Route } from '../mirrors/desired.ts';
import { previewMirrors } from './preview.ts';
import { checkMembership, checkReach } from './vms.ts';

interface Infra {
  client: KubeClient;
  scope: Scope;
  inventory: Inventory;
}

const READ = ['get', 'list', 'watch'];

/** Checks the infra cluster, and changes nothing. A check whose premise has failed is left out. */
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

/** The resources of an API group's version, which every user may ask for. */
async function served(client: KubeClient, groupVersion: string): Promise<string[]> {
  try {
    const { resources } = await client.transport.send<V1APIResourceList>({
      method: 'GET',
      path: `/apis/${groupVersion}`,
    });
    return resources.map(({ name }) => name);
  } catch (error) {
    if (!hasCode(error, 404)) throw error;
    return [];
  }
}

async function checkCrds(client: KubeClient): Promise<Finding[]> {
  const check = 'KubeVirt CRDs';
  const names = await served(client, 'kubevirt.io/v1');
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
      loss: "A pending Service cannot show the infra's reason for giving it no address.",
    }),
  ]);
  return findings.flat();
}

async function checkMirrors(infra: Infra, { tenant, served: listing }: DoctorInput): Promise<Finding[]> {
  const { selectorless, enableEPSController } = infra.scope.config.loadBalancer;
  const hasLocal = listing?.services.some(({ spec }) => spec?.externalTrafficPolicy === 'Local') === true;
  const alwaysSlices = selectorless ? enableEPSController === true : infra.inventory.summary().needsSlices;
  const wantsSlices = alwaysSlices || (hasLocal && !selectorless);
  const slices = wantsSlices ? await checkSlices(infra, alwaysSlices) : [];
  const pods =
    wantsSlices && hasLocal && tenant
      ? await checkOptional(tenant, [{ resource: ENDPOINT_SLICES, verbs: ['list', 'watch'] }], {
          check: 'local traffic',
          loss: 'With externalTrafficPolicy: Local, traffic also goes to VMs that have no Pod, where it is dropped.',
        })
      : [];
  const routeOf = (isLocal: boolean): Route => {
    if (selectorless) return alwaysSlices ? 'slices' : 'external';
    return slices.length === 0 && (alwaysSlices || (isLocal && pods.length === 0)) ? 'slices' : 'selector';
  };
  return [...slices, ...pods, ...(listing ? await previewMirrors(infra, listing, routeOf) : [])];
}

/** What keeps us from writing EndpointSlices. They are `essential` when no traffic flows without them. */
async function checkSlices({ client, scope }: Infra, essential: boolean): Promise<Finding[]> {
  const check = 'EndpointSlices';
  const result = essential ? 'failed' : 'warning';
  const loss = essential
    ? "These VMs are reached only through the provider's own EndpointSlices, which it cannot write."
    : 'externalTrafficPolicy: Local needs EndpointSlices, or traffic also goes to VMs that have no Pod.';
  if (scope.config.loadBalancer.enableEPSController === false) {
    return [{ check, result, detail: loss, fix: 'Remove enableEPSController: false from the cloud config.' }];
  }
  const target = { resource: ENDPOINT_SLICES, namespace: scope.namespace };
  const needs: Need[] = [{ ...target, verbs: [...READ, 'create', 'update', 'delete'] }];
  const findings = (await checkOptional(client, needs, { check, loss })).map((one): Finding => ({ ...one, result }));
  if (findings.length > 0 || (await served(client, 'security.openshift.io/v1')).length === 0) return findings;
  return checkOptional(client, [{ ...target, subresource: 'restricted', verbs: ['create'] }], {
    check,
    loss: 'OpenShift refuses an EndpointSlice that holds addresses on its Pod network.',
  });
}
