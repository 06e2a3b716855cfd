import type { V1CustomResourceDefinition } from '@kubernetes/client-node';
import { loadBalancerName } from '../src/cloud/load-balancers.ts';
import type { Service, Stored } from '../src/kube/objects.ts';
import { collectionPath, ENDPOINTS, type Resource } from '../src/kube/resources.ts';
import { Allocator } from './allocator.ts';
import type { ApiServer } from './api-server.ts';
import { KubevirtCluster } from './kubevirt-cluster.ts';
import { kubevirtCrds } from './kubevirt.ts';
import { routeOf, SERVICE_NAME_LABEL, type Route } from './routes.ts';
import { eventually, found } from './waits.ts';

type Crd = Stored<V1CustomResourceDefinition>;

const CRDS: Resource<Crd> = { group: 'apiextensions.k8s.io', version: 'v1', plural: 'customresourcedefinitions' };

let namespaces = 0;

/** The cluster that holds a tenant's machines and mirrors, in one namespace at a time. */
export class Infra extends KubevirtCluster {
  readonly allocator: Allocator;

  /** `signal` stops the allocator. */
  static async open(server: ApiServer, signal: AbortSignal, { controllerManager = false } = {}): Promise<Infra> {
    const infra = new Infra(server, new Allocator(server.client, signal), controllerManager);
    await Promise.all(kubevirtCrds().map((crd) => infra.#define(crd)));
    await infra.#moveOn();
    await eventually(() => Promise.all([infra.vms.list(), infra.vmis.list()]));
    return infra;
  }

  private constructor(server: ApiServer, allocator: Allocator, needsHosts: boolean) {
    super(server, { needsHosts });
    this.allocator = allocator;
  }

  /** The same cluster and allocator, as another tenant's administrator sees them from a namespace of their own. */
  async inNewNamespace(): Promise<Infra> {
    const other = new Infra(this.server, this.allocator, this.needsHosts);
    await other.#moveOn();
    return other;
  }

  /** Waits for the infra Service that mirrors a tenant's. */
  mirror(service: Service): Promise<Service> {
    return found(`the mirror of ${service.metadata.name}`, () => this.services.find(loadBalancerName(service)));
  }

  /** Where the mirror of a tenant's Service sends traffic now. */
  async route(service: Service): Promise<Route> {
    const mirror = await this.mirror(service);
    const { name } = mirror.metadata;
    const slices = await this.slices.list({ labelSelector: `${SERVICE_NAME_LABEL}=${name}` });
    return routeOf(mirror, slices, await this.client.api(ENDPOINTS, this.namespace).find(name));
  }

  /** Also moves to a new namespace, so that nothing that a test left in the last one matters. */
  override async reset(): Promise<void> {
    await super.reset();
    await this.leaveNamespace();
    this.allocator.configure();
    this.allocator.resume();
  }

  /** Empties this namespace alone, and moves to a new one. */
  async leaveNamespace(): Promise<void> {
    for (const { resource } of [this.services, this.slices, this.pods, this.vmis, this.vms]) {
      await this.deleteAll(collectionPath(resource, this.namespace));
    }
    await this.#moveOn();
  }

  /** The API server holds each create for 2 s while its CRD is under 5 s old, so the CRD is backdated. */
  async #define(crd: unknown): Promise<void> {
    const { name } = (await this.post<Crd>(collectionPath(CRDS), crd)).metadata;
    const crds = this.client.api(CRDS);
    const established = await found(`the CRD ${name}`, async () => {
      const conditions = (await crds.get(name)).status?.conditions;
      return conditions?.some(({ type, status }) => type === 'Established' && status === 'True')
        ? conditions
        : undefined;
    });
    const conditions = established.map((condition) => ({ ...condition, lastTransitionTime: '2000-01-01T00:00:00Z' }));
    await crds.patchStatus(name, { status: { conditions } });
  }

  async #moveOn(): Promise<void> {
    this.namespace = `infra-${++namespaces}`;
    await this.addNamespace(this.namespace);
  }
}
