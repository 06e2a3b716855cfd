import { checkConnection } from '../../checks/api-server.ts';
import { RUN_FLAGS } from '../../cli/flags/table.ts';
import type { Finding } from '../../cloud/diagnostics.ts';
import type { Provider } from '../../cloud/provider.ts';
import type { KubeClient } from '../../kube/client.ts';
import { messageOf, UsageError } from '../../lib/errors.ts';
import { clustersOf, heading, untilInterrupted, type Cluster } from '../report/clusters.ts';
import { EXAMPLE_FLAGS, reportCommand, type CommandContext, type Report } from '../report/command.ts';
import { paragraphs } from '../report/layout.ts';
import { controllerOptions, withProviderDefaults } from '../run/options.ts';
import type { DoctorSettings } from './access.ts';
import { examine } from './doctor.ts';
import { doctorText } from './text.ts';

const FLAGS = {
  'webhook-tls-cert-file': {
    ...RUN_FLAGS['webhook-tls-cert-file'],
    help: "The webhook's certificate, to check its expiry, names and authority.",
  },
};

type DoctorContext = CommandContext<typeof FLAGS>;

interface Examined {
  name?: string;
  provider?: string;
  scope?: string;
  findings: Finding[];
}

export const doctor = reportCommand({
  summary: "Check a set-up before or after install, given the controller's flags, and say how to fix it.",
  examples: [`underkube doctor ${EXAMPLE_FLAGS} --kubeconfig=tenant.yaml`, 'underkube doctor --cloud-provider=kind'],
  flags: FLAGS,
  run: (context) => untilInterrupted(context.signal, report(context)),
});

async function report(context: DoctorContext): Promise<Report> {
  const clusters = await examineAll(context);
  // The findings include every warning that was logged, so none is printed again on stderr.
  context.warnings.clear();
  const section = ({ name, provider, scope, findings }: Examined, width: number): string =>
    paragraphs(provider && scope && heading(name, { provider, scope }), doctorText(findings, width));
  return {
    json: { clusters },
    text: (width) => paragraphs(...clusters.map((one) => section(one, width))),
    failed: clusters.some(({ findings }) => findings.some(({ result }) => result === 'failed')),
  };
}

async function examineAll(context: DoctorContext): Promise<Examined[]> {
  const { connections, warnings, progress, signal } = context;
  // An invalid `--cluster-name` throws a UsageError here, so that it is not reported as a missing cluster.
  connections.clusterName();
  let provider: Provider;
  try {
    provider = await connections.provider();
  } catch (error) {
    if (error instanceof UsageError) throw error;
    const fix = 'Let the provider get that Secret, or set kubeconfig in the cloud config.';
    const connection = await checkConnection(connections.tenant(), '--kubeconfig');
    return [{ findings: [connection, failure('infra credential', error, fix)] }];
  }
  let clusters: Cluster[];
  try {
    clusters = await clustersOf(provider, context);
  } catch (error) {
    const fix = 'Start the cluster and what it runs on, or name another with --cluster-name.';
    return [{ findings: [{ ...failure('clusters', error, fix), items: [...warnings] }] }];
  }
  const ofConfig: Finding[] = [];
  if (warnings.size > 0) {
    ofConfig.push({
      check: 'settings',
      result: 'warning',
      detail: 'These were noted at the start:',
      items: [...warnings],
      fix: 'Correct or remove each.',
    });
  }
  return Promise.all(
    clusters.map(async ({ name, cloud, controllers, connect }) => {
      const findings = [...ofConfig];
      let tenant: KubeClient | undefined;
      try {
        tenant = connect();
      } catch (error) {
        findings.push(failure('tenant connection', error, "Pass the tenant's kubeconfig as --kubeconfig."));
      }
      const settings = settingsOf(context, provider, tenant);
      findings.push(...(await examine({ tenant, cloud, controllers, settings }, progress, signal)));
      return { name, provider: cloud.name, scope: cloud.scope, findings };
    }),
  );
}

function settingsOf(context: DoctorContext, provider: Provider, tenant: KubeClient | undefined): DoctorSettings {
  if (!tenant) return {};
  const flags = withProviderDefaults(context, provider);
  const certFile = flags['webhook-tls-cert-file'];
  // A provider that discovers its tenants has no webhook unless it is given a certificate.
  const mayHaveWebhook = !provider.discoverTenants || certFile !== undefined;
  return {
    lease: controllerOptions(flags).lease,
    metrics: flags['secure-port'] > 0 && !provider.discoverTenants ? delegatesOf(context) : undefined,
    webhook: mayHaveWebhook ? { configuration: flags['webhook-configuration'], certFile } : undefined,
  };
}

function delegatesOf({ flags, connections }: DoctorContext): DoctorSettings['metrics'] {
  const { 'authentication-kubeconfig': one, 'authorization-kubeconfig': other } = flags;
  const authentication = connections.delegate('--authentication-kubeconfig', one);
  const authorization = other === one ? authentication : connections.delegate('--authorization-kubeconfig', other);
  return { authentication, authorization };
}

function failure(check: string, error: unknown, fix: string): Finding {
  return { check, result: 'failed', detail: messageOf(error), fix };
}
