import { checkOptional, type Need } from '../../../checks/api-server.ts';
import type { DoctorInput, Finding } from '../../../cloud/diagnostics.ts';
import { ENDPOINT_SLICES, ENDPOINTS, PODS } from '../../../kube/resources.ts';
import { chooseRoute } from '../routes/choose.ts';
import { servedResources, type Infra } from './infra.ts';

const LOCAL_LOSS = 'With externalTrafficPolicy: Local, traffic also goes to VMs that have no Pod, where it is dropped.';

/** Checks the permissions that our slices need, if the cloud config, the VMs or a Service calls for slices. */
export async function checkRouteGrants(infra: Infra, { tenant, served }: DoctorInput): Promise<Finding[]> {
  const { client, scope, inventory } = infra;
  const config = scope.config.loadBalancer;
  const backends = inventory.summary();
  // To learn which permissions matter, choose the route that a new Service would get if all of them were granted.
  const grants = { slices: true, podsAndEndpoints: true, tenantSlices: true };
  const wantsSlices = (policy: string): boolean => {
    const { route, obstacle } = chooseRoute({
      policy,
      config,
      backends,
      grants,
      sharesWithSelector: false,
      slicesAreRefused: false,
      existing: undefined,
    });
    return route === 'slices' || obstacle === 'turnedOff';
  };
  const areEssential = wantsSlices('Cluster');
  const hasLocal =
    served?.services.some(({ spec }) => spec?.externalTrafficPolicy === 'Local') === true && wantsSlices('Local');
  if (!areEssential && !hasLocal) return [];

  const check = 'EndpointSlices';
  const result = areEssential ? 'failed' : 'warning';
  const loss = areEssential
    ? "These VMs are reached only through the provider's own EndpointSlices, which it cannot write."
    : LOCAL_LOSS;
  if (config.enableEPSController === false) {
    return [{ check, result, detail: loss, fix: 'Remove enableEPSController: false from the cloud config.' }];
  }
  const { namespace } = scope;
  const needsPods = !areEssential && !config.enableEPSController;
  const needs: Need[] = [
    { resource: ENDPOINT_SLICES, namespace, verbs: ['get', 'list', 'watch', 'create', 'update', 'delete'] },
  ];
  if (needsPods) {
    needs.push({ resource: PODS, namespace, verbs: ['list', 'watch'] });
    needs.push({ resource: ENDPOINTS, namespace, verbs: ['list', 'watch', 'create', 'update'] });
  }
  const missing = (await checkOptional(client, needs, { check, loss })).map((one): Finding => ({ ...one, result }));
  const ofTenant = hasLocal && tenant ? [{ resource: ENDPOINT_SLICES, verbs: ['list', 'watch'] }] : [];
  return [
    ...(missing.length > 0 ? missing : await checkOpenShift(infra, needsPods)),
    ...(await checkOptional(tenant ?? client, ofTenant, { check: 'local traffic', loss: LOCAL_LOSS })),
  ];
}

async function checkOpenShift({ client, scope: { namespace } }: Infra, writesEndpoints: boolean): Promise<Finding[]> {
  if ((await servedResources(client, 'security.openshift.io/v1')).length === 0) return [];
  const resources = writesEndpoints ? [ENDPOINT_SLICES, ENDPOINTS] : [ENDPOINT_SLICES];
  const needs = resources.map((resource) => ({ resource, namespace, subresource: 'restricted', verbs: ['create'] }));
  return checkOptional(client, needs, {
    check: 'EndpointSlices',
    loss: 'OpenShift refuses endpoints that hold addresses on its Pod network.',
  });
}
