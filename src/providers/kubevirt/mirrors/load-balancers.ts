import {
  isLoadBalancerName,
  type LoadBalancers,
  type Provisioned,
  type Provisioner,
  type TenantAccess,
} from '../../../cloud/load-balancers.ts';
import type { Notice } from '../../../events/notice.ts';
import { hasCode } from '../../../kube/api-error.ts';
import type { KubeClient } from '../../../kube/client.ts';
import type { Service } from '../../../kube/objects.ts';
import { ENDPOINT_SLICES, SERVICES } from '../../../kube/resources.ts';
import { ingressOf, publishedAddresses, readyCondition } from '../../../plans/service-status.ts';
import type { Scope } from '../config/scope.ts';
import { Inventory } from '../infra/inventory.ts';
import { readyEndpoints, serviceNameOf } from '../routes/slice-plan.ts';
import { SERVICE_NAME_LABEL, SERVICE_NAMESPACE_LABEL, TENANT_ID_LABEL } from './desired.ts';
import { MirrorProvisioner } from './provisioner.ts';
import { reviewMirror } from './review.ts';
import { mirrorSelector } from './store.ts';

export class KubeVirtLoadBalancers implements LoadBalancers {
  readonly pollMs: number;
  readonly timeoutMs: number;
  readonly #client: KubeClient;
  readonly #scope: Scope;
  readonly #inventory: Inventory;

  constructor(client: KubeClient, scope: Scope, inventory: Inventory) {
    this.pollMs = scope.config.loadBalancer.creationPollInterval * 1000;
    this.timeoutMs = scope.config.loadBalancer.creationPollTimeout * 1000;
    this.#client = client;
    this.#scope = scope;
    this.#inventory = inventory;
  }

  servesClass(loadBalancerClass: string): boolean {
    return Object.hasOwn(this.#scope.config.loadBalancer.classes, loadBalancerClass);
  }

  review(service: Service): Notice[] {
    // What a Service that the Go provider serves will lose depends on its mirror, which keeps the values that it inherited.
    const isServedByGo = ingressOf(service).length > 0 && !readyCondition(service);
    return isServedByGo ? [] : reviewMirror(service, this.#scope);
  }

  start(tenant: TenantAccess, signal: AbortSignal): Provisioner {
    return new MirrorProvisioner(
      this.#client.fenced(tenant.assertLeading),
      this.#scope,
      tenant,
      this.#inventory,
      signal,
    );
  }

  async list({ countBackends = false } = {}): Promise<Provisioned[]> {
    const { namespace } = this.#scope;
    const api = this.#client.api(SERVICES, namespace);
    const backends = countBackends ? await this.#readyBackends() : undefined;
    const found: Provisioned[] = [];
    for await (const { items } of api.pages({ labelSelector: mirrorSelector(this.#scope) })) {
      for (const mirror of items ?? []) {
        const { name, uid, deletionTimestamp, labels = {} } = mirror.metadata;
        const service = { name: labels[SERVICE_NAME_LABEL] ?? '', namespace: labels[SERVICE_NAMESPACE_LABEL] ?? '' };
        // The control plane's own Service bears the cluster's name too, and is no mirror.
        if (!isLoadBalancerName(name) || !service.name) continue;
        found.push({
          name,
          description: `Service ${namespace}/${name}`,
          service,
          tenant: labels[TENANT_ID_LABEL],
          addresses: publishedAddresses(mirror),
          readyBackends: backends && (backends.get(name) ?? 0),
          remove: api.delete.bind(api, { name, uid, deletionTimestamp }),
        });
      }
    }
    return found;
  }

  /** The number of ready endpoints of each mirror, in the IP family that has more. Undefined when RBAC hides the slices. */
  async #readyBackends(): Promise<Map<string, number> | undefined> {
    const perFamily = new Map<string, number>();
    const perMirror = new Map<string, number>();
    try {
      for (const slice of await this.#client.api(ENDPOINT_SLICES, this.#scope.namespace).list()) {
        const mirror = serviceNameOf(slice);
        const key = `${mirror} ${slice.addressType}`;
        const count = (perFamily.get(key) ?? 0) + readyEndpoints(slice).length;
        perFamily.set(key, count);
        perMirror.set(mirror, Math.max(perMirror.get(mirror) ?? 0, count));
      }
    } catch (error) {
      if (hasCode(error, 403)) return undefined;
      throw error;
    }
    return perMirror;
  }
}
