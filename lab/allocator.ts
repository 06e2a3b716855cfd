import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { hasCode } from '../src/kube/api-error.ts';
import type { KubeClient } from '../src/kube/client.ts';
import type { Service } from '../src/kube/objects.ts';
import { EVENTS, SERVICES } from '../src/kube/resources.ts';
import { WatchCache } from '../src/kube/watch-cache.ts';
import { pause } from '../src/lib/time.ts';
import { Ledger, type Allocation } from './metallb/ledger.ts';
import { Pool, type PoolSpec } from './metallb/pool.ts';
import { DEPRECATED_PREFIX, POOL_ANNOTATION } from './metallb/request.ts';
import { converge, isServed, type Warning } from './metallb/rules.ts';
import { addressesOf } from './objects.ts';

export const DEFAULT_POOLS: PoolSpec[] = [
  { name: 'default', addresses: ['198.18.0.0/16', '2001:db8::1-2001:db8::ffff:ffff'], avoidBuggyIPs: true },
  { name: 'public', addresses: ['192.0.2.0/24', '2001:db8:1::/64'], autoAssign: false, avoidBuggyIPs: true },
];

/**
 * Stands in for MetalLB's controller, by the rules in `metallb/`. As in MetalLB, the addresses and the annotation that
 * names their pool go in one write to the status. MetalLB's Normal Events are left out, so that write is the only one.
 */
export class Allocator {
  readonly #client: KubeClient;
  readonly #signal: AbortSignal;
  readonly #services: WatchCache<Service>;
  readonly #ledger = new Ledger();
  /** The Services whose request was refused. They are tried again when another gives something up. */
  readonly #refused = new Set<string>();
  #pools = DEFAULT_POOLS.map((spec) => new Pool(spec));
  #loadBalancerClass: string | undefined;
  #isWithheld: (service: Service) => boolean = () => false;

  constructor(client: KubeClient, signal: AbortSignal) {
    this.#client = client;
    this.#signal = signal;
    this.#services = new WatchCache<Service>({ client, resource: SERVICES, trim: (service) => service });
    this.#services.subscribe((key) => this.#serve(key), signal);
    this.#services.start(signal);
  }

  /** Sets the IPAddressPools and `--lb-class`. What is not given returns to its default. */
  configure({ pools = DEFAULT_POOLS, loadBalancerClass }: { pools?: PoolSpec[]; loadBalancerClass?: string } = {}) {
    this.#pools = pools.map((spec) => new Pool(spec));
    this.#loadBalancerClass = loadBalancerClass;
    for (const key of this.#services.keys()) this.#serve(key);
  }

  /** Leaves alone the Services that match, or all. Their status is then yours to write. */
  withhold(matches: (service: Service) => boolean = () => true): void {
    this.#isWithheld = matches;
  }

  /** Serves what was withheld, and all that comes. */
  resume(): void {
    this.withhold(() => false);
    for (const key of this.#services.keys()) this.#serve(key);
  }

  #serve(key: string): void {
    if (this.#signal.aborted) return;
    const service = this.#services.get(key);
    const before = this.#ledger.get(key);
    this.#refused.delete(key);
    if (service?.spec?.type !== 'LoadBalancer') this.#ledger.release(key);
    if (service && isServed(service, this.#loadBalancerClass) && !this.#isWithheld(service)) {
      const warning = converge(service, this.#pools, this.#ledger);
      if (warning) this.#refused.add(key);
      void this.#publish(key, service, warning);
    }
    if (before && !isDeepStrictEqual(before, this.#ledger.get(key))) {
      for (const other of Array.from(this.#refused)) if (other !== key) this.#serve(other);
    }
  }

  async #publish(key: string, service: Service, warning: Warning | undefined): Promise<void> {
    const allocation = this.#ledger.get(key);
    const { name, namespace, resourceVersion, annotations = {} } = service.metadata;
    try {
      if (!shows(service, allocation)) {
        await this.#client.api(SERVICES, namespace).patchStatus(name, {
          metadata: { resourceVersion, annotations: { [POOL_ANNOTATION]: allocation?.pool ?? null } },
          status: { loadBalancer: { ingress: allocation?.addresses.map((ip) => ({ ip })) ?? null } },
        });
        for (const old of Object.keys(annotations).filter((each) => each.startsWith(DEPRECATED_PREFIX))) {
          const message = `Service uses deprecated annotation ${old}`;
          await this.#warn(service, { reason: 'deprecatedAnnotation', message });
        }
      }
      if (warning) await this.#warn(service, warning);
    } catch (error) {
      // After a conflict the watch brings the newer Service.
      if (hasCode(error, 404, 409)) return;
      await pause(200, this.#signal);
      this.#serve(key);
    }
  }

  /** A Warning that is repeated raises the count of its Event, as with client-go's recorder. */
  async #warn({ metadata: { name, namespace, uid } }: Service, warning: Warning): Promise<void> {
    const events = this.#client.api(EVENTS, namespace);
    const eventName = `${name}.${createHash('sha256').update(`${uid} ${warning.message}`).digest('hex').slice(0, 16)}`;
    const lastTimestamp = new Date().toISOString();
    const earlier = await events.find(eventName);
    if (earlier) {
      await events.patch(eventName, { count: (earlier.count ?? 1) + 1, lastTimestamp });
      return;
    }
    await events.create({
      metadata: { name: eventName },
      involvedObject: { apiVersion: 'v1', kind: 'Service', name, namespace, uid },
      source: { component: 'metallb-controller' },
      type: 'Warning',
      ...warning,
      count: 1,
      firstTimestamp: lastTimestamp,
      lastTimestamp,
    });
  }
}

function shows(service: Service, allocation: Allocation | undefined): boolean {
  return (
    service.metadata.annotations?.[POOL_ANNOTATION] === allocation?.pool &&
    isDeepStrictEqual(addressesOf(service), allocation?.addresses ?? [])
  );
}
