import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { EngineConnection, type EngineCall } from '../../src/providers/kind/engine/connection.ts';
import type { Container } from '../../src/providers/kind/engine/containers.ts';
import { Engine } from '../../src/providers/kind/engine/engine.ts';
import { removeProxies } from '../../src/providers/kind/proxies/ownership.ts';
import { createLogger } from '../../src/telemetry/log.ts';
import { installDebianPackages } from '../netns/debian-packages.ts';
import { Machine } from '../netns/machine.ts';
import { run } from '../processes.ts';
import { BUNDLE, Product } from '../product.ts';
import { eventually } from '../waits.ts';
import { Workspace } from '../workspace.ts';
import { buildImages, type Image } from './images.ts';
import { Traffic } from './traffic.ts';

export type EngineName = 'docker' | 'podman';

/** Addresses of the laptop's own, to send from. */
export const CLIENTS = {
  IPv4: Array.from({ length: 8 }, (_, index) => `192.0.2.${index + 1}`),
  IPv6: ['2001:db8::1', '2001:db8::2'],
};

const PACKAGES = {
  docker: ['docker.io', 'busybox-static', 'iproute2', 'iptables'],
  podman: ['podman', 'netavark', 'aardvark-dns', 'runc'],
};

export function installEngines(): void {
  installDebianPackages([...PACKAGES.docker, ...PACKAGES.podman]);
}

/** A machine in namespaces of its own, with a real container engine, the proxies' images and kind's network. */
export class Laptop {
  readonly files: Workspace;
  readonly machine: Machine;
  readonly product: EngineName;
  readonly socket: string;
  readonly engine: Engine;
  readonly traffic: Traffic;
  readonly images: Awaited<ReturnType<typeof buildImages>>;
  /** node-agent.ts, as one file that Node runs. */
  readonly nodeAgent: string;
  /** Every process of the product since the last reset. */
  readonly products: Product[] = [];
  readonly #connection: EngineConnection;

  static async start(product: EngineName): Promise<Laptop> {
    installDebianPackages([...PACKAGES.docker, ...PACKAGES[product]]);
    const files = new Workspace();
    const entryPoints = ['node-agent.ts', 'socket-source.ts'].map((file) =>
      fileURLToPath(new URL(file, import.meta.url)),
    );
    const [images] = await Promise.all([
      buildImages(files.path('images')),
      build({ entryPoints, bundle: true, platform: 'node', outdir: files.folder }),
    ]);
    const laptop = new Laptop(product, files, await Machine.start('laptop', files.folder), images);
    try {
      await laptop.#setUp();
      return laptop;
    } catch (error) {
      await laptop.stop();
      throw error;
    }
  }

  private constructor(product: EngineName, files: Workspace, machine: Machine, images: Laptop['images']) {
    this.product = product;
    this.files = files;
    this.machine = machine;
    this.images = images;
    this.nodeAgent = join(files.folder, 'node-agent.js');
    this.socket = join(machine.directory, 'engine.sock');
    this.#connection = new EngineConnection([
      { address: `unix://${this.socket}`, connect: { socketPath: this.socket } },
    ]);
    this.engine = new Engine(this.#connection, createLogger('silent'));
    this.traffic = new Traffic(this.#inNetwork([process.execPath, join(files.folder, 'socket-source.js')]));
  }

  /** Runs the built product on this machine, with `--cloud-provider=kind` and these arguments. */
  launch(args: string[] = [], env: NodeJS.ProcessEnv = {}, command = [process.execPath, BUNDLE]): Product {
    const options = { command: this.#inNetwork(command), env: { DOCKER_HOST: `unix://${this.socket}`, ...env } };
    const product = new Product([...args, '--cloud-provider=kind'], options);
    this.products.push(product);
    return product;
  }

  /** Any call of the Engine API. */
  async api<T>(method: EngineCall['method'], path: string, body?: unknown): Promise<T> {
    return JSON.parse((await this.#connection.send({ method, path, body })).toString() || 'null');
  }

  /** The product's containers, or those of one Service in the default namespace. */
  proxies(service?: string): Promise<Container[]> {
    return this.engine.containers(service ? `underkube.io/service=default/${service}` : 'underkube.io/service');
  }

  /** The ports that something listens on in a container, asked of the kernel. */
  async listeningPorts(container: string, protocol: 'tcp' | 'udp' = 'tcp'): Promise<number[]> {
    const { State } = await this.api<{ State: { Pid: number } }>('GET', `/containers/${container}/json`);
    const sockets = await this.machine.run('nsenter', `--net=/proc/${State.Pid}/ns/net`, 'ss', '-Hln', `--${protocol}`);
    // Docker's resolver listens on 127.0.0.11 in every container.
    const open = [...sockets.matchAll(/^\S+ +\d+ +\d+ +(?!127\.0\.0\.11:)\S+:(\d+) /gm)];
    return [...new Set(open.map(([, port]) => Number(port)))].sort((a, b) => a - b);
  }

  /** kind names an IPv6 subnet and leaves the IPv4 one to the engine. */
  async addNetwork(name: string, subnets: string[]): Promise<void> {
    const EnableIPv6 = subnets.some((subnet) => subnet.includes(':'));
    const IPAM = { Config: subnets.map((Subnet) => ({ Subnet })) };
    await this.api('POST', '/networks/create', { Name: name, Driver: 'bridge', EnableIPv6, IPAM });
  }

  /** Kills the product and removes its containers. */
  async reset(): Promise<void> {
    await this.#killProducts();
    // The engine finishes a request whose client has died.
    await eventually(async () => {
      await removeProxies(this.engine, await this.proxies());
      return (await this.proxies()).length === 0;
    });
  }

  async stop(): Promise<void> {
    await this.#killProducts();
    this.traffic.stop();
    // Podman's cgroups are not under the machine's, and go only with their containers.
    if (this.product === 'podman')
      await this.engine.containers().then(
        (all) => removeProxies(this.engine, all),
        () => {},
      );
    await this.machine.stop();
    this.files.remove();
  }

  async #killProducts(): Promise<void> {
    await Promise.all(this.products.splice(0).map((product) => product.kill()));
  }

  /** Only the network is entered, so that the process is our own child and gets our signals. */
  #inNetwork(command: string[]): string[] {
    return ['nsenter', `--target=${this.machine.pid}`, '--net', ...command];
  }

  async #setUp(): Promise<void> {
    const { machine } = this;
    const clients = [...CLIENTS.IPv4, ...CLIENTS.IPv6].map((address) => `ip address add ${address} dev lo`);
    // A new bridge would otherwise drop IPv6 for a second or two, while it checks that its address is unique.
    await machine.run('sh', '-ec', [...clients, 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'].join('\n'));
    if (this.product === 'docker') {
      const cgroups = [`--cgroup-parent=${machine.cgroup}`, '--exec-opt=native.cgroupdriver=cgroupfs'];
      machine.daemon('dockerd', `--host=unix://${this.socket}`, ...cgroups);
    } else {
      const config = join(machine.directory, 'containers.conf');
      writeFileSync(config, podmanConfig(machine.directory));
      machine.daemon(
        'env',
        `CONTAINERS_CONF=${config}`,
        'podman',
        'system',
        'service',
        '--time=0',
        `unix://${this.socket}`,
      );
    }
    await eventually(() => this.engine.info(), { timeoutMs: 120_000 });
    for (const image of Object.values(this.images)) await this.#import(image);
    await this.addNetwork('kind', ['fc00:f853:ccd:e793::/64', ...(this.product === 'podman' ? ['10.89.0.0/24'] : [])]);
  }

  async #import({ name, archive, instructions }: Image): Promise<void> {
    const changes = instructions.map((instruction) => `--change=${instruction}`);
    const env = { DOCKER_HOST: `unix://${this.socket}`, DOCKER_CONFIG: this.files.folder };
    await run('docker', ['import', ...changes, archive, name], { env });
  }
}

function podmanConfig(directory: string): string {
  return `[containers]
default_ulimits = []
[network]
network_backend = "netavark"
network_config_dir = "${directory}/networks"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
`;
}
