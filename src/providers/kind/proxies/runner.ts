import { pause } from '../../../lib/time.ts';
import { KnownError } from '../../../events/errors.ts';
import { EngineError, isNotFound } from '../engine/connection.ts';
import { isRunning, type Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import type { ProgramName } from '../config.ts';
import type { ImagePulls } from './image-pulls.ts';
import { CONFIG_PATH, PROGRAMS, type ProxySpec } from './specs.ts';

const LOAD_TIMEOUT_MS = 30_000;
const RESIGNAL_MS = 2_000;

export async function logOf(engine: Engine, id: string): Promise<string[]> {
  const lines: string[] = [];
  for await (const line of engine.logs(id)) lines.push(line);
  return lines;
}

/**
 * A proxy logs a line each time that it loads its configuration. We begin the file with the number of such lines at the time
 * of writing. If the log still has that number, underkube stopped before it could signal the proxy, and the file is not loaded.
 */
const withLoadCount = (config: string, loads: number): string => `# Written after load ${loads}.\n${config}`;

/** Starts proxies and changes their configuration, and returns only once they have loaded it. */
export class ProxyRunner {
  readonly #engine: Engine;
  readonly #pulls: ImagePulls;
  /** The configuration that each container has loaded, by ID. It saves reading the file, for which the engine starts a process. */
  readonly #loaded = new Map<string, string>();

  constructor(engine: Engine, pulls: ImagePulls) {
    this.#engine = engine;
    this.#pulls = pulls;
  }

  /** Creates and starts a proxy. When the engine refuses to run it, this throws an EngineError and leaves no container. */
  async launch({ name, program, spec }: ProxySpec, config: string): Promise<Container> {
    const id = await this.#engine.create(name, spec).catch(async (error: unknown) => {
      const isMissing = isNotFound(error) && !(await this.#engine.hasImage(spec.Image));
      throw isMissing ? this.#pulls.request(program, spec.Image) : error;
    });
    try {
      await this.#engine.writeFile(id, CONFIG_PATH, withLoadCount(config, 0));
      await this.#engine.start(id);
    } catch (error) {
      if (error instanceof EngineError) await this.#engine.remove(id);
      throw error;
    }
    const [container] = await Promise.all([this.#engine.container(id), this.#awaitLoad({ id, name }, program, 0)]);
    if (!isRunning(container)) throw loadFailed(name, program);
    this.#loaded.set(id, config);
    return container;
  }

  /** Reloads a running proxy if its configuration differs. HAProxy and nginx start a new worker, and the old worker keeps its connections. */
  async configure(container: Container, program: ProgramName, config: string): Promise<void> {
    const { id } = container;
    const known = this.#loaded.get(id);
    if (known === config) return;
    this.#loaded.delete(id);
    const loads = await this.#countLoads(id, program);
    const file = known === undefined ? await this.#engine.readFile(id, CONFIG_PATH) : '';
    if (file.slice(file.indexOf('\n') + 1) !== config || file === withLoadCount(config, loads)) {
      const reload = (): Promise<void> => this.#engine.signal(id, PROGRAMS[program].reload);
      await this.#engine.writeFile(id, CONFIG_PATH, withLoadCount(config, loads));
      await reload();
      await this.#awaitLoad(container, program, loads, reload);
    }
    this.#loaded.set(id, config);
  }

  forget(containers: Container[]): void {
    for (const { id } of containers) this.#loaded.delete(id);
  }

  /** `resignal` sends the reload signal again, because a proxy can miss a signal while it handles the previous one. */
  async #awaitLoad(
    { id, name }: Pick<Container, 'id' | 'name'>,
    program: ProgramName,
    before: number,
    resignal?: () => Promise<void>,
  ): Promise<void> {
    const started = performance.now();
    let resignalAt = RESIGNAL_MS;
    while ((await this.#countLoads(id, program)) === before) {
      const waited = performance.now() - started;
      if (waited > resignalAt) {
        if (waited > LOAD_TIMEOUT_MS || !isRunning(await this.#engine.container(id))) throw loadFailed(name, program);
        await resignal?.();
        resignalAt *= 2;
      }
      await pause(5 + Math.min(waited / 4, 500));
    }
  }

  async #countLoads(id: string, program: ProgramName): Promise<number> {
    return (await logOf(this.#engine, id)).filter((line) => line.includes(PROGRAMS[program].loaded)).length;
  }
}

function loadFailed(name: string, program: ProgramName): KnownError {
  return new KnownError({
    reason: 'ProxyFailed',
    message: `${program} did not load its configuration. See why with "docker logs ${name}".`,
  });
}
