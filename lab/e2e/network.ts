import type { Machine } from '../netns/machine.ts';
import { run } from '../processes.ts';

/** An address or a range in each family: IPv4, then IPv6. */
export type DualStack = readonly [string, string];

/** Runs `ip` commands in a machine or, without one, in the tests' own namespace. */
export async function ip(machine: Machine | undefined, ...commands: string[]): Promise<void> {
  const [file, args] = machine?.enter('ip') ?? ['ip', []];
  await run(file, [...args, '-batch', '-'], { input: commands.join('\n') });
}

export function route(machine: Machine | undefined, ranges: DualStack, via: DualStack): Promise<void> {
  return ip(machine, ...ranges.map((range, family) => `route replace ${range} via ${via[family]}`));
}

/**
 * Prepares a Node for ranges whose addresses exist only in kube-proxy's rules. The Node has no default route, and
 * kube-proxy's filter rules see a packet only if it has a route, so the ranges are routed to `device`.
 *
 * A packet that kube-proxy has no rule for yet must not leave by that route. If it did, conntrack would remember its
 * connection as untranslated for two minutes, and a later connection from the same source port would bypass kube-proxy
 * and fail. So the Node refuses such a packet, after kube-proxy's own filter rules have run. It does not drop the
 * packet, because TCP would send it again and so hide a short outage.
 */
export async function addVirtualRanges(machine: Machine, ranges: DualStack, device: string): Promise<void> {
  const refusals = [`ip daddr ${ranges[0]}`, `ip6 daddr ${ranges[1]}`].map(
    (match) => `${match} meta l4proto tcp reject with tcp reset; ${match} reject;`,
  );
  const chains = ['forward', 'output'].map(
    (hook) => `chain ${hook} { type filter hook ${hook} priority filter + 1; ${refusals.join(' ')} };`,
  );
  await machine.run('nft', `table inet virtual-ranges { ${chains.join(' ')} }`);
  await ip(machine, ...ranges.map((range) => `route add ${range} dev ${device}`));
}

/** A dual-stack bridge in the tests' namespace: 10.<id>.0.0/24 and fd00:<id>::/64. */
export class Network {
  /** The interface's name, on the bridge's side and in each machine. */
  readonly name: string;
  readonly ranges: DualStack;
  readonly #id: number;

  constructor(name: string, id: number) {
    this.name = name;
    this.ranges = [`10.${id}.0.0/24`, `fd00:${id}::/64`];
    this.#id = id;
  }

  addresses(host: number): DualStack {
    return [`10.${this.#id}.0.${host}`, `fd00:${this.#id}::${host}`];
  }

  /** The tests themselves are host 1. */
  async create(): Promise<void> {
    // A bridge without an address of its own takes a port's, which changes as machines come.
    await ip(undefined, `link add ${this.name} address 02:00:00:00:00:${this.#id} type bridge`, ...this.#configure(1));
  }

  async attach(machine: Machine, host: number): Promise<DualStack> {
    // An earlier site's ports can linger while the kernel takes their namespaces down.
    const port = `port${this.#id}-${machine.pid}`;
    const pair = `link add ${port} type veth peer name ${this.name} netns ${machine.pid}`;
    await ip(undefined, pair, `link set ${port} master ${this.name} up`);
    await ip(machine, ...this.#configure(host));
    return this.addresses(host);
  }

  remove(): Promise<void> {
    return ip(undefined, `link delete ${this.name}`);
  }

  #configure(host: number): string[] {
    const [v4, v6] = this.addresses(host);
    const { name } = this;
    return [`address add ${v4}/24 dev ${name}`, `address add ${v6}/64 dev ${name} nodad`, `link set ${name} up`];
  }
}
