import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import type { Finding } from '../../cloud/diagnostics.ts';
import { hasCode } from '../../kube/api-error.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Service, WebhookConfiguration } from '../../kube/objects.ts';
import { collectionPath, NODES, SERVICES, WEBHOOK_CONFIGURATIONS } from '../../kube/resources.ts';
import { messageOf } from '../../lib/errors.ts';
import { hasTaint, UNINITIALIZED_TAINT } from '../../plans/node.ts';
import { SCOPE_ANNOTATION } from '../../plans/service-claim.ts';
import { checkCertificate, type ClientConfig } from './certificate.ts';

export interface WebhookSettings {
  /** `--webhook-configuration`. */
  configuration?: string;
  /** `--webhook-tls-cert-file`. */
  certFile?: string;
}

export interface Probes {
  scope: string;
  services: boolean;
  /** The providerID of an existing machine, for the Node that is created as a dry run. */
  providerID: string | undefined;
}

/** What one dry run showed. `scope` is the part of the infra that the webhook says it serves. */
type Trial = { kind: 'Service' | 'Node' } & ({ mutated: boolean; scope?: string } | { refusal: string });

const DEFAULT_CONFIGURATION = 'underkube';
const check = 'webhook';

/** The webhook fails open, so nothing but a request through the API server shows whether it is reached. */
export async function checkWebhook(tenant: KubeClient, settings: WebhookSettings, probes: Probes): Promise<Finding[]> {
  const name = settings.configuration ?? DEFAULT_CONFIGURATION;
  const [registration, ...trials] = await Promise.all([
    readRegistration(tenant, name),
    ...(probes.services ? [tryService(tenant)] : []),
    ...(probes.providerID ? [tryNode(tenant, probes.providerID)] : []),
  ]);
  const target = typeof registration === 'object' ? registration.webhooks?.[0]?.clientConfig : undefined;
  const made = trials.filter((trial) => trial !== undefined);
  // If the certificate file exists, the webhook is meant to work. Otherwise the operator may not have installed it.
  const ifUnused = settings.certFile && existsSync(settings.certFile) ? 'failed' : 'warning';
  const verdict = judge(made, registration === 'absent' ? name : target, probes.scope, ifUnused);
  return [verdict, ...checkCertificate(settings.certFile, target, new Date())];
}

async function readRegistration(
  tenant: KubeClient,
  name: string,
): Promise<WebhookConfiguration | 'absent' | 'unreadable'> {
  try {
    return (await tenant.api(WEBHOOK_CONFIGURATIONS).find(name)) ?? 'absent';
  } catch (error) {
    if (hasCode(error, 403)) return 'unreadable';
    throw error;
  }
}

/**
 * `registered` is the webhook's `clientConfig`. It is the name of the MutatingWebhookConfiguration when that does not
 * exist, and undefined when the `clientConfig` is unknown.
 */
function judge(
  trials: Trial[],
  registered: ClientConfig | string | undefined,
  scope: string,
  ifUnused: Finding['result'],
): Finding {
  const answered = trials.filter((trial) => 'mutated' in trial);
  const missed = answered.filter(({ mutated }) => !mutated);
  const kinds = (some: Trial[]): string => some.map(({ kind }) => `a ${kind}`).join(' and ');
  const otherScope = answered.find((trial) => trial.scope !== undefined && trial.scope !== scope)?.scope;
  if (otherScope) {
    const fix = 'Give the webhook and this command the same cloud config.';
    return { check, result: 'failed', detail: `The webhook that answers serves ${otherScope}, not ${scope}.`, fix };
  }
  if (answered.length > 0 && missed.length === 0) {
    return { check, result: 'ok', detail: `The API server reaches it: it changed ${kinds(answered)} in a dry run.` };
  }
  if (typeof registered === 'string' && missed.length === answered.length) {
    const detail = `There is no MutatingWebhookConfiguration ${registered}, so Nodes wait for the controller after they join.`;
    const fix =
      'To have the webhook, which is optional, apply its registration. HyperShift deletes one whose Service lacks the label hypershift.openshift.io/allow-guest-webhooks.';
    return { check, result: ifUnused, detail, fix };
  }
  if (answered.length === 0) {
    const items = trials.flatMap((trial) => ('refusal' in trial ? `${trial.kind}: ${trial.refusal}` : []));
    const fix = 'Run this with a credential that may create Services or Nodes, once a Node has joined.';
    return {
      check,
      result: 'warning',
      detail: 'No dry run could be made, so it is not known to be reached.',
      items,
      fix,
    };
  }
  const detail = `A dry run of ${kinds(missed)} came back unchanged`;
  if (typeof registered !== 'object') {
    const fix =
      "If the webhook is installed, check that it is registered and runs. As the tenant's administrator, this tells more.";
    return {
      check,
      result: ifUnused,
      detail: `${detail}, and this credential cannot read the webhook's registration.`,
      fix,
    };
  }
  return {
    check,
    result: 'failed',
    detail: `${detail}, though the webhook is registered at ${addressOf(registered)}.`,
    fix: remedy(registered, missed.length < answered.length),
  };
}

function remedy({ caBundle }: ClientConfig, isReached: boolean): string {
  if (isReached) return "The webhook is reached for the other kind. Read its log, and check the registration's rules.";
  if (!caBundle)
    return "Its caBundle is empty. Pass the controller --webhook-ca-file and --webhook-configuration, or have cert-manager's injector fill it.";
  return 'Check that the webhook runs with a valid certificate, and that the API server can resolve and reach that address. The API server\'s log gives the cause, after "failed calling webhook".';
}

function addressOf({ url, service }: ClientConfig): string {
  return service ? `the Service ${service.namespace}/${service.name}` : (URL.parse(url ?? '')?.origin ?? '');
}

async function tryService(tenant: KubeClient): Promise<Trial> {
  const spec = { type: 'LoadBalancer', loadBalancerSourceRanges: ['0.0.0.0/32'] };
  const create = (): Promise<Service> =>
    tenant
      .api(SERVICES, 'default')
      .create({ metadata: { name: trialName() }, spec: { ...spec, ports: [{ port: 80 }] } }, { dryRun: true });
  // The provider's role may not create a Service, but it may patch one, and every cluster has `default/kubernetes`.
  const patch = (): Promise<Service> =>
    tenant.transport.send({
      method: 'PATCH',
      path: `${collectionPath(SERVICES, 'default')}/kubernetes?dryRun=All`,
      body: { spec },
    });
  try {
    const mayCreate = await tenant.may({ verb: 'create', resource: SERVICES, namespace: 'default' });
    const scope = (await (mayCreate ? create() : patch())).metadata.annotations?.[SCOPE_ANNOTATION];
    return { kind: 'Service', mutated: scope !== undefined, scope };
  } catch (error) {
    return { kind: 'Service', refusal: messageOf(error) };
  }
}

async function tryNode(tenant: KubeClient, providerID: string): Promise<Trial | undefined> {
  if (!(await tenant.may({ verb: 'create', resource: NODES }))) return undefined;
  const spec = { providerID, taints: [{ key: UNINITIALIZED_TAINT, value: 'true', effect: 'NoSchedule' }] };
  try {
    const node = await tenant.api(NODES).create({ metadata: { name: trialName() }, spec }, { dryRun: true });
    return { kind: 'Node', mutated: !hasTaint(node, UNINITIALIZED_TAINT) };
  } catch (error) {
    return { kind: 'Node', refusal: messageOf(error) };
  }
}

function trialName(): string {
  return `underkube-doctor-${randomUUID().slice(0, 8)}`;
}
