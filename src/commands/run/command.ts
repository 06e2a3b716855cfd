import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { UsageError } from '../../events/errors.ts';
import type { Cloud, Discovery, Provider } from '../../cloud/provider.ts';
import type { KubeClient } from '../../kube/client.ts';
import { Election } from '../../kube/election.ts';
import { rateLimit } from '../../lib/rate-limit.ts';
import { aborted, pause } from '../../lib/time.ts';
import { createLogger } from '../../telemetry/log.ts';
import { createMetrics } from '../../telemetry/metrics.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import type { Command, Invocation } from '../../cli/command.ts';
import { Connections } from '../../cli/connections.ts';
import { parseFlags, type Values } from '../../cli/flags/parser.ts';
import { IGNORED_FLAGS, RUN_FLAGS } from '../../cli/flags/table.ts';
import { healthServer, webhookServer, type Server } from './servers.ts';

type Flags = Values<typeof RUN_FLAGS>;
type Role = 'all' | 'webhook' | 'controller';

const KUBEVIRT = '--cloud-provider=kubevirt --cloud-config=cloud.yaml --cluster-name=my-cluster';
const CERTIFICATE = '--webhook-tls-cert-file=tls.crt --webhook-tls-private-key-file=tls.key';

export const runAll = command('all', 'Run the controller, and the webhook if it is given a certificate.', [
  `underkube ${KUBEVIRT} --kubeconfig=tenant.yaml`,
  'underkube --cloud-provider=kind',
]);
export const runWebhook = command('webhook', 'Run the webhook alone.', [
  `underkube webhook ${KUBEVIRT} ${CERTIFICATE}`,
]);
export const runController = command('controller', 'Run the controller alone.', [`underkube controller ${KUBEVIRT}`]);

function command(role: Role, summary: string, examples: string[]): Command {
  return { summary, examples, flags: RUN_FLAGS, run: (invocation) => run(role, invocation) };
}

async function run(role: Role, invocation: Invocation): Promise<number> {
  const { signal } = invocation;
  const { flags, given } = parseFlags({ ...IGNORED_FLAGS, ...RUN_FLAGS }, invocation.args);
  const log = createLogger((flags.verbosity ?? flags.v) >= 4 ? 'debug' : 'info');
  const telemetry = { log, metrics: createMetrics() };
  const connections = new Connections(flags, invocation, telemetry);
  checkTogether(role, flags);
  const cluster = connections.clusterName();
  const provider = await connections.provider({ publishPorts: flags['enable-lb-port-mapping'] });
  const ignored = [...given].filter((name) => name in IGNORED_FLAGS).map((name) => `--${name}`);
  if (ignored.length > 0) log.info({ flags: ignored }, 'these flags have no effect here');

  // Servers, and the inventory that they answer from, outlive the controllers by the shutdown delay.
  const serving = new AbortController();
  const drained = aborted(signal).then(async () => {
    log.info('shutting down');
    await pause(flags['shutdown-delay-duration']);
    serving.abort();
  });

  const servers: Server[] = [];
  let controllers: Promise<void> | undefined;
  if (provider.discovery) {
    // On a laptop, a Lease and a port are in the way unless they are asked for.
    if (!given.has('leader-elect')) flags['leader-elect'] = false;
    if (given.has('secure-port')) servers.push(healthServer(flags, connections, signal, telemetry));
    const only = cluster.given ? cluster.name : undefined;
    controllers = followTenants(provider, provider.discovery, only, flags, connections, telemetry, signal);
  } else {
    const cloud = enabledParts(provider.cloudFor(cluster), flags);
    const tenant = role === 'webhook' ? undefined : connections.tenant();
    servers.push(healthServer(flags, connections, signal, telemetry));
    if (role !== 'controller') servers.push(webhookServer(flags, cloud, telemetry));
    cloud.machines?.start(serving.signal);
    controllers = tenant && control(tenant, cloud, flags, signal);
  }
  await Promise.all([controllers, drained, ...servers.map((serve) => serve(serving.signal))]);
  return 0;
}

/** Problems that no single flag has. */
function checkTogether(role: Role, flags: Flags): void {
  const problems: string[] = [];
  const pairs = [
    ['webhook-tls-cert-file', 'webhook-tls-private-key-file'],
    ['tls-cert-file', 'tls-private-key-file'],
    ['webhook-ca-file', 'webhook-configuration'],
  ] as const;
  for (const [one, other] of pairs) {
    if (!flags[one] !== !flags[other])
      problems.push(`--${flags[one] ? other : one}: required with --${flags[one] ? one : other}`);
  }
  if (role === 'webhook' && !flags['webhook-tls-cert-file']) problems.push('--webhook-tls-cert-file: required');
  if (flags['leader-elect-lease-duration'] <= flags['leader-elect-renew-deadline']) {
    problems.push('--leader-elect-lease-duration: must be longer than --leader-elect-renew-deadline');
  }
  if (flags['leader-elect-renew-deadline'] <= flags['leader-elect-retry-period']) {
    problems.push('--leader-elect-renew-deadline: must be longer than --leader-elect-retry-period');
  }
  if (problems.length > 0) throw new UsageError(problems);
}

/** What `--controllers` turns off is off for the webhook too: it must not add a finalizer that nothing would remove. */
function enabledParts(cloud: Cloud, { controllers }: Flags): Cloud {
  return {
    name: cloud.name,
    scope: cloud.scope,
    machines: controllers.nodes || controllers.nodeLifecycle ? cloud.machines : undefined,
    loadBalancers: controllers.services ? cloud.loadBalancers : undefined,
    diagnose: (tenant) => cloud.diagnose(tenant),
  };
}

function followTenants(
  provider: Provider,
  discovery: Discovery,
  only: string | undefined,
  flags: Flags,
  connections: Connections,
  { log, metrics }: Telemetry,
  signal: AbortSignal,
): Promise<void> {
  return discovery.follow(
    only,
    async ({ name, kubeconfig }, present) => {
      const tenant = connections.discovered(kubeconfig, { log: log.child({ cluster: name }), metrics });
      const cloud = enabledParts(provider.cloudFor({ name, given: true }), flags);
      cloud.machines?.start(present);
      await control(tenant, cloud, flags, present).finally(() => tenant.close());
    },
    signal,
  );
}

async function control(tenant: KubeClient, cloud: Cloud, flags: Flags, signal: AbortSignal): Promise<void> {
  const { runControllers } = await import('../../controller/controllers.ts');
  const { 'kube-api-qps': qps = 0, 'webhook-ca-file': file, 'webhook-configuration': configuration } = flags;
  // The Lease is never throttled: a backlog of other requests must not cost us the lead.
  const election = new Election(tenant, {
    namespace: flags['leader-elect-resource-namespace'],
    name: flags['leader-elect-resource-name'],
    identity: `${hostname()}_${randomUUID()}`,
    leaseMs: flags['leader-elect-lease-duration'],
    renewDeadlineMs: flags['leader-elect-renew-deadline'],
    retryMs: flags['leader-elect-retry-period'],
  });
  await runControllers(
    {
      client: qps > 0 ? tenant.throttled(rateLimit(qps, Math.max(flags['kube-api-burst'], 1))) : tenant,
      cloud,
      election: flags['leader-elect'] ? election : undefined,
      caBundle: file && configuration ? { file, configuration } : undefined,
      settings: {
        enabled: flags.controllers,
        nodeWorkers: flags['concurrent-node-syncs'],
        serviceWorkers: flags['concurrent-service-syncs'],
        nodeResyncMs: flags['node-status-update-frequency'],
        serviceResyncMs: flags['min-resync-period'],
        nodeMonitorMs: flags['node-monitor-period'],
        orphanSweepMs: flags['orphan-sweep-period'],
      },
    },
    signal,
  );
}
