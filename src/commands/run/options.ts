import type { Parsed, Values } from '../../cli/flags/parser.ts';
import type { RUN_FLAGS } from '../../cli/flags/table.ts';
import type { Provider } from '../../cloud/provider.ts';
import { UsageError } from '../../lib/errors.ts';
import type { ControllerOptions } from '../../tenant/tenant.ts';

export type RunFlags = Values<typeof RUN_FLAGS>;

/** Which parts a process runs. */
export type Role = 'all' | 'webhook' | 'controller';

/** A provider that discovers its tenants runs on a laptop, where a Lease and a port are in the way unless they are asked for. */
export function withProviderDefaults({ flags, given }: Parsed<typeof RUN_FLAGS>, provider: Provider): RunFlags {
  if (!provider.discoverTenants) return flags;
  return {
    ...flags,
    'leader-elect': given.has('leader-elect') && flags['leader-elect'],
    'secure-port': given.has('secure-port') ? flags['secure-port'] : 0,
  };
}

/** Throws a UsageError for the problems that lie in a combination of flags. */
export function checkTogether(role: Role, flags: RunFlags): void {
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

export function controllerOptions(flags: RunFlags): ControllerOptions {
  const { 'kube-api-qps': perSecond = 0, 'webhook-ca-file': file, 'webhook-configuration': configuration } = flags;
  const lease = {
    namespace: flags['leader-elect-resource-namespace'],
    name: flags['leader-elect-resource-name'],
    leaseMs: flags['leader-elect-lease-duration'],
    renewDeadlineMs: flags['leader-elect-renew-deadline'],
    retryMs: flags['leader-elect-retry-period'],
  };
  return {
    lease: flags['leader-elect'] ? lease : undefined,
    rate: perSecond > 0 ? { perSecond, burst: Math.max(flags['kube-api-burst'], 1) } : undefined,
    settings: {
      nodeWorkers: flags['concurrent-node-syncs'],
      serviceWorkers: flags['concurrent-service-syncs'],
      nodeResyncMs: flags['node-status-update-frequency'],
      serviceResyncMs: flags['min-resync-period'],
      nodeMonitorMs: flags['node-monitor-period'],
      orphanSweepMs: flags['orphan-sweep-period'],
      caBundle: file && configuration ? { file, configuration } : undefined,
    },
  };
}
