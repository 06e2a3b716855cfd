// When a Service keeps, loses and gets its addresses. The source is metallb/metallb at 7938d3f89: `convergeBalancer` in
// `controller/service.go`, and `internal/allocator`. Pools that are tied to namespaces or labels are left out.
import { isDeepStrictEqual } from 'node:util';
import { keyOf, type Service } from '../../src/kube/objects.ts';
import { familyOf, type Family } from '../../src/lib/ip.ts';
import { ingressOf } from '../../src/plans/service-status.ts';
import type { Ledger } from './ledger.ts';
import type { Pool } from './pool.ts';
import { familiesOf, quoted, Refusal, requestedAddresses, requestedPool, useOf, type Use } from './request.ts';

export interface Warning {
  reason: string;
  message: string;
}

/** With `--lb-class`, MetalLB serves that class alone. Without the flag it serves only Services that have no class. */
export function isServed({ spec }: Service, loadBalancerClass = ''): boolean {
  return (spec?.loadBalancerClass ?? '') === loadBalancerClass;
}

/** Brings the Service's entry in the ledger up to date. It returns a Warning if a request could not be met. */
export function converge(service: Service, pools: Pool[], ledger: Ledger): Warning | undefined {
  return new Convergence(service, pools, ledger).run();
}

class Convergence {
  readonly #service: Service;
  readonly #pools: Pool[];
  readonly #ledger: Ledger;
  readonly #key: string;
  readonly #use: Use;
  readonly #families: Family[];
  readonly #former: string[];

  constructor(service: Service, pools: Pool[], ledger: Ledger) {
    this.#service = service;
    this.#pools = pools;
    this.#ledger = ledger;
    this.#key = keyOf(service.metadata);
    this.#use = useOf(service);
    this.#families = familiesOf(service);
    this.#former = ledger.get(this.#key)?.addresses ?? [];
  }

  run(): Warning | undefined {
    this.#ledger.release(this.#key);
    if (this.#service.spec?.type !== 'LoadBalancer') return undefined;

    // The status is MetalLB's only record of what a Service holds.
    const held = ingressOf(this.#service).flatMap(({ ip }) => ip ?? []);
    if (this.#suffices(held)) {
      const unreadable = refusalOf(() => this.#keep(held));
      if (unreadable) {
        return { reason: 'LoadBalancerFailed', message: `invalid requested loadbalancer IPs: ${unreadable}` };
      }
    }
    if (this.#ledger.get(this.#key)) return undefined;
    const refusal = refusalOf(() => this.#allocate());
    if (!refusal) return undefined;
    this.#ledger.release(this.#key);
    return { reason: 'AllocationFailed', message: `Failed to allocate IP for "${this.#key}": ${refusal}` };
  }

  /** Leaves the addresses with the Service, unless a rule or a new request takes them. An unreadable request does not. */
  #keep(held: string[]): void {
    refusalOf(() => this.#assign(held));
    const pool = this.#poolOf(held);
    if (!pool || !this.#isAcceptable(pool)) this.#ledger.release(this.#key);
    const requested = requestedAddresses(this.#service);
    if (requested.length > 0 && !isDeepStrictEqual(requested.toSorted(), held.toSorted())) {
      this.#ledger.release(this.#key);
    }
    if (!pool || !this.#ledger.get(this.#key)) return;
    const missing = this.#families.filter((family) => !held.map(familyOf).includes(family));
    this.#assign([...held, ...this.#available(pool, missing)]);
  }

  #allocate(): void {
    const requested = requestedAddresses(this.#service);
    const poolName = requestedPool(this.#service);
    if (requested.length > 0) {
      const request = `requested loadBalancer IP(s) ${quoted(requested)}`;
      if (!this.#coversFamilies(requested)) throw new Refusal(`${request} does not match the ipFamily of the service`);
      if (this.#isAcceptable(this.#assign(requested))) return;
      throw new Refusal(`${request} is not compatible with requested address pool ${poolName}`);
    }

    const pools = this.#pools.filter((pool) => (poolName ? pool.name === poolName : pool.autoAssign));
    if (poolName && pools.length === 0) throw new Refusal(`unknown pool "${poolName}"`);
    // All of a Service's addresses come from one pool.
    const offers = pools.map((pool) => this.#available(pool, this.#families)).filter((ips) => this.#suffices(ips));
    const primary = this.#service.spec?.ipFamilies?.[0];
    const best =
      offers.find((ips) => this.#coversFamilies(ips)) ??
      offers.find((ips) => ips.some((ip) => familyOf(ip) === primary)) ??
      offers[0];
    if (!best) throw new Refusal(poolName ? `no available IPs in pool ${poolName}` : 'no available IPs');
    this.#assign(best);
  }

  #assign(addresses: string[]): Pool {
    const pool = this.#poolOf(addresses);
    if (!pool) throw new Refusal(`${quoted(addresses)} is not allowed in config`);
    for (const ip of addresses) {
      const objection = this.#ledger.objection(this.#key, ip, this.#use);
      if (objection) throw new Refusal(objection);
    }
    this.#ledger.record(this.#key, { ...this.#use, pool: pool.name, addresses });
    return pool;
  }

  /** An address of each family for which the pool has one. Used ones come first, as they are the lowest in MetalLB. */
  #available(pool: Pool, families: Family[]): string[] {
    const mayUse = (ip: string): boolean => !this.#ledger.objection(this.#key, ip, this.#use);
    return families.flatMap((family) => {
      const used = [...this.#ledger.addressesSharedAs(this.#use.sharingKey), ...this.#former];
      const again = used.find((ip) => familyOf(ip) === family && pool.contains(ip) && mayUse(ip));
      return again ?? pool.next(family, mayUse) ?? [];
    });
  }

  #poolOf(addresses: string[]): Pool | undefined {
    return this.#pools.find((pool) => addresses.every((ip) => pool.contains(ip)));
  }

  #isAcceptable(pool: Pool): boolean {
    return ['', pool.name].includes(requestedPool(this.#service));
  }

  #coversFamilies(addresses: string[]): boolean {
    return isDeepStrictEqual(addresses.map(familyOf).sort(), this.#families);
  }

  /** A dual-stack Service that only prefers both families makes do with either. */
  #suffices(addresses: string[]): boolean {
    const prefersBoth = this.#service.spec?.ipFamilyPolicy === 'PreferDualStack' && this.#families.length === 2;
    return this.#coversFamilies(addresses) || (prefersBoth && addresses.length === 1);
  }
}

function refusalOf(attempt: () => unknown): string | undefined {
  try {
    attempt();
    return undefined;
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    throw error;
  }
}
