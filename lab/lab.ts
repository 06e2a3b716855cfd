import { stringify } from 'yaml';
import { ApiServer, type ApiServerOptions } from './api-server.ts';
import type { Cluster, User } from './cluster.ts';
import { Deployment, type DeployOptions, type WebhookEndpoint } from './deployment.ts';
import { startEtcd, type Etcd } from './etcd.ts';
import { INFRA_GRANTS, TENANT_GRANTS, type Grant } from './grants.ts';
import { Infra } from './infra.ts';
import { CLUSTER_NAME } from './kubevirt.ts';
import { Authority } from './pki.ts';
import { freePort } from './ports.ts';
import { Child } from './processes.ts';
import { Product, type LaunchOptions } from './product.ts';
import { program } from './programs.ts';
import { Tenant } from './tenant.ts';
import { Workspace } from './workspace.ts';

export interface LabOptions {
  tenant?: ApiServerOptions;
  infra?: ApiServerOptions & {
    /** Runs a real kube-controller-manager, with the controllers of Endpoints, EndpointSlices and garbage. */
    controllerManager?: boolean;
  };
}

export interface KubevirtOptions extends DeployOptions {
  /** Laid over the `kubeconfig` and `namespace` that the lab sets. An undefined value leaves its key out. */
  config?: Record<string, unknown>;
  /** Its user in the infra, or the grants for a new one. */
  infraUser?: User | Grant[];
}

export type KubevirtDeployment = Deployment & { infraUser: User };

/** etcd and the API servers on it, with whatever else must stop when they do. */
class ControlPlanes {
  readonly files = new Workspace();
  readonly stopping = new AbortController();
  readonly #processes: Child[] = [];
  readonly #servers: ApiServer[] = [];
  #etcd: Promise<Etcd> | undefined;

  async add(name: string, options?: ApiServerOptions): Promise<ApiServer> {
    this.#etcd ??= startEtcd(this.files);
    const etcd = await this.#etcd;
    this.#processes.push(etcd.process);
    const server = await ApiServer.create(name, etcd, this.files, options);
    this.#servers.push(server);
    await server.start();
    return server;
  }

  async addControllerManager({ kubeconfig }: ApiServer): Promise<void> {
    const controllers = '--controllers=endpoint,endpointslice,endpointslicemirroring,garbagecollector';
    const flags = [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0', controllers];
    const limits = ['--kube-api-qps=500', '--kube-api-burst=500'];
    const manager = new Child(await program('kube-controller-manager'), [...flags, ...limits]);
    this.#processes.push(manager);
    await manager.until(() => manager.stderr.includes('Caches are synced'));
  }

  /** Stops everything if `build` fails. */
  async build<T>(build: () => Promise<T>): Promise<T> {
    try {
      // Both servers would install it at once.
      await program('kube-apiserver');
      return await build();
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    for (const server of this.#servers) server.client.close();
    await Promise.all([...this.#servers.map((each) => each.stop()), ...this.#processes.map((each) => each.kill())]);
    this.files.remove();
  }
}

/** A tenant cluster alone, for clouds whose infra is not Kubernetes. */
export class TenantLab {
  readonly tenant: Tenant;
  readonly files: Workspace;
  /** Every process of the product since the last reset. */
  readonly products: Product[] = [];
  protected readonly planes: ControlPlanes;

  static start(options: LabOptions = {}): Promise<TenantLab> {
    const planes = new ControlPlanes();
    return planes.build(async () => new TenantLab(planes, await planes.add('tenant', options.tenant)));
  }

  protected constructor(planes: ControlPlanes, tenant: ApiServer) {
    this.planes = planes;
    this.files = planes.files;
    this.tenant = new Tenant(tenant);
  }

  /** Runs the product with these arguments and no others. `await lab.launch([...]).exited` gives its output. */
  launch(args: string[], options?: LaunchOptions): Product {
    const product = new Product(args, options);
    this.products.push(product);
    return product;
  }

  /** Makes the product's user, files and ports, for any cloud, and starts nothing. `config` is the cloud config's text. */
  async prepare(provider: string, config: string | undefined, options: DeployOptions = {}): Promise<Deployment> {
    const { role, clusterName = CLUSTER_NAME, flags = [] } = options;
    const tenantUser = await userOf(this.tenant, options.tenantUser ?? TENANT_GRANTS.full);
    const configFile = config === undefined ? undefined : this.files.write('cloud-config', config);
    const webhook = options.webhook || role === 'webhook' ? await this.#webhookEndpoint() : undefined;
    const healthPort = options.health ? await freePort() : 0;
    const args = [
      role,
      `--cloud-provider=${provider}`,
      configFile && `--cloud-config=${configFile}`,
      `--kubeconfig=${tenantUser.kubeconfig}`,
      clusterName && `--cluster-name=${clusterName}`,
      '--bind-address=127.0.0.1',
      `--secure-port=${healthPort}`,
      ...(webhook ? webhookFlags(webhook) : []),
      ...flags,
    ].flatMap((arg) => arg || []);
    const healthUrl = healthPort ? `https://127.0.0.1:${healthPort}` : undefined;
    const launch = this.launch.bind(this);
    return new Deployment({ tenant: this.tenant, tenantUser, args, configFile, webhook, healthUrl, options, launch });
  }

  /** `prepare`, then `start`. */
  async deploy(provider: string, config: string | undefined, options?: DeployOptions): Promise<Deployment> {
    return (await this.prepare(provider, config, options)).start();
  }

  /** Kills the product and empties the clusters. */
  async reset(): Promise<void> {
    await this.#killProducts();
    await this.tenant.reset();
  }

  async stop(): Promise<void> {
    await this.#killProducts();
    await this.planes.stop();
  }

  async #killProducts(): Promise<void> {
    await Promise.all(this.products.splice(0).map((product) => product.kill()));
  }

  async #webhookEndpoint(): Promise<WebhookEndpoint> {
    const port = await freePort();
    const authority = await Authority.create('webhook-ca');
    const { cert, key } = await authority.issue({ name: 'webhook' });
    const [certFile, keyFile] = [this.files.write('tls.crt', cert), this.files.write('tls.key', key)];
    return { url: `https://127.0.0.1:${port}`, port, authority, certFile, keyFile };
  }
}

/** A tenant cluster, and an infra cluster with KubeVirt's CRDs and an address allocator. */
export class Lab extends TenantLab {
  readonly infra: Infra;

  static override start(options: LabOptions = {}): Promise<Lab> {
    const planes = new ControlPlanes();
    return planes.build(async () => {
      const [tenant, infra] = await Promise.all([
        planes.add('tenant', options.tenant),
        planes.add('infra', options.infra),
      ]);
      const lab = new Lab(planes, tenant, await Infra.open(infra, planes.stopping.signal, options.infra));
      if (options.infra?.controllerManager) await planes.addControllerManager(infra);
      return lab;
    });
  }

  private constructor(planes: ControlPlanes, tenant: ApiServer, infra: Infra) {
    super(planes, tenant);
    this.infra = infra;
  }

  /** Another tenant cluster, with a namespace of its own in the same infra. Its API server stops with this lab. */
  async addTenant(): Promise<Lab> {
    const infra = await this.infra.inNewNamespace();
    return new Lab(this.planes, await this.planes.add(`tenant-of-${infra.namespace}`), infra);
  }

  /** As `prepare`, for KubeVirt in the infra's current namespace. */
  async prepareKubevirt(options: KubevirtOptions = {}): Promise<KubevirtDeployment> {
    const infraUser = await userOf(this.infra, options.infraUser ?? INFRA_GRANTS.standard);
    const config = { kubeconfig: infraUser.kubeconfig, namespace: this.infra.namespace, ...options.config };
    return Object.assign(await this.prepare('kubevirt', stringify(config), options), { infraUser });
  }

  /** `prepareKubevirt`, then `start`. */
  async deployKubevirt(options?: KubevirtOptions): Promise<KubevirtDeployment> {
    return (await this.prepareKubevirt(options)).start();
  }

  override async reset(): Promise<void> {
    await super.reset();
    await this.infra.reset();
  }

  /** As `reset`, but it leaves the infra's hosts, its allocator and its other tenants as they are. */
  async resetTenant(): Promise<void> {
    await super.reset();
    await this.infra.leaveNamespace();
  }
}

async function userOf(cluster: Cluster, given: User | Grant[]): Promise<User> {
  return Array.isArray(given) ? cluster.user(given) : given;
}

function webhookFlags({ port, certFile, keyFile }: WebhookEndpoint): string[] {
  return [
    '--webhook-bind-address=127.0.0.1',
    `--webhook-secure-port=${port}`,
    `--webhook-tls-cert-file=${certFile}`,
    `--webhook-tls-private-key-file=${keyFile}`,
  ];
}
