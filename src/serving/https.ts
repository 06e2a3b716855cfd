import { createPrivateKey, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { RequestListener } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { Duplex } from 'node:stream';
import type { SecureVersion } from 'node:tls';
import { messageOf } from '../lib/errors.ts';
import { pause } from '../lib/time.ts';
import type { ProcessTelemetry } from '../telemetry/telemetry.ts';

export interface KeyPair {
  cert: string;
  key: string;
}

export interface ServeOptions {
  name: 'webhook' | 'health';
  host: string;
  port: number;
  /** Lets the next Pod listen beside this one on the host's network. */
  reusePort: boolean;
  tls: { minVersion: SecureVersion; ciphers?: string; ecdhCurve?: string };
  /** This function is polled, so that a renewed certificate is served with no restart. */
  keyPair: () => KeyPair;
  handler: RequestListener;
}

/** Files are polled, because a Secret volume changes by a swap of symbolic links that watches miss. */
const CERTIFICATE_POLL_MS = 1_000;
/** How long a client has for its handshake, and then for a whole request. The API server gives up on a webhook sooner. */
const CLIENT_TIMEOUT_MS = 5_000;
/** Longer than the 90 s that Go keeps an idle connection, so that a close never races a request. */
const KEEP_ALIVE_MS = 120_000;
/** How long a connection may stall, as when a client does not read its answer. */
const STALL_MS = 30_000;
/** An API server opens one connection for each request that it has in flight, and allows 200 writes at once by default. */
const MAX_CONNECTIONS = 1_000;

export function keyPairFiles(certFile: string, keyFile: string): () => KeyPair {
  return () => ({ cert: readFileSync(certFile, 'utf8'), key: readFileSync(keyFile, 'utf8') });
}

/** Listens from the moment that there is a usable certificate until `signal` aborts. Rejects when the port is taken. */
export async function serveHttps(
  options: ServeOptions,
  telemetry: ProcessTelemetry,
  signal: AbortSignal,
): Promise<void> {
  const { name, tls } = options;
  const log = telemetry.log.child({ server: name });
  let server: Server | undefined;
  let served = '';
  let complaint = '';
  for (; !signal.aborted; await pause(CERTIFICATE_POLL_MS, signal)) {
    let pair: KeyPair;
    try {
      pair = options.keyPair();
      if (pair.cert + pair.key === served) continue;
      const certificate = new X509Certificate(pair.cert);
      if (!certificate.checkPrivateKey(createPrivateKey(pair.key)))
        throw new Error('the key does not match the certificate');
      telemetry.metrics.certificateExpiry.set({ server: name }, Date.parse(certificate.validTo) / 1000);
    } catch (error) {
      const what = server ? 'keeping the last good certificate' : 'waiting for a certificate';
      if (messageOf(error) !== complaint) log.warn({ error: messageOf(error) }, what);
      complaint = messageOf(error);
      continue;
    }
    served = pair.cert + pair.key;
    complaint = '';
    if (server) {
      server.setSecureContext({ ...pair, ...tls });
      log.info('reloaded the certificate');
    } else {
      server = await listen(options, pair);
      log.info({ address: options.host, port: options.port }, 'serving');
    }
  }
  if (server) await close(server);
}

async function listen(options: ServeOptions, pair: KeyPair): Promise<Server> {
  const { name, host, port, reusePort, tls, handler } = options;
  const limits = {
    handshakeTimeout: CLIENT_TIMEOUT_MS,
    headersTimeout: CLIENT_TIMEOUT_MS,
    requestTimeout: CLIENT_TIMEOUT_MS,
    connectionsCheckingInterval: 1_000,
    keepAliveTimeout: KEEP_ALIVE_MS,
  };
  const server = createServer({ ...pair, ...tls, ...limits }, handler).setTimeout(STALL_MS);
  limitConnections(server);
  // As in Go, 0.0.0.0 means every address of both families.
  const address = { host: host === '0.0.0.0' ? undefined : host, port, reusePort };
  try {
    await once(server.listen(address), 'listening');
  } catch (error) {
    throw new Error(`the ${name} server cannot listen: ${messageOf(error)}`, { cause: error });
  }
  return server;
}

/**
 * Closes the oldest connection when there are too many. Refusing the newest would let idle clients lock the API server
 * out.
 */
function limitConnections(server: Server): void {
  const open = new Set<Duplex>();
  server.on('connection', (socket) => {
    open.add(socket.on('close', () => open.delete(socket)));
    const [oldest] = open;
    if (oldest && open.size > MAX_CONNECTIONS) open.delete(oldest.destroy());
  });
}

/** Stops listening, and gives the requests in flight as long as an admission may take before closing their connections. */
async function close(server: Server): Promise<void> {
  const closed = new AbortController();
  server.close(() => closed.abort());
  await pause(1_500, closed.signal);
  server.closeAllConnections();
}
