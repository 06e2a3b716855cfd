import { KnownError } from '../../../events/errors.ts';
import { messageOf } from '../../../lib/errors.ts';
import type { Logger } from '../../../telemetry/log.ts';
import { IMAGE_VARIABLES, type ProgramName } from '../config.ts';
import type { Engine, PullStep } from '../engine/engine.ts';

const PROGRESS_MS = 1_000;

/** Pulls the proxies' images in the background, so that a pull delays only the Services that need that image. */
export class ImagePulls {
  readonly #engine: Engine;
  readonly #log: Logger;
  readonly #signal: AbortSignal;
  readonly #settled: () => void;
  readonly #running = new Set<string>();
  readonly #failures = new Map<string, string>();

  /** `settled` is called when a pull succeeds, or fails for the first time. After further failures, the Services retry with back-off. */
  constructor(engine: Engine, log: Logger, settled: () => void, signal: AbortSignal) {
    this.#engine = engine;
    this.#log = log;
    this.#settled = settled;
    this.#signal = signal;
  }

  /** Starts to pull a missing image unless a pull is running, and returns the error to show on the Service that waits for it. */
  request(program: ProgramName, image: string): KnownError {
    if (!this.#running.has(image)) void this.#pull(image);
    const failure = this.#failures.get(image);
    if (failure === undefined) {
      return new KnownError({ reason: 'PullingProxyImage', message: `Pulling ${image}. underkube logs the progress.` });
    }
    return new KnownError({
      reason: 'ProxyImageUnavailable',
      message: `Cannot pull ${image}: ${failure}. Pull or load it yourself, or name another with ${IMAGE_VARIABLES[program]}.`,
    });
  }

  async #pull(image: string): Promise<void> {
    this.#running.add(image);
    this.#log.info({ image }, 'pulling an image');
    const report = this.#reporter(image);
    try {
      for await (const step of this.#engine.pull(image, this.#signal)) report(step);
      this.#failures.delete(image);
      this.#log.info({ image }, 'pulled an image');
    } catch (error) {
      if (this.#signal.aborted) return;
      this.#log.warn({ image, error: messageOf(error) }, 'cannot pull an image');
      if (this.#failures.has(image)) return;
      this.#failures.set(image, messageOf(error));
    } finally {
      this.#running.delete(image);
    }
    this.#settled();
  }

  #reporter(image: string): (step: PullStep) => void {
    const layers = new Map<string, { current: number; total: number }>();
    let reportAt = 0;
    return ({ id = '', status, progressDetail }) => {
      const { current = 0, total } = progressDetail ?? {};
      if (status !== 'Downloading' || !total) return;
      layers.set(id, { current, total });
      if (performance.now() < reportAt) return;
      reportAt = performance.now() + PROGRESS_MS;
      const megabytes = (key: 'current' | 'total'): string =>
        ([...layers.values()].reduce((sum, layer) => sum + layer[key], 0) / 1e6).toFixed(1);
      this.#log.info({ image, progress: `${megabytes('current')} of ${megabytes('total')} MB` }, 'pulling an image');
    };
  }
}
