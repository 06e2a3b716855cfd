import { Multimap } from '../../../lib/multimap.ts';
import { keyOf, type EndpointSlice, type Node, type Service } from '../../../kube/objects.ts';
import { OptionalCache } from '../../../kube/optional-cache.ts';
import { ENDPOINT_SLICES } from '../../../kube/resources.ts';
import type { Versioned } from '../../../kube/watch-cache.ts';
import { isBackend } from '../../../plans/backends.ts';
import { loadBalancerName, type TenantAccess } from '../../../cloud/load-balancers.ts';
import { KnownError } from '../../../events/errors.ts';
import type { VmiRecord } from '../infra/vmi.ts';
import type { Inventory } from '../infra/inventory.ts';
import { matchByName, namedMachine, nodeIndexKeys } from '../machines/matching.ts';
import { SLICE_SERVICE_LABEL, type Backend } from './slice-plan.ts';

/** What we keep of a tenant's EndpointSlice. A Pod with no Node could be anywhere. */
interface Pods extends Versioned {
  service: string;
  endpoints: { node: string | undefined; state: Backend['state'] }[];
}

const EVERY_VM = '*';
const BEST_FIRST: Backend['state'][] = ['ready', 'draining', 'unready'];

/** Which VMs should get a Service's traffic. It has a Service reconciled when anything that it went by changes. */
export class Placement {
  readonly #tenant: TenantAccess;
  readonly #inventory: Inventory;
  readonly #namespace: string;
  /** A busy cluster's slices change all the time, so they are watched only once a Service needs it. */
  readonly #pods: OptionalCache<EndpointSlice, Pods>;
  readonly #interested = new Multimap();
  readonly #interests = new Map<string, string[]>();

  constructor(tenant: TenantAccess, inventory: Inventory, namespace: string, signal: AbortSignal) {
    this.#tenant = tenant;
    this.#inventory = inventory;
    this.#namespace = namespace;
    this.#pods = new OptionalCache(
      { client: tenant.client, resource: ENDPOINT_SLICES, trim: podsOf, index: ({ service }) => [service] },
      (_, after, before) => this.#notify([after, before].flatMap((pods) => pods?.service ?? [])),
      signal,
    );
    inventory.subscribe(
      (indexKeys, mayBeBackend) => this.#notify(mayBeBackend ? [EVERY_VM, ...indexKeys] : indexKeys),
      signal,
    );
    const matters = (node: Node | undefined): string => `${node?.spec?.providerID} ${node && isBackend(node)}`;
    tenant.nodes.subscribe((name, after, before) => {
      if (this.#interests.size > 0 && matters(after) !== matters(before)) this.#notify([EVERY_VM, name]);
    }, signal);
  }

  /** Whether the tenant's RBAC lets us see where Pods are. */
  async seesPods(): Promise<boolean> {
    return (await this.#pods.open()) !== undefined;
  }

  /** `stranded` is set when the Service has ready Pods, and none of them is on a VM that may take traffic. */
  async backendsOf(service: Service): Promise<{ backends: Backend[]; stranded: boolean }> {
    const name = loadBalancerName(service);
    const key = keyOf(service.metadata);
    const pods = service.spec?.externalTrafficPolicy === 'Local' ? await this.#pods.open() : undefined;
    await this.#tenant.nodes.ready();
    const endpoints = pods?.lookup(key).flatMap((slice) => slice.endpoints);
    if (!endpoints || endpoints.some(({ node, state }) => !node && state === 'ready')) {
      this.#watch(name, [key, EVERY_VM]);
      const backends = this.#inventory.backends().filter((instance) => !this.#isExcluded(instance));
      return { backends: backends.map((instance) => ({ instance, state: 'ready' })), stranded: false };
    }

    const indexKeys = new Set([key]);
    const backends = new Map<VmiRecord, Backend>();
    for (const best of BEST_FIRST) {
      for (const { node } of endpoints.filter(({ state }) => state === best)) {
        const instance = node ? this.#vmiRecordOf(node, indexKeys) : undefined;
        if (instance && !backends.has(instance)) backends.set(instance, { instance, state: best });
      }
    }
    this.#watch(name, [...indexKeys]);
    const hasReady = (all: { state: Backend['state'] }[]): boolean => all.some(({ state }) => state === 'ready');
    return { backends: [...backends.values()], stranded: hasReady(endpoints) && !hasReady([...backends.values()]) };
  }

  forget(name: string): void {
    for (const indexKey of this.#interests.get(name) ?? []) this.#interested.delete(indexKey, name);
    this.#interests.delete(name);
  }

  /** The tenant writes node names and providerIDs, so the answer is always among the VMs that the operator selected. */
  #vmiRecordOf(nodeName: string, indexKeys: Set<string>): VmiRecord | undefined {
    const node = this.#tenant.nodes.get(nodeName) ?? { metadata: { name: nodeName, uid: '', resourceVersion: '' } };
    for (const indexKey of [nodeName, ...nodeIndexKeys(node, this.#namespace)]) indexKeys.add(indexKey);
    if (!isBackend(node)) return undefined;
    const named = namedMachine(node, this.#namespace);
    try {
      const instance = named
        ? this.#inventory.vmis.get(named)
        : matchByName(nodeName, (indexKey) => this.#inventory.answeringTo(indexKey));
      return instance && this.#inventory.isBackend(instance) ? instance : undefined;
    } catch (error) {
      // The Node's own Events say why it has no machine.
      if (error instanceof KnownError) return undefined;
      throw error;
    }
  }

  #isExcluded({ metadata: { name } }: VmiRecord): boolean {
    const { nodes } = this.#tenant;
    return [nodes.get(name), ...nodes.lookup(name)].some(
      (node) => node && (namedMachine(node, this.#namespace) ?? node.metadata.name) === name && !isBackend(node),
    );
  }

  #watch(name: string, indexKeys: string[]): void {
    this.forget(name);
    this.#interests.set(name, indexKeys);
    for (const indexKey of indexKeys) this.#interested.add(indexKey, name);
  }

  #notify(indexKeys: string[]): void {
    for (const indexKey of indexKeys) {
      for (const name of this.#interested.get(indexKey)) {
        if (this.#tenant.services.has(name)) this.#tenant.changed(name);
        else this.forget(name);
      }
    }
  }
}

function podsOf({ metadata: { namespace, labels, uid, resourceVersion }, endpoints }: EndpointSlice): Pods | undefined {
  const name = labels?.[SLICE_SERVICE_LABEL];
  if (!name) return undefined;
  return {
    metadata: { uid, resourceVersion },
    service: keyOf({ namespace, name }),
    endpoints: (endpoints ?? []).map(({ nodeName, conditions: { ready = true, serving, terminating } = {} }) => ({
      node: nodeName,
      state: ready ? 'ready' : serving && terminating ? 'draining' : 'unready',
    })),
  };
}
