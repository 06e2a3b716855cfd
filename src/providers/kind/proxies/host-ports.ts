import { Locks } from '../../../lib/locks.ts';
import { isRunning } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import { LOOPBACK } from './specs.ts';

/**
 * The ports of the engine's host, which all clusters share. We never ask for a port that another container has published.
 * Podman would refuse the request, and while cleaning up it would remove the other container's forwarding rules.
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
