import { hasCode } from '../src/kube/api-error.ts';
import type { KubeClient } from '../src/kube/client.ts';
import type { Service } from '../src/kube/objects.ts';
import { SERVICES } from '../src/kube/resources.ts';
import { pause } from '../src/lib/time.ts';
import { WatchCache } from '../src/kube/watch-cache.ts';
import { addressesOf } from './objects.ts';

/**
 * Stands in for MetalLB: gives each LoadBalancer Service an address per IP family as soon as a watch shows it, and honours
 * `loadBalancerIP`. It never gives an address twice, so a load balancer that was made again is seen to be.
 */
export class Allocator {
  readonly #client: KubeClient;
  readonly #signal: AbortSignal;
  readonly #services: WatchCache<Service>;
  #isWithheld: (service: Service) => boolean = () => false;
  #given = 0;

  constructor(client: KubeClient, signal: AbortSignal) {
    this.#client = client;
    this.#signal = signal;
    this.#services = new WatchCache<Service>({ client, resource: SERVICES, trim: (service) => service });
    this.#services.subscribe((key) => void this.#serve(key), signal);
    this.#services.start(signal);
  }

  /** Leaves alone the Services that match, or all. Their status is then yours to write. */
  withhold(matches: (service: Service) => boolean = () => true): void {
    this.#isWithheld = matches;
  }

  /** Serves what was withheld, and all that comes. */
  resume(): void {
    this.withhold(() => false);
    for (const key of this.#services.keys()) void this.#serve(key);
  }

  async #serve(key: string): Promise<void> {
    const service = this.#services.get(key);
    if (service?.spec?.type !== 'LoadBalancer' || this.#isWithheld(service) || this.#signal.aborted) return;
    const { loadBalancerIP, ipFamilies = ['IPv4'] } = service.spec;
    const held = addressesOf(service);
    if (loadBalancerIP ? held.includes(loadBalancerIP) : held.length > 0) return;
    const ingress = (loadBalancerIP ? [loadBalancerIP] : ipFamilies.map((family) => this.#next(family))).map((ip) => ({
      ip,
    }));
    const { name, namespace, resourceVersion } = service.metadata;
    try {
      const patch = { metadata: { resourceVersion }, status: { loadBalancer: { ingress } } };
      await this.#client.api(SERVICES, namespace).patchStatus(name, patch);
    } catch (error) {
      // After a conflict the watch brings the newer Service.
      if (hasCode(error, 404, 409)) return;
      await pause(200, this.#signal);
      await this.#serve(key);
    }
  }

  #next(family: string): string {
    const index = this.#given++;
    if (family === 'IPv6') return `2001:db8::${((index % 0xffff) + 1).toString(16)}`;
    return `198.18.${Math.floor(index / 250) % 256}.${(index % 250) + 1}`;
  }
}
