import type { Command, Invocation } from '../../cli/command.ts';
import { Connections } from '../../cli/connections.ts';
import { parseFlags } from '../../cli/flags/parser.ts';
import { IGNORED_FLAGS, RUN_FLAGS } from '../../cli/flags/table.ts';
import { UsageError } from '../../lib/errors.ts';
import { aborted, pause } from '../../lib/time.ts';
import { createLogger } from '../../telemetry/log.ts';
import { createMetrics } from '../../telemetry/metrics.ts';
import { Supervisor } from '../../tenant/supervisor.ts';
import { checkTogether, controllerOptions, withProviderDefaults, type Role } from './options.ts';
import { serveHealth, serveWebhook } from './servers.ts';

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
  const parsed = parseFlags({ ...IGNORED_FLAGS, ...RUN_FLAGS }, invocation.args);
  const log = createLogger((parsed.flags.verbosity ?? parsed.flags.v) >= 4 ? 'debug' : 'info');
  const telemetry = { log, metrics: createMetrics() };
  const connections = new Connections(parsed.flags, invocation, telemetry);
  checkTogether(role, parsed.flags);
  const cluster = connections.clusterName();
  const provider = await connections.provider();
  const flags = withProviderDefaults(parsed, provider);
  const discovers = provider.discoverTenants !== undefined;
  const servesWebhook = role !== 'controller' && flags['webhook-tls-cert-file'] !== undefined;
  if (servesWebhook && discovers && !cluster.given) {
    throw new UsageError(['--cluster-name: required with a webhook, which answers for one cluster']);
  }
  const ignored = [...parsed.given].filter((name) => name in IGNORED_FLAGS).map((name) => `--${name}`);
  if (ignored.length > 0) log.info({ flags: ignored }, 'these flags have no effect here');

  // On SIGTERM the controllers stop at once. The servers, and the caches that they answer from, stop after the delay.
  const draining = invocation.signal;
  const stop = new AbortController();
  void aborted(draining).then(async () => {
    log.info('shutting down');
    await pause(flags['shutdown-delay-duration']);
    stop.abort();
  });
  const shutdown = { draining, stopped: stop.signal };

  const controller = role === 'webhook' ? undefined : controllerOptions(flags);
  const options = { provider, telemetry, isNamed: discovers, controllers: flags.controllers, controller };
  const supervisor = new Supervisor(options, shutdown);
  await Promise.all([
    // A process that is only a webhook does not discover tenants, because discovery also cleans up after deleted clusters.
    supervisor.run(controller ? connections.tenantSource(provider) : connections.flagSource()),
    serveHealth(flags, connections, telemetry, shutdown),
    servesWebhook && serveWebhook(flags, () => supervisor.get(cluster.name), telemetry, stop.signal),
  ]);
  return 0;
}
