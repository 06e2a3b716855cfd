import assert from 'node:assert/strict';
import type { KubeClient } from '../../src/kube/client.ts';
import type { Service } from '../../src/kube/objects.ts';
import { SERVICES } from '../../src/kube/resources.ts';
import { WatchCache } from '../../src/kube/watch-cache.ts';
import { addressesOf } from '../objects.ts';
import type { Excusing } from './excuses.ts';
import { TYPE_CHANGES_LABEL } from './workload.ts';

/** The addresses that the tenant's Services have shown. */
export class AddressHistory {
  /**
   * By UID, a list for each period in which the Service kept one type. It holds each address that was shown since the
   * period's first, with no repeats in a row. An empty string stands for no address.
   */
  readonly #periods = new Map<string, (string[] | undefined)[]>();

  /** It watches the Services until `signal` aborts. */
  constructor(client: KubeClient, signal: AbortSignal) {
    const services = new WatchCache<Service>({ client, resource: SERVICES, trim: (one) => one });
    services.start(signal).subscribe((_, service) => {
      if (!service) return;
      const { uid, labels } = service.metadata;
      const periods = this.#periods.get(uid) ?? [];
      const shown = (periods[Number(labels?.[TYPE_CHANGES_LABEL] ?? 0)] ??= []);
      const address = addressesOf(service).join();
      if (address !== (shown.at(-1) ?? '')) shown.push(address);
      this.#periods.set(uid, periods);
    }, signal);
  }

  /** Throws if the Service has lost an address other than by a change of type. */
  check({ metadata: { name, uid } }: Service, excuse: Excusing): void {
    checkPeriods(name, this.#periods.get(uid) ?? [], excuse);
  }
}

export function checkPeriods(name: string, periods: (string[] | undefined)[], excuse: Excusing): void {
  for (const [at, shown = []] of periods.entries()) {
    if (shown.length <= 1) continue;
    // A removal that a change of type began can land after the change back, and take the earlier load balancer away.
    // Types alternate, so that load balancer is from two periods ago. Its address may never have been shown.
    const earlier = periods[at - 2]?.findLast(Boolean) ?? shown[0];
    const isEarlier = at >= 2 && shown[0] === earlier;
    const kept = isEarlier ? shown.slice(shown[1] ? 1 : 2) : shown;
    assert.ok(kept.length <= 1, `${name} lost its address: ${JSON.stringify(periods)}`);
    excuse('earlierAddress');
  }
}
