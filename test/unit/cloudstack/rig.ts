import { randomUUID } from 'node:crypto';
import { onTestFinished } from 'vitest';
import { CloudStackDouble, type DoubleOptions } from '../../../lab/cloudstack/double.ts';
import { newNode, newService, type NodeOptions, type ServiceOptions } from '../../../lab/objects.ts';
import { openProvider } from '../../../src/providers/cloudstack/provider.ts';
import { loadBalancerName } from '../../../src/cloud/load-balancers.ts';
import { ScopeCheck } from '../../../src/safety/scope-check.ts';
import { createLogger } from '../../../src/telemetry/log.ts';
import { createMetrics } from '../../../src/telemetry/metrics.ts';

export const ANNOTATION = 'service.beta.kubernetes.io/cloudstack-load-balancer-';
export const [OFFICE, BRANCH, STRANGER] = ['192.0.2.7', '198.51.100.7', '203.0.113.7'];

/** A stored Service, with node ports. */
export function serviceOf(name: string, options: ServiceOptions = {}) {
  const service = newService(name, { namespace: 'shop', ...options });
  service.metadata.uid = randomUUID();
  edit(service, {});
  return service;
}

export function edit(service, { annotations, ...spec }: ServiceOptions): void {
  Object.assign(service.spec, spec);
  service.spec.ports = service.spec.ports.map((port) => ({ nodePort: 30_000 + (port.port % 2000), ...port }));
  service.metadata.annotations = { ...service.metadata.annotations, ...annotations };
}

export async function startDouble(options?: DoubleOptions): Promise<CloudStackDouble> {
  const double = await CloudStackDouble.start(options);
  onTestFinished(() => double.stop());
  return double;
}

/** The provider on a double, with this class in the controllers' place, so that a test decides when each pass runs. */
export class Rig {
  readonly double: CloudStackDouble;
  readonly nodes = new Map();
  /** By load balancer name. */
  readonly services = new Map();
  /** The load balancers that the provider has asked to have reconciled. */
  readonly woken: string[] = [];
  identity = 'tenant-1';
  cluster = 'shop-prod';
  config: Record<string, string | number> = {};
  /** Wraps each write to a Service. */
  onAnnotate = async (write: () => void) => write();
  provider;
  #provisioner;
  #life = new AbortController();
  #nodeListener;

  static async start(options?: DoubleOptions & { config?: Rig['config'] }): Promise<Rig> {
    const rig = new Rig(await startDouble(options));
    onTestFinished(() => rig.crash());
    rig.config = options?.config ?? {};
    for (const name of ['worker-1', 'worker-2']) rig.addWorker(name);
    return rig.restart();
  }

  constructor(double: CloudStackDouble) {
    this.double = double;
  }

  get cloud() {
    return this.double.cloud;
  }

  addWorker(name: string, fields = {}) {
    const vm = this.cloud.addVm(name, fields);
    this.setNode(name, { providerID: `external-cloudstack://${vm.id}` });
    return vm;
  }

  setNode(name: string, options: NodeOptions | undefined): void {
    const [before, after] = [this.nodes.get(name), options && newNode(name, options)];
    if (after) this.nodes.set(name, after);
    else this.nodes.delete(name);
    this.#nodeListener?.(name, after, before);
  }

  crash(): void {
    this.#life.abort();
  }

  /** A new process, which remembers nothing. */
  restart(): this {
    this.crash();
    const { signal } = (this.#life = new AbortController());
    const telemetry = { log: createLogger('silent'), metrics: createMetrics() };
    const options = { config: this.double.config(this.config), env: {}, telemetry };
    this.provider = openProvider(options).cloudFor({ name: this.cluster, given: true });
    this.provider.start({ nodes: false, nodeLifecycle: false, services: true }, signal);
    const tenant = {
      identity: () => this.identity,
      nodes: {
        ready: async () => {},
        values: () => this.nodes.values(),
        subscribe: (listener) => (this.#nodeListener = listener),
      },
      assertLeading: () => {},
      isScopeConfirmed: () => new ScopeCheck(this.provider.machines, tenant.nodes).isConfirmed(),
      services: { has: (name) => this.services.has(name) },
      client: {
        api: () => ({
          find: async (name) => [...this.services.values()].findLast((one) => one.metadata.name === name),
        }),
      },
      changed: (name) => this.woken.push(name),
      annotate: async (service, changes) => {
        const { metadata } = this.services.get(loadBalancerName(service));
        signal.throwIfAborted();
        await this.onAnnotate(() => {
          const merged = Object.entries({ ...metadata.annotations, ...changes });
          metadata.annotations = Object.fromEntries(merged.filter(([, value]) => value !== null));
        });
      },
    };
    this.#provisioner = this.provider.loadBalancers.start(tenant, signal);
    return this;
  }

  /** One pass. It publishes the address as the controller would. */
  async ensure(service, change?: ServiceOptions, { live = false } = {}) {
    if (change) edit(service, change);
    this.services.set(loadBalancerName(service), service);
    const { ingress, notices, events, errors } = await this.#provisioner.ensure(service, { live });
    service.status = { loadBalancer: { ingress } };
    const reasons = (list) => list.map(({ reason }) => reason);
    return { ip: ingress[0]?.ip, ingress, notices, reasons: reasons(notices), events: reasons(events), errors };
  }

  remove(service): Promise<boolean> {
    this.services.set(loadBalancerName(service), service);
    return this.#provisioner.remove(service);
  }

  /** Whether the provider has asked for this Service since the last look. */
  wakes(service): boolean {
    return this.woken.splice(0).includes(loadBalancerName(service));
  }

  /** Everything in the account that a load balancer could leave behind. */
  remains() {
    const { cloud } = this;
    const tagged = cloud.addresses.all(({ tags }) => tags.size > 0).length;
    const rules = cloud.rules.size + cloud.firewall.size + cloud.aclItems.size;
    return { addresses: cloud.acquired(), rules, tagged };
  }
}

export const NOTHING = { addresses: [], rules: 0, tagged: 0 };
export const WORKERS = ['worker-1', 'worker-2'];
