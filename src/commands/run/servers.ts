import type { Cloud } from '../../cloud/provider.ts';
import { delegatedAuth, type Authorize } from '../../serving/delegated-auth.ts';
import { healthHandler } from '../../serving/health.ts';
import { keyPairFiles, serveHttps, type ServeOptions } from '../../serving/https.ts';
import { selfSigned } from '../../serving/self-signed.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import type { Connections } from '../../cli/connections.ts';
import type { Values } from '../../cli/flags/parser.ts';
import type { RUN_FLAGS } from '../../cli/flags/table.ts';

type Flags = Values<typeof RUN_FLAGS>;

/** Serves until the signal aborts. One that its flags turn off returns at once. */
export type Server = (signal: AbortSignal) => Promise<void>;

export function webhookServer(flags: Flags, cloud: Cloud, telemetry: Telemetry): Server {
  const { 'webhook-tls-cert-file': cert, 'webhook-tls-private-key-file': key, 'webhook-secure-port': port } = flags;
  return async (signal) => {
    if (!cert || !key || port === 0) return;
    const { webhookApp, messageClassesFor } = await import('../../webhook/app.ts');
    const handler = webhookApp(flags.controllers.nodes ? cloud : { ...cloud, machines: undefined }, telemetry);
    const address = { host: flags['webhook-bind-address'], port };
    await serveHttps(
      {
        name: 'webhook',
        ...address,
        ...shared(flags),
        keyPair: keyPairFiles(cert, key),
        handler,
        messageClasses: messageClassesFor(handler),
      },
      telemetry,
      signal,
    );
  };
}

export function healthServer(
  flags: Flags,
  connections: Connections,
  stopping: AbortSignal,
  telemetry: Telemetry,
): Server {
  const { 'tls-cert-file': cert, 'tls-private-key-file': key, 'secure-port': port } = flags;
  return async (signal) => {
    if (port === 0) return;
    // Made at the first scrape: a webhook needs no cluster's credentials unless someone asks for its metrics.
    let delegate: Authorize | undefined;
    const authorize: Authorize = (authorization, path) => {
      delegate ??= delegatedAuth(
        connections.delegate('--authentication-kubeconfig', flags['authentication-kubeconfig']),
        connections.delegate('--authorization-kubeconfig', flags['authorization-kubeconfig']),
      );
      return delegate(authorization, path);
    };
    const openPaths = flags['authorization-always-allow-paths'];
    const handler = healthHandler({ isReady: () => !stopping.aborted, openPaths, authorize }, telemetry);
    const keyPair = cert && key ? keyPairFiles(cert, key) : throwaway(flags['tls-cipher-suites']);
    await serveHttps(
      { name: 'health', host: flags['bind-address'], port, ...shared(flags), keyPair, handler },
      telemetry,
      signal,
    );
  };
}

function throwaway(ciphers: string | undefined): ServeOptions['keyPair'] {
  const pair = selfSigned(ciphers && !ciphers.includes('ECDSA') ? 'rsa' : 'ec');
  return () => pair;
}

function shared(flags: Flags): Pick<ServeOptions, 'reusePort' | 'tls'> {
  return {
    reusePort: flags['permit-port-sharing'],
    tls: { minVersion: flags['tls-min-version'], ciphers: flags['tls-cipher-suites'] },
  };
}
