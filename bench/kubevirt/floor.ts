import { connect } from '../../lab/api-server.ts';
import type { User } from '../../lab/cluster.ts';
import type { Lab } from '../../lab/lab.ts';
import { addressesOf } from '../../lab/objects.ts';
import { loadBalancerName } from '../../src/cloud/load-balancers.ts';
import type { Api } from '../../src/kube/api.ts';
import type { EndpointSlice, Service } from '../../src/kube/objects.ts';
import { ENDPOINT_SLICES, SERVICES } from '../../src/kube/resources.ts';
import { aborted } from '../../src/lib/time.ts';
import { Observer } from '../observer.ts';

/**
 * A bare client that makes only the unavoidable writes: no finalizer, condition or Event. It is handed the reply to the
 * user's own request, so it does not even wait for a watch on the tenant.
 */
export class Floor {
  readonly #services: Api<Service>;
  readonly #mirrors: Api<Service>;
  readonly #slices: Api<EndpointSlice>;
  readonly #seen: Observer<Service>;
  readonly #mirrorLanes = lanes(16);
  readonly #statusLanes = lanes(16);

  constructor(lab: Lab, users: { tenantUser: User; infraUser: User }, signal: AbortSignal) {
    const tenant = connect('tenant', users.tenantUser.kubeconfig);
    const infra = connect('infra', users.infraUser.kubeconfig);
    const { namespace } = lab.infra;
    this.#services = tenant.api(SERVICES, lab.tenant.namespace);
    this.#mirrors = infra.api(SERVICES, namespace);
    this.#slices = infra.api(ENDPOINT_SLICES, namespace);
    this.#seen = new Observer({ client: infra, resource: SERVICES, namespace }, signal);
    void aborted(signal).then(() => [tenant, infra].forEach((client) => client.close()));
  }

  async createMirror(service: Service): Promise<void> {
    const selector = { 'cluster.x-k8s.io/role': 'worker' };
    const spec = { type: 'LoadBalancer', selector, ports: portsOf(service) };
    await this.#mirrorLanes(() => this.#mirrors.create({ metadata: { name: loadBalancerName(service) }, spec }));
  }

  async provision(service: Service): Promise<void> {
    await this.createMirror(service);
    const mirror = await this.#seen.until(loadBalancerName(service), (seen) => addressesOf(seen).length > 0);
    await this.#statusLanes(() => this.#services.patchStatus(service.metadata.name, { status: mirror?.status }));
  }

  async editPorts(service: Service): Promise<void> {
    await this.#mirrors.patch(loadBalancerName(service), { spec: { ports: portsOf(service) } });
  }

  async remove(service: Service): Promise<void> {
    const mirror = await this.#seen.until(loadBalancerName(service), Boolean);
    if (mirror) await this.#mirrors.delete(mirror.metadata);
  }

  async createSlice(name: string): Promise<void> {
    await this.#slices.create({ metadata: { name }, addressType: 'IPv4', endpoints: [] });
  }

  async pointSlice(name: string, addresses: string[]): Promise<void> {
    await this.#slices.patch(name, { endpoints: addresses.map((address) => ({ addresses: [address] })) });
  }
}

function portsOf({ spec }: Service) {
  return spec?.ports?.map(({ name, port, nodePort }) => ({ name, port, targetPort: nodePort }));
}

/** Runs tasks `count` at a time. Unbounded, a burst would spend its time on TLS handshakes and raise the floor. */
function lanes(count: number): (task: () => Promise<unknown>) => Promise<void> {
  const queue: (() => void)[] = [];
  let free = count;
  return async (task) => {
    if (free-- <= 0) await new Promise<void>((resolve) => queue.push(resolve));
    try {
      await task();
    } finally {
      free++;
      queue.shift()?.();
    }
  };
}
