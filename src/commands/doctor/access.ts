import { checkOptional, checkPermissions, type Need } from '../../checks/api-server.ts';
import type { Finding } from '../../cloud/diagnostics.ts';
import type { Controllers } from '../../cloud/provider.ts';
import { hasCode } from '../../kube/api-error.ts';
import type { KubeClient } from '../../kube/client.ts';
import { EVENTS, LEASES, NODES, SERVICES, WEBHOOK_CONFIGURATIONS } from '../../kube/resources.ts';
import { managesNodes } from '../../plans/controllers.ts';
import type { WebhookSettings } from './webhook.ts';

/** The optional parts that the controller's flags turn on. */
export interface DoctorSettings {
  lease?: { namespace: string; name: string };
  /** The clusters that authenticate and authorize readers of /metrics. */
  metrics?: { authentication: KubeClient; authorization: KubeClient };
  webhook?: WebhookSettings;
}

const TOKEN_REVIEWS = { group: 'authentication.k8s.io', version: 'v1', plural: 'tokenreviews' };
const ACCESS_REVIEWS = { group: 'authorization.k8s.io', version: 'v1', plural: 'subjectaccessreviews' };
/** How far the clock of the Lease's holder may differ from ours. */
const CLOCK_SKEW_MS = 60_000;

export async function checkTenantRole(
  tenant: KubeClient,
  settings: DoctorSettings,
  controllers: Controllers,
): Promise<Finding[]> {
  const { metrics } = settings;
  const about = {
    check: 'metrics',
    loss: '/metrics cannot check its readers, so it refuses them.',
    otherwise: 'pass --secure-port=0',
  };
  const authentication = { resource: TOKEN_REVIEWS, verbs: ['create'] };
  const authorization = { resource: ACCESS_REVIEWS, verbs: ['create'] };
  const reviewers = [...new Set(metrics ? [metrics.authentication, metrics.authorization] : [])];
  const findings = await Promise.all([
    checkPermissions(tenant, tenantNeeds(settings, controllers)),
    ...reviewers.map((client) => {
      const needs = [
        client === metrics?.authentication ? authentication : [],
        client === metrics?.authorization ? authorization : [],
      ];
      return checkOptional(client, needs.flat(), about);
    }),
  ]);
  return findings.flat();
}

function tenantNeeds({ lease, webhook }: DoctorSettings, controllers: Controllers): Need[] {
  const nodeVerbs = [
    'list',
    'watch',
    ...(managesNodes(controllers) ? ['patch'] : []),
    ...(controllers.nodeLifecycle ? ['get', 'delete'] : []),
  ];
  const needs: Need[] = [
    { resource: NODES, verbs: nodeVerbs },
    { resource: EVENTS, verbs: ['create'] },
  ];
  if (controllers.nodes) needs.push({ resource: NODES, subresource: 'status', verbs: ['patch'] });
  if (controllers.services) {
    needs.push({ resource: SERVICES, verbs: ['get', 'list', 'watch', 'patch'] });
    needs.push({ resource: SERVICES, subresource: 'status', verbs: ['patch'] });
  }
  if (lease) {
    needs.push({ resource: LEASES, namespace: lease.namespace, verbs: ['create'] });
    needs.push({ resource: LEASES, namespace: lease.namespace, name: lease.name, verbs: ['get', 'update'] });
  }
  if (webhook?.configuration)
    needs.push({ resource: WEBHOOK_CONFIGURATIONS, name: webhook.configuration, verbs: ['get', 'update'] });
  return needs;
}

/** Checks whether any provider is at work. The Go providers hold the same Lease as we do. */
export async function checkLease(tenant: KubeClient, { lease }: DoctorSettings): Promise<Finding[]> {
  if (!lease) return [];
  const check = 'controller';
  const title = `the Lease ${lease.namespace}/${lease.name}`;
  try {
    const {
      holderIdentity,
      renewTime = '',
      leaseDurationSeconds = 0,
    } = (await tenant.api(LEASES, lease.namespace).find(lease.name))?.spec ?? {};
    if (holderIdentity && Date.parse(renewTime) + leaseDurationSeconds * 1000 + CLOCK_SKEW_MS > Date.now()) {
      return [{ check, result: 'ok', detail: `${holderIdentity} holds ${title}.` }];
    }
    const fix = "Before the install this is as it should be. After it, read the controller's log.";
    return [{ check, result: 'warning', detail: `No provider holds ${title}.`, fix }];
  } catch (error) {
    // The check of permissions reports a missing grant already.
    if (hasCode(error, 403)) return [];
    throw error;
  }
}
