import { isIPv6 } from 'node:net';
import { pause } from '../../src/lib/time.ts';
import type { Machine } from '../netns/machine.ts';
import type { DualStack } from './network.ts';

const MAX_REQUESTS = 5_000;

/** A computer outside both clusters. Each request is a new connection, and none is retried. */
export class Client {
  readonly addresses: DualStack;
  readonly #machine: Machine;

  constructor(machine: Machine, addresses: DualStack) {
    this.#machine = machine;
    this.addresses = addresses;
  }

  /** Rejects with curl's exit `code`, which is 7 when the connection is refused and 28 when nothing answers. */
  get(address: string, { seconds = 10, sourcePort }: { seconds?: number; sourcePort?: number } = {}): Promise<string> {
    const url = `http://${isIPv6(address) ? `[${address}]` : address}/`;
    const from = sourcePort ? ['--local-port', String(sourcePort)] : [];
    return this.#machine.run('curl', '--silent', '--show-error', '--fail', '--max-time', String(seconds), ...from, url);
  }

  /** Sends one datagram, and returns the one that comes back. */
  ask(address: string, port: number): Promise<string> {
    const script = 'exec 3<>"/dev/udp/$1/$2" && echo >&3 && timeout 2 dd status=none count=1 <&3';
    return this.#machine.run('bash', '-c', script, 'ask', address, String(port));
  }

  /** Requests the page, one request after another, for as long as `work` takes and at least 30 times. */
  async during(address: string, work?: () => Promise<unknown>): Promise<{ pages: string[]; failures: string[] }> {
    const outcome = { pages: [] as string[], failures: [] as string[] };
    let working = true;
    const requests = async () => {
      for (let sent = 0; sent < (working ? MAX_REQUESTS : 30); sent++) {
        await this.get(address).then(
          (page) => outcome.pages.push(page),
          (error: unknown) => outcome.failures.push(`${new Date().toISOString()} ${String(error)}`),
        );
        await pause(50);
      }
    };
    const done = requests();
    try {
      await work?.();
    } finally {
      working = false;
      await done;
    }
    return outcome;
  }
}
