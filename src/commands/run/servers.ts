import type { Connections } from '../../cli/connections.ts';
import { delegatedAuth, type Authorize } from '../../serving/delegated-auth.ts';
import { healthHandler } from '../../serving/health.ts';
import { keyPairFiles, serveHttps, type ServeOptions } from '../../serving/https.ts';
import { selfSigned } from '../../serving/self-signed.ts';
import type { ProcessTelemetry } from '../../telemetry/telemetry.ts';
import type { Shutdown } from '../../tenant/supervisor.ts';
import type { AdmittedTenant } from '../../webhook/app.ts';
import type { RunFlags } from './options.ts';

/** Serves admissions for the current tenant until `signal` aborts. It returns at once when the flags turn the webhook off. */
export async function serveWebhook(
  flags: RunFlags,
  currentTenant: () => AdmittedTenant | undefined,
  telemetry: ProcessTelemetry,
  signal: AbortSignal,
): Promise<void> {
  const { 'webhook-tls-cert-file': cert, 'webhook-tls-private-key-file': key, 'webhook-secure-port': port } = flags;
  if (!cert || !key || port === 0) return;
  const { webhookApp } = await import('../../webhook/app.ts');
  const options = {
    host: flags['webhook-bind-address'],
    port,
    reusePort: flags['permit-port-sharing'],
    tls: {
      minVersion: flags['webhook-tls-min-version'] ?? flags['tls-min-version'],
      ciphers: flags['webhook-tls-cipher-suites'] ?? flags['tls-cipher-suites'],
      ecdhCurve: flags['webhook-tls-curve-preferences'] ?? flags['tls-curve-preferences'],
    },
    keyPair: keyPairFiles(cert, key),
    handler: webhookApp(currentTenant),
  };
  await serveHttps({ name: 'webhook', ...options }, telemetry, signal);
}

/** Serves the probes and the metrics until the process stops. It returns at once when the flags turn that port off. */
export async function serveHealth(
  flags: RunFlags,
  connections: Connections,
  telemetry: ProcessTelemetry,
  { draining, stopped }: Shutdown,
): Promise<void> {
  const { 'tls-cert-file': cert, 'tls-private-key-file': key, 'secure-port': port } = flags;
  if (port === 0) return;
  // The clients are made at the first scrape, so a webhook needs no cluster's credentials unless its metrics are read.
  let delegate: Authorize | undefined;
  const authorize: Authorize = (authorization, path) => {
    delegate ??= delegatedAuth(
      connections.delegate('--authentication-kubeconfig', flags['authentication-kubeconfig']),
      connections.delegate('--authorization-kubeconfig', flags['authorization-kubeconfig']),
    );
    return delegate(authorization, path);
  };
  const openPaths = flags['authorization-always-allow-paths'];
  const handler = healthHandler({ isReady: () => !draining.aborted, openPaths, authorize }, telemetry);
  const keyPair = cert && key ? keyPairFiles(cert, key) : throwaway(flags['tls-cipher-suites']);
  const tls = {
    minVersion: flags['tls-min-version'],
    ciphers: flags['tls-cipher-suites'],
    ecdhCurve: flags['tls-curve-preferences'],
  };
  const options = { host: flags['bind-address'], port, reusePort: flags['permit-port-sharing'], tls, keyPair, handler };
  await serveHttps({ name: 'health', ...options }, telemetry, stopped);
}

function throwaway(ciphers: string | undefined): ServeOptions['keyPair'] {
  const pair = selfSigned(ciphers && !ciphers.includes('ECDSA') ? 'rsa' : 'ec');
  return () => pair;
}
