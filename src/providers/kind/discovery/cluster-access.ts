import { isIP } from 'node:net';
import { connect } from 'node:tls';
import * as z from 'zod/mini';
import { messageOf } from '../../../lib/errors.ts';
import { parseYaml } from '../../../lib/text-files.ts';
import { isNotFound } from '../engine/connection.ts';
import { isRunning, type Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import { containerAddresses, KIND_ROLE_LABEL } from '../machines/node-containers.ts';

const ADMIN_CONF = '/etc/kubernetes/admin.conf';
const API_PORT = 6443;
const PROBE_TIMEOUT_MS = 5_000;

/** We take only embedded credentials from admin.conf. A file path or an exec plugin in it would be read or run on this machine. */
const AdminConf = z.object({
  clusters: z.tuple(
    [z.object({ cluster: z.object({ server: z.url(), 'certificate-authority-data': z.string() }) })],
    z.unknown(),
  ),
  users: z.tuple(
    [
      z.object({
        user: z.union([
          z.object({ 'client-certificate-data': z.string(), 'client-key-data': z.string() }),
          z.object({ token: z.string() }),
        ]),
      }),
    ],
    z.unknown(),
  ),
});

export interface ApiServerAddress {
  host: string;
  port: number;
  /** The name to expect in the API server's certificate, if that name is not `host`. */
  servername?: string;
}

/** A cluster's credentials, and the places where its API server may be reached, best first. */
export interface ClusterAccess {
  /** The ID of the control-plane container that the credentials were read from. */
  controlPlaneId: string;
  /** The cluster's CA certificate, in base64. */
  authority: string;
  user: object;
  servers: ApiServerAddress[];
}

/** Picks the running control-plane container from which we read a cluster's credentials. */
export function controlPlaneOf(containers: Container[] = []): Container | undefined {
  return containers.filter(isRunning).find(({ labels }) => labels[KIND_ROLE_LABEL] === 'control-plane');
}

/** Reads the credentials and API server addresses of the cluster that these containers make up. */
export async function readClusterAccess(engine: Engine, containers: Container[]): Promise<ClusterAccess> {
  const controlPlane = controlPlaneOf(containers);
  if (!controlPlane) throw new Error('its control-plane container is not running');
  const adminConf = await engine.readFile(controlPlane.id, ADMIN_CONF).catch((error: unknown) => {
    throw isNotFound(error) ? new Error(`${controlPlane.name} has no ${ADMIN_CONF} yet`, { cause: error }) : error;
  });
  const balancer = containers.find(({ labels }) => labels[KIND_ROLE_LABEL] === 'external-load-balancer');
  return {
    controlPlaneId: controlPlane.id,
    ...parseAdminConf(adminConf, isRunning(balancer) ? balancer : controlPlane),
  };
}

/**
 * `apiContainer` is the container that serves the API. Its published port comes first, because that works from the engine's
 * host. Its own addresses follow, because those work when underkube runs in a container on the nodes' network.
 */
export function parseAdminConf(adminConf: string, apiContainer: Container): Omit<ClusterAccess, 'controlPlaneId'> {
  const { data } = AdminConf.safeParse(parseYaml(adminConf));
  if (!data) throw new Error(`its ${ADMIN_CONF} is not a kubeconfig with embedded credentials`);
  const { server, 'certificate-authority-data': authority } = data.clusters[0].cluster;
  const { hostname } = new URL(server);
  const servername = hostname.startsWith('[') || isIP(hostname) ? undefined : hostname;

  const desktop = URL.parse(`tcp://${apiContainer.labels[`desktop.docker.io/ports/${API_PORT}/tcp`] ?? ''}`);
  const published = desktop?.port
    ? [{ hostIp: desktop.hostname.replace(/^\[|\]$/g, ''), hostPort: Number(desktop.port) }]
    : apiContainer.published.filter(({ port, protocol }) => port === API_PORT && protocol === 'tcp');
  const servers = [
    ...published.map(({ hostIp, hostPort }) =>
      ['', '0.0.0.0', '::'].includes(hostIp)
        ? { host: hostIp === '::' ? '::1' : '127.0.0.1', port: hostPort, servername }
        : { host: hostIp, port: hostPort },
    ),
    ...Object.values(containerAddresses(apiContainer)).map((host) => ({ host, port: API_PORT, servername })),
  ];
  return { authority, user: data.users[0].user, servers };
}

/** Makes a kubeconfig for the first address that answers with a certificate from the cluster's CA. */
export async function findApiServer({
  authority,
  user,
  servers,
}: ClusterAccess): Promise<{ url: string; kubeconfig: string }> {
  const failures: string[] = [];
  for (const server of servers) {
    const url = `https://${server.host.includes(':') ? `[${server.host}]` : server.host}:${server.port}`;
    try {
      await handshake(server, authority);
    } catch (error) {
      failures.push(`${url} (${messageOf(error)})`);
      continue;
    }
    const cluster = { server: url, 'certificate-authority-data': authority, 'tls-server-name': server.servername };
    const kubeconfig = JSON.stringify({
      clusters: [{ name: 'kind', cluster }],
      users: [{ name: 'kind', user }],
      contexts: [{ name: 'kind', context: { cluster: 'kind', user: 'kind' } }],
      'current-context': 'kind',
    });
    return { url, kubeconfig };
  }
  throw new Error(`its API server does not answer at ${failures.join(', ') || 'any address'}`);
}

/** We complete a TLS handshake, because the engine accepts TCP on a published port before anything listens behind it. */
function handshake(server: ApiServerAddress, authority: string): Promise<void> {
  return new Promise((resolve, reject) => {
    const socket = connect({ ...server, ca: Buffer.from(authority, 'base64'), timeout: PROBE_TIMEOUT_MS }, () => {
      socket.end();
      resolve();
    });
    socket.on('error', reject).on('timeout', () => socket.destroy(new Error('timed out')));
    socket.resume();
  });
}
