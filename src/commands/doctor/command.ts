import { UsageError } from '../../events/errors.ts';
import type { Finding, Provider } from '../../cloud/provider.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Features } from './access.ts';
import { doctorText } from './text.ts';
import { examine } from './doctor.ts';
import { paragraphs } from '../report/layout.ts';
import { messageOf } from '../../telemetry/log.ts';
import { clustersOf, heading, untilInterrupted, type Cluster } from '../report/clusters.ts';
import { RUN_FLAGS } from '../../cli/flags/table.ts';
import { EXAMPLE_FLAGS, operatorCommand, type Report, type Session } from '../report/command.ts';

const FLAGS = {
  'webhook-tls-cert-file': {
    ...RUN_FLAGS['webhook-tls-cert-file'],
    help: "The webhook's certificate, to check its expiry, names and authority.",
  },
};

type DoctorSession = Session<typeof FLAGS>;

interface Examined {
  name?: string;
  provider?: string;
  scope?: string;
  findings: Finding[];
}

export const doctor = operatorCommand({
  summary: "Check a set-up before or after install, given the controller's flags, and say how to fix it.",
  examples: [`underkube doctor ${EXAMPLE_FLAGS} --kubeconfig=tenant.yaml`, 'underkube doctor --cloud-provider=kind'],
  flags: FLAGS,
  run: (session) => untilInterrupted(session.signal, report(session)),
});

async function report(session: DoctorSession): Promise<Report> {
  const clusters = await examineAll(session);
  // Whatever was logged on the way is a finding by now.
  session.warnings.clear();
  const section = ({ name, provider, scope, findings }: Examined, width: number): string =>
    paragraphs(provider && scope && heading(name, { provider, scope }), doctorText(findings, width));
  return {
    json: { clusters },
    text: (width) => paragraphs(...clusters.map((one) => section(one, width))),
    failed: clusters.some(({ findings }) => findings.some(({ result }) => result === 'failed')),
  };
}

async function examineAll(session: DoctorSession): Promise<Examined[]> {
  const { connections, flags, warnings, progress, signal } = session;
  // A bad name is a usage error, and must not pass for a cluster that is missing.
  connections.clusterName();
  let provider: Provider;
  try {
    provider = await connections.provider({ publishPorts: flags['enable-lb-port-mapping'] });
  } catch (error) {
    if (error instanceof UsageError) throw error;
    const fix = 'Let the provider get that Secret, or set kubeconfig in the cloud config.';
    const patient = { tenant: connections.tenant(), cloud: undefined, features: { controllers: flags.controllers } };
    return [{ findings: [...(await examine(patient, progress, signal)), failure('infra credential', error, fix)] }];
  }
  let clusters: Cluster[];
  try {
    clusters = await clustersOf(provider, connections);
  } catch (error) {
    const fix = 'Start the cluster and what it runs on, or name another with --cluster-name.';
    return [{ findings: [{ ...failure('clusters', error, fix), items: [...warnings] }] }];
  }
  const settings: Finding[] = [];
  if (warnings.size > 0) {
    settings.push({
      check: 'settings',
      result: 'warning',
      detail: 'These were noted at the start:',
      items: [...warnings],
      fix: 'Correct or remove each.',
    });
  }
  return Promise.all(
    clusters.map(async ({ name, cloud, tenant: connect }) => {
      const findings = [...settings];
      let tenant: KubeClient | undefined;
      try {
        tenant = connect();
      } catch (error) {
        findings.push(failure('tenant connection', error, "Pass the tenant's kubeconfig as --kubeconfig."));
      }
      const features = featuresOf(session, provider, tenant);
      findings.push(...(await examine({ tenant, cloud, features }, progress, signal)));
      return { name, provider: cloud.name, scope: cloud.scope, findings };
    }),
  );
}

function featuresOf(session: DoctorSession, provider: Provider, tenant: KubeClient | undefined): Features {
  const { flags } = session;
  const { controllers } = flags;
  // A provider that finds its own tenants runs beside them, with no Lease, port or webhook.
  if (provider.discovery || !tenant) return { controllers };
  const lease = { namespace: flags['leader-elect-resource-namespace'], name: flags['leader-elect-resource-name'] };
  return {
    controllers,
    lease: flags['leader-elect'] ? lease : undefined,
    metrics: flags['secure-port'] > 0 ? delegatesOf(session) : undefined,
    webhook: { configuration: flags['webhook-configuration'], certFile: flags['webhook-tls-cert-file'] },
  };
}

function delegatesOf({ flags, connections }: DoctorSession): Features['metrics'] {
  const { 'authentication-kubeconfig': one, 'authorization-kubeconfig': other } = flags;
  const authentication = connections.delegate('--authentication-kubeconfig', one);
  const authorization = other === one ? authentication : connections.delegate('--authorization-kubeconfig', other);
  return { authentication, authorization };
}

function failure(check: string, error: unknown, fix: string): Finding {
  return { check, result: 'failed', detail: messageOf(error), fix };
}
