// The rules of sharing are those of `checkSharing` in metallb/metallb at 7938d3f89, `internal/allocator/allocator.go`.
import { Multimap } from '../../src/lib/multimap.ts';
import type { Use } from './request.ts';

export interface Allocation extends Use {
  pool: string;
  addresses: string[];
}

/** Which Services hold which addresses. Services are named by `namespace/name`. */
export class Ledger {
  readonly #allocations = new Map<string, Allocation>();
  readonly #byAddress = new Multimap();
  readonly #bySharingKey = new Multimap();

  get(service: string): Allocation | undefined {
    return this.#allocations.get(service);
  }

  record(service: string, allocation: Allocation): void {
    this.release(service);
    this.#allocations.set(service, allocation);
    for (const ip of allocation.addresses) this.#byAddress.add(ip, service);
    if (allocation.sharingKey) this.#bySharingKey.add(allocation.sharingKey, service);
  }

  release(service: string): void {
    const allocation = this.#allocations.get(service);
    if (!allocation) return;
    this.#allocations.delete(service);
    for (const ip of allocation.addresses) this.#byAddress.delete(ip, service);
    this.#bySharingKey.delete(allocation.sharingKey, service);
  }

  /** The addresses of the Services that have this sharing key. */
  addressesSharedAs(sharingKey: string): string[] {
    return this.#bySharingKey.get(sharingKey).flatMap((service) => this.get(service)?.addresses ?? []);
  }

  /** Why the Service may not use the address in this way, or undefined if it may. */
  objection(service: string, ip: string, use: Use): string | undefined {
    const others = this.#byAddress.get(ip).filter((holder) => holder !== service);
    const theirs = others.flatMap((holder) => this.get(holder) ?? []);
    const canShare = ({ sharingKey, backendKey }: Use): boolean =>
      sharingKey !== '' && sharingKey === use.sharingKey && backendKey === use.backendKey;
    if (!theirs.every(canShare)) {
      return `can't change sharing key for "${service}", address also in use by ${others.join()}`;
    }
    const clash = use.ports.find((port) => theirs.some(({ ports }) => ports.includes(port)));
    return clash && `port ${clash} is already in use on "${ip}"`;
  }
}
