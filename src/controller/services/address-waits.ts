import type { Service } from '../../kube/objects.ts';
import { readyCondition } from '../../plans/service-status.ts';
import type { TenantMetrics } from '../../telemetry/metrics.ts';

export interface AddressWait {
  /** When the Service began to wait, in milliseconds since the epoch. */
  since: number;
  /** When its load balancer is next read from the infra instead of from a cache. */
  pollAt: number;
}

/** Tracks the Services that wait for the infra to give them an address, by load balancer name, and keeps their metrics. */
export class AddressWaits {
  readonly #metrics: TenantMetrics;
  readonly #pollMs: number;
  readonly #waits = new Map<string, AddressWait>();
  /** The Services that can have no address as they are written. They wait for their tenant, and not for the infra. */
  readonly #invalid = new Set<string>();

  constructor(metrics: TenantMetrics, pollMs: number) {
    this.#metrics = metrics;
    this.#pollMs = pollMs;
  }

  isPollDue(name: string): boolean {
    return Date.now() >= (this.#waits.get(name)?.pollAt ?? Infinity);
  }

  /** Returns the Service's wait, and begins one if it has none. The condition carries a wait's start across a restart. */
  begin(name: string, service: Service): AddressWait {
    let wait = this.#waits.get(name);
    if (!wait) {
      const condition = this.#invalid.delete(name) ? undefined : readyCondition(service);
      const since = condition?.status === 'False' ? Date.parse(condition.lastTransitionTime) : Date.now();
      wait = { since, pollAt: Date.now() + this.#pollMs };
      this.#waits.set(name, wait);
      this.#metrics.pendingLoadBalancers.set(this.#waits.size);
    }
    return wait;
  }

  end(name: string, how: 'got an address' | 'is invalid' | 'needs no address'): void {
    const wait = this.#waits.get(name);
    if (wait && how === 'got an address') this.#metrics.timeToAddress.observe((Date.now() - wait.since) / 1000);
    if (this.#waits.delete(name)) this.#metrics.pendingLoadBalancers.set(this.#waits.size);
    if (how === 'is invalid') this.#invalid.add(name);
    else this.#invalid.delete(name);
  }

  /** Forgets every wait when this replica stops leading. The next leader counts those Services in its own metrics. */
  endAll(): void {
    this.#waits.clear();
    this.#metrics.pendingLoadBalancers.set(0);
  }
}
