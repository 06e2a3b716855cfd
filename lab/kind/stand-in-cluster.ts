import { once } from 'node:events';
import { mkdirSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { connect, createServer, type Server } from 'node:net';
import { join } from 'node:path';
import { EXCLUDE_LABEL } from '../../src/plans/backends.ts';
import type { Addresses, Container } from '../../src/providers/kind/engine/containers.ts';
import type { ApiServerOptions } from '../api-server.ts';
import type { User } from '../cluster.ts';
import { TENANT_GRANTS } from '../grants.ts';
import type { Tenant } from '../tenant.ts';
import { eventually } from '../waits.ts';
import { NODE_IMAGE } from './images.ts';
import type { Laptop } from './laptop.ts';
import { API_SOCKET, FIRST_NODE_PORT, KUBE_PROXY_PORT, NODE_PORTS, SHARED, sickFile } from './node-layout.ts';

/** For the API server of a cluster of this name, so that it hands out only node ports that the stand-ins serve. */
export function apiServerOptions(cluster = 'kind'): ApiServerOptions {
  const range = `${FIRST_NODE_PORT}-${FIRST_NODE_PORT + NODE_PORTS - 1}`;
  return { hosts: [`${cluster}-control-plane`], flags: [`--service-node-port-range=${range}`] };
}

/**
 * A kind cluster as the engine shows it. kind's own nodes need privileged containers, so these are unprivileged ones
 * with kind's labels, names, published port and admin.conf, in front of a real API server.
 */
export class StandInCluster {
  readonly name: string;
  readonly controlPlane: string;
  readonly tenant: Tenant;
  /** The user in admin.conf. It has the product's usual grants and no others. */
  readonly user: User;
  readonly #laptop: Laptop;
  readonly #network: string;
  readonly #folder: string;
  readonly #relay: Server;

  /** Makes the control plane's container, with no Node. */
  static async create(
    laptop: Laptop,
    tenant: Tenant,
    { name = 'kind', network = 'kind' } = {},
  ): Promise<StandInCluster> {
    const user = await tenant.user(TENANT_GRANTS.full, { server: `https://${name}-control-plane:6443` });
    const cluster = new StandInCluster(laptop, tenant, user, name, network);
    await once(cluster.#relay, 'listening');
    await cluster.#run(cluster.controlPlane, 'control-plane');
    await cluster.writeAdminConf(user);
    return cluster;
  }

  private constructor(laptop: Laptop, tenant: Tenant, user: User, name: string, network: string) {
    this.name = name;
    this.controlPlane = `${name}-control-plane`;
    this.tenant = tenant;
    this.user = user;
    this.#laptop = laptop;
    this.#network = network;
    this.#folder = laptop.files.path('cluster');
    mkdirSync(this.#folder);
    this.#relay = createServer((client) => {
      const server = connect(tenant.server.port, '127.0.0.1');
      client.on('error', () => server.destroy()).pipe(server);
      server.on('error', () => client.destroy()).pipe(client);
    });
    this.#relay.listen(join(this.#folder, API_SOCKET)).unref();
  }

  writeAdminConf({ kubeconfig }: User): Promise<void> {
    return this.#laptop.engine.writeFile(
      this.controlPlane,
      '/etc/kubernetes/admin.conf',
      readFileSync(kubeconfig, 'utf8'),
    );
  }

  /** Makes a worker's container, with no Node. */
  addWorker(name: string): Promise<Addresses> {
    return this.#run(name, 'worker');
  }

  /** Makes the container that stands in front of several control planes. */
  addApiBalancer(): Promise<Addresses> {
    return this.#run(`${this.name}-external-load-balancer`, 'external-load-balancer');
  }

  /** Registers Nodes as kind's own kubelets do, which need no cloud provider. */
  async join(...names: string[]): Promise<void> {
    for (const name of names) {
      const providerID = `kind://${this.#laptop.product}/${this.name}/${name}`;
      await this.tenant.join(name, { providerID, uninitialized: false });
      if (name === this.controlPlane) await this.exclude(name, true);
    }
  }

  async exclude(node: string, excluded: boolean): Promise<void> {
    await this.tenant.nodes.patch(node, { metadata: { labels: { [EXCLUDE_LABEL]: excluded ? '' : null } } });
  }

  setHealthy(node: string, healthy: boolean, port = KUBE_PROXY_PORT): void {
    const file = join(this.#folder, sickFile(node, port));
    if (healthy) rmSync(file, { force: true });
    else writeFileSync(file, '');
  }

  healAll(): void {
    for (const file of readdirSync(this.#folder)) if (file !== API_SOCKET) rmSync(join(this.#folder, file));
  }

  containers(): Promise<Container[]> {
    return this.#laptop.engine.containers(`io.x-k8s.kind.cluster=${this.name}`);
  }

  async stopNode(name: string): Promise<void> {
    await this.#laptop.api('POST', `/containers/${name}/stop?t=0`);
  }

  /** Resolves once its servers answer. */
  async startNode(name: string): Promise<Addresses> {
    await this.#laptop.engine.start(name);
    const container = (await this.containers()).find((each) => each.name === name);
    const addresses = container?.networks[this.#network]?.addresses ?? {};
    for (const ip of Object.values(addresses)) await eventually(() => this.#laptop.traffic.tcp(ip, KUBE_PROXY_PORT));
    return addresses;
  }

  /** What `kind delete cluster` does. */
  async delete(): Promise<void> {
    await Promise.all((await this.containers()).map(({ id }) => this.#laptop.engine.remove(id)));
    this.#relay.close();
  }

  async #run(name: string, role: 'control-plane' | 'worker' | 'external-load-balancer'): Promise<Addresses> {
    const published = role !== 'worker' && { '6443/tcp': [{ HostIp: '127.0.0.1', HostPort: '' }] };
    await this.#laptop.api('POST', `/containers/create?name=${name}`, {
      Image: NODE_IMAGE,
      Hostname: name,
      StopSignal: 'SIGKILL',
      Cmd: ['/node', '/node-agent.js'],
      Labels: { 'io.x-k8s.kind.cluster': this.name, 'io.x-k8s.kind.role': role },
      ExposedPorts: published ? { '6443/tcp': {} } : {},
      HostConfig: {
        NetworkMode: this.#network,
        PortBindings: published || {},
        Binds: [
          `${process.execPath}:/node:ro`,
          `${this.#laptop.nodeAgent}:/node-agent.js:ro`,
          `${this.#folder}:${SHARED}`,
        ],
      },
    });
    return this.startNode(name);
  }
}
