import { isIP } from 'node:net';
import { connect } from 'node:tls';
import * as z from 'zod/mini';
import { messageOf } from '../../../lib/errors.ts';
import { parseYaml } from '../../../lib/text-files.ts';
import { isNotFound } from '../engine/connection.ts';
import { isRunning, type Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import { addressesOf, KIND_ROLE_LABEL } from '../machines/node-containers.ts';

const ADMIN_CONF = '/etc/kubernetes/admin.conf';
const API_PORT = 6443;
const PROBE_TIMEOUT_MS = 5_000;

/** Only what is written out in the file is taken: a path or a command in it would be this machine's to run. */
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

export interface Server {
  host: string;
  port: number;
  /** The name to expect in its certificate, where that is not the host. */
  servername?: string;
}

/** A cluster's credentials, and the places where its API server may be reached, best first. */
export interface Access {
  /** The ID of the container that they were read from. */
  source: string;
  authority: string;
  user: object;
  servers: Server[];
}

/** The running control plane to read a cluster's credentials from. */
export function controlPlaneOf(containers: Container[] = []): Container | undefined {
  return containers.filter(isRunning).find(({ labels }) => labels[KIND_ROLE_LABEL] === 'control-plane');
}

/** Reads the access to the cluster that these containers make up. */
export async function readAccess(engine: Engine, containers: Container[]): Promise<Access> {
  const controlPlane = controlPlaneOf(containers);
  if (!controlPlane) throw new Error('its control-plane container is not running');
  const adminConf = await engine.readFile(controlPlane.id, ADMIN_CONF).catch((error: unknown) => {
    throw isNotFound(error) ? new Error(`${controlPlane.name} has no ${ADMIN_CONF} yet`, { cause: error }) : error;
  });
  const balancer = containers.find(({ labels }) => labels[KIND_ROLE_LABEL] === 'external-load-balancer');
  return { source: controlPlane.id, ...accessOf(adminConf, isRunning(balancer) ? balancer : controlPlane) };
}

/** The published port serves this machine; the container's own address serves one on the nodes' network. */
export function accessOf(adminConf: string, front: Container): Omit<Access, 'source'> {
  const { data } = AdminConf.safeParse(parseYaml(adminConf));
  if (!data) throw new Error(`its ${ADMIN_CONF} is not a kubeconfig with embedded credentials`);
  const { server, 'certificate-authority-data': authority } = data.clusters[0].cluster;
  const { hostname } = new URL(server);
  const servername = hostname.startsWith('[') || isIP(hostname) ? undefined : hostname;

  const desktop = URL.parse(`tcp://${front.labels[`desktop.docker.io/ports/${API_PORT}/tcp`] ?? ''}`);
  const published = desktop?.port
    ? [{ hostIp: desktop.hostname.replace(/^\[|\]$/g, ''), hostPort: Number(desktop.port) }]
    : front.published.filter(({ port, protocol }) => port === API_PORT && protocol === 'tcp');
  const servers = [
    ...published.map(({ hostIp, hostPort }) =>
      ['', '0.0.0.0', '::'].includes(hostIp)
        ? { host: hostIp === '::' ? '::1' : '127.0.0.1', port: hostPort, servername }
        : { host: hostIp, port: hostPort },
    ),
    ...Object.values(addressesOf(front)).map((host) => ({ host, port: API_PORT, servername })),
  ];
  return { authority, user: data.users[0].user, servers };
}

/** A kubeconfig for the first of the servers that proves to be the cluster's. */
export async function reach({ authority, user, servers }: Access): Promise<{ url: string; kubeconfig: string }> {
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

/** The engine accepts connections on a published port before anything listens behind it, so TCP alone proves nothing. */
function handshake(server: Server, authority: string): Promise<void> {
  return new Promise((resolve, reject) => {
    const socket = connect({ ...server, ca: Buffer.from(authority, 'base64'), timeout: PROBE_TIMEOUT_MS }, () => {
      socket.end();
      resolve();
    });
    socket.on('error', reject).on('timeout', () => socket.destroy(new Error('timed out')));
    socket.resume();
  });
}
