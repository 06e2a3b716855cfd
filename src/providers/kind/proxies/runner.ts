import { pause } from '../../../lib/time.ts';
import { KnownError } from '../../../events/errors.ts';
import { EngineError, isNotFound } from '../engine/connection.ts';
import { isRunning, type Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import type { ProgramName } from '../config.ts';
import type { Pulls } from './pulls.ts';
import { CONFIG_PATH, PROGRAMS, type Proxy } from './specs.ts';

const LOAD_TIMEOUT_MS = 30_000;
const NUDGE_MS = 2_000;

export async function logOf(engine: Engine, id: string): Promise<string[]> {
  const lines: string[] = [];
  for await (const line of engine.logs(id)) lines.push(line);
  return lines;
}

/**
 * A proxy counts its loads in its log, and its file starts with the count at the time of writing. So a file that was
 * written and never loaded, because we were stopped in between, is not taken for the running configuration.
 */
const stamped = (config: string, loads: number): string => `# Written after load ${loads}.\n${config}`;

/** Starts proxies and changes their configuration, and returns only once they have loaded it. */
export class Runner {
  readonly #engine: Engine;
  readonly #pulls: Pulls;
  /** What each container runs, by ID. It saves reading the file, which costs the engine a process. */
  readonly #loaded = new Map<string, string>();

  constructor(engine: Engine, pulls: Pulls) {
    this.#engine = engine;
    this.#pulls = pulls;
  }

  /** Throws an EngineError, and leaves no container, when the engine will not run it. */
  async launch({ name, program, spec }: Proxy, config: string): Promise<Container> {
    const id = await this.#engine.create(name, spec).catch(async (error: unknown) => {
      const isMissing = isNotFound(error) && !(await this.#engine.hasImage(spec.Image));
      throw isMissing ? this.#pulls.want(program, spec.Image) : error;
    });
    try {
      await this.#engine.writeFile(id, CONFIG_PATH, stamped(config, 0));
      await this.#engine.start(id);
    } catch (error) {
      if (error instanceof EngineError) await this.#engine.remove(id);
      throw error;
    }
    const [container] = await Promise.all([this.#engine.container(id), this.#awaitLoad({ id, name }, program, 0)]);
    if (!isRunning(container)) throw failed(name, program);
    this.#loaded.set(id, config);
    return container;
  }

  /** Both proxies reload by starting a new worker, and leave the old one its connections. */
  async configure(container: Container, program: ProgramName, config: string): Promise<void> {
    const { id } = container;
    const known = this.#loaded.get(id);
    if (known === config) return;
    this.#loaded.delete(id);
    const loads = await this.#loads(id, program);
    const file = known === undefined ? await this.#engine.readFile(id, CONFIG_PATH) : '';
    if (file.slice(file.indexOf('\n') + 1) !== config || file === stamped(config, loads)) {
      const reload = (): Promise<void> => this.#engine.signal(id, PROGRAMS[program].reload);
      await this.#engine.writeFile(id, CONFIG_PATH, stamped(config, loads));
      await reload();
      await this.#awaitLoad(container, program, loads, reload);
    }
    this.#loaded.set(id, config);
  }

  forget(containers: Container[]): void {
    for (const { id } of containers) this.#loaded.delete(id);
  }

  /** `nudge` repeats a signal, which a proxy can miss while it is busy with the one before. */
  async #awaitLoad(
    { id, name }: Pick<Container, 'id' | 'name'>,
    program: ProgramName,
    before: number,
    nudge?: () => Promise<void>,
  ): Promise<void> {
    const started = performance.now();
    let nudgeAt = NUDGE_MS;
    while ((await this.#loads(id, program)) === before) {
      const waited = performance.now() - started;
      if (waited > nudgeAt) {
        if (waited > LOAD_TIMEOUT_MS || !isRunning(await this.#engine.container(id))) throw failed(name, program);
        await nudge?.();
        nudgeAt *= 2;
      }
      await pause(5 + Math.min(waited / 4, 500));
    }
  }

  async #loads(id: string, program: ProgramName): Promise<number> {
    return (await logOf(this.#engine, id)).filter((line) => line.includes(PROGRAMS[program].loaded)).length;
  }
}

function failed(name: string, program: ProgramName): KnownError {
  return new KnownError({
    reason: 'ProxyFailed',
    message: `${program} did not load its configuration. See why with "docker logs ${name}".`,
  });
}
