import { Locks } from '../../../lib/locks.ts';
import { isRunning } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import { LOOPBACK } from './specs.ts';

/**
 * This machine's ports, which all clusters share. We never ask for one that a container has: Podman refuses, and
 * in cleaning up takes the holder's forwarding rules away.
 */
export class HostPorts {
  readonly #engine: Engine;
  readonly #locks = new Locks();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** Tells `publish` whether a container has the port. Calls for the same port take turns. */
  take<T>(protocol: string, port: number, publish: (isHeld: boolean) => Promise<T>): Promise<T> {
    return this.#locks.hold(String(port), async () => publish(await this.#isHeld(protocol, port)));
  }

  async #isHeld(wanted: string, port: number): Promise<boolean> {
    const published = (await this.#engine.containers()).filter(isRunning).flatMap((container) => container.published);
    return published.some(
      ({ protocol, hostIp, hostPort }) =>
        hostPort === port && protocol === wanted.toLowerCase() && ['', '0.0.0.0', LOOPBACK].includes(hostIp),
    );
  }
}
