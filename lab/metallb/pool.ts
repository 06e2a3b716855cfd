import ipaddr from 'ipaddr.js';
import { familyOf, type Family } from '../../src/lib/ip.ts';

/** The fields of MetalLB's IPAddressPool that the lab follows. */
export interface PoolSpec {
  name: string;
  /** CIDRs, and ranges such as `192.0.2.10-192.0.2.19`. */
  addresses: string[];
  /** False keeps the pool for Services that ask for it by its name or by one of its addresses. */
  autoAssign?: boolean;
  /** Leaves out IPv4 addresses that end in .0 or .255. */
  avoidBuggyIPs?: boolean;
}

interface Range {
  family: Family;
  first: bigint;
  size: bigint;
  /** How many addresses the search for a free one has passed. */
  passed: bigint;
}

export class Pool {
  readonly name: string;
  readonly autoAssign: boolean;
  readonly #avoidBuggyIPs: boolean;
  readonly #ranges: Range[];

  constructor({ name, addresses, autoAssign = true, avoidBuggyIPs = false }: PoolSpec) {
    this.name = name;
    this.autoAssign = autoAssign;
    this.#avoidBuggyIPs = avoidBuggyIPs;
    this.#ranges = addresses.map(parseRange);
  }

  contains(ip: string): boolean {
    if (this.#avoidBuggyIPs && /\.(0|255)$/.test(ip)) return false;
    const value = toNumber(ip);
    return this.#rangesOf(familyOf(ip)).some(({ first, size }) => first <= value && value < first + size);
  }

  /**
   * MetalLB takes the lowest free address. This search resumes where the last one ended, so its cost does not grow with
   * the number of Services, and a Service that lost its address is not handed the same one by luck.
   */
  next(family: Family, isFree: (ip: string) => boolean): string | undefined {
    for (const range of this.#rangesOf(family)) {
      for (let tried = 0n; tried < range.size; tried++) {
        const ip = toAddress(range.first + (range.passed++ % range.size), family);
        if (this.contains(ip) && isFree(ip)) return ip;
      }
    }
    return undefined;
  }

  #rangesOf(family: Family): Range[] {
    return this.#ranges.filter((range) => range.family === family);
  }
}

function parseRange(text: string): Range {
  const family = familyOf(text);
  const kind = ipaddr[family];
  const [first = '', last = ''] = text.includes('/')
    ? [kind.networkAddressFromCIDR(text).toString(), kind.broadcastAddressFromCIDR(text).toString()]
    : text.split('-');
  return { family, first: toNumber(first), size: toNumber(last) - toNumber(first) + 1n, passed: 0n };
}

function toNumber(ip: string): bigint {
  return BigInt(`0x${Buffer.from(ipaddr.parse(ip).toByteArray()).toString('hex')}`);
}

function toAddress(value: bigint, family: Family): string {
  const hex = value.toString(16).padStart(family === 'IPv4' ? 8 : 32, '0');
  return ipaddr.fromByteArray([...Buffer.from(hex, 'hex')]).toString();
}
