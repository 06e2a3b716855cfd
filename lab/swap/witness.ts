import { loadBalancerName } from '../../src/cloud/load-balancers.ts';
import type { KubeObject } from '../../src/kube/objects.ts';
import { ENDPOINT_SLICES, ENDPOINTS, NODES, SERVICES, type Resource } from '../../src/kube/resources.ts';
import { WatchCache } from '../../src/kube/watch-cache.ts';
import { pause } from '../../src/lib/time.ts';
import type { Cluster } from '../cluster.ts';
import type { Lab } from '../lab.ts';
import { SERVICE_NAME_LABEL } from '../routes.ts';
import { exceptionFor, nodeFacts, serviceFacts, type Facts, type Observed } from './facts.ts';
import type { PlannedService, Scenario } from './scenario.ts';

const QUIET_MS = 600;
/** The Go provider's slice controller can rewrite a slice for ever. */
const MAX_QUIET_WAIT_MS = 5_000;

/** Watches a tenant and its mirrors. Once it has a baseline it compares after every event, so no change is too brief. */
export class Witness {
  /** Each change that no exception allows, with both values. */
  readonly changes: string[] = [];
  /** The Services that took each exception. */
  readonly exceptions = new Map<string, Set<string>>();
  /** When the next changes happen, such as "in the swap". */
  phase = '';
  readonly #scenario: Scenario;
  readonly #caches;
  /** Absent until the baseline is taken. */
  #latest: Map<string, Facts> | undefined;
  #lastEventAt = 0;

  constructor({ tenant, infra }: Lab, scenario: Scenario, signal: AbortSignal) {
    const watch = <T extends KubeObject>({ client }: Cluster, resource: Resource<T>, namespace?: string) => {
      const cache = new WatchCache<T>({ client, resource, namespace, trim: (object) => object });
      cache.subscribe(() => this.#compare(), signal);
      return cache.start(signal);
    };
    this.#scenario = scenario;
    this.#caches = {
      nodes: watch(tenant, NODES),
      services: watch(tenant, SERVICES, tenant.namespace),
      mirrors: watch(infra, SERVICES, infra.namespace),
      slices: watch(infra, ENDPOINT_SLICES, infra.namespace),
      endpoints: watch(infra, ENDPOINTS, infra.namespace),
    };
  }

  observe({ name }: PlannedService): Observed {
    const { services, mirrors, slices, endpoints } = this.#caches;
    const service = services.get(name);
    if (!service) throw new Error(`the tenant has no Service ${name}`);
    const mirror = loadBalancerName(service);
    return {
      service,
      mirror: mirrors.get(mirror),
      slices: [...slices.values()].filter(({ metadata }) => metadata.labels?.[SERVICE_NAME_LABEL] === mirror),
      endpoints: endpoints.get(mirror),
    };
  }

  node(name: string) {
    return this.#caches.nodes.get(name);
  }

  takeBaseline(): void {
    this.#latest = this.#facts();
  }

  /** Resolves when nothing that it watches has been written for a while. */
  async quiet(): Promise<void> {
    const started = performance.now();
    do await pause(100);
    while (
      performance.now() - Math.max(started, this.#lastEventAt) < QUIET_MS &&
      performance.now() - started < MAX_QUIET_WAIT_MS
    );
  }

  #facts(): Map<string, Facts> {
    const { machines, services } = this.#scenario;
    return new Map([
      ...machines.map(({ name }) => [name, nodeFacts(this.node(name))] as const),
      ...services.map((planned) => [planned.name, serviceFacts(this.observe(planned))] as const),
    ]);
  }

  #compare(): void {
    this.#lastEventAt = performance.now();
    const earlier = this.#latest;
    if (!earlier) return;
    this.#latest = this.#facts();
    for (const [name, facts] of this.#latest) {
      const before = earlier.get(name) ?? {};
      for (const fact of Object.keys({ ...before, ...facts })) {
        const [from = '', value = ''] = [before[fact], facts[fact]];
        if (from === value) continue;
        const exception = this.#exceptionFor(name, fact, value);
        if (exception) this.exceptions.set(exception, new Set(this.exceptions.get(exception)).add(name));
        else this.changes.push(`${this.phase}, ${name}: ${fact} changed from [${from}] to [${value}]`);
      }
    }
  }

  #exceptionFor(name: string, fact: string, value: string): string | undefined {
    const planned = this.#scenario.services.find((each) => each.name === name);
    return planned && exceptionFor(this.observe(planned).service, fact, value);
  }
}
