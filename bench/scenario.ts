import { readFileSync } from 'node:fs';
import { within } from '../src/lib/time.ts';

/** One thing to measure. A cloud's file exports a list of these, and main.ts names that list. */
export interface Scenario {
  /** `npm run bench -- NAME` runs those whose name starts so. */
  name: string;
  /** Left out unless it is named, as when it needs root. */
  onlyByName?: boolean;
  /** Starts what it needs, records its samples, and stops what it started. It throws if the work was not really done. */
  run(bench: Bench): Promise<void>;
}

/** A row of the table. Samples under the same title share a row. */
export interface Metric {
  title: string;
  unit: 'ms' | 'MiB' | 'count';
  /** The most that the product's median may be: a multiple of the floor's, or a value in `unit`. */
  target?: { ratio: number } | { max: number };
}

export interface Row extends Metric {
  /** By contender, which is a column of the table. Infinity is a wait that was given up. */
  samples: Map<string, number[]>;
}

/** The columns that ratios and targets are about. */
export const FLOOR = 'floor';
export const PRODUCT = 'underkube';

export interface Settings {
  /** Runs the product: pass it to the lab as `command`. */
  command: string[];
  /** Paths of Go providers. */
  peers: string[];
  scale: number;
  rounds: number | undefined;
  /** When given, only these contenders run. */
  only: string[] | undefined;
  patienceMs: number;
}

/** Ends one contender's trial, and not the scenario. */
class GaveUp extends Error {}

/** What a scenario is given. */
export class Bench {
  readonly settings: Settings;
  readonly rows: Row[] = [];

  constructor(settings: Settings) {
    this.settings = settings;
  }

  /** A number of objects, under `--scale`. */
  size(usual: number): number {
    return Math.max(1, Math.round(usual * this.settings.scale));
  }

  record(metric: Metric, contender: string, value: number): void {
    let row = this.rows.find(({ title }) => title === metric.title);
    if (!row) this.rows.push((row = { ...metric, samples: new Map() }));
    row.samples.set(contender, [...(row.samples.get(contender) ?? []), value]);
  }

  /** Records how long `work` takes. */
  async time(metric: Metric, contender: string, work: () => Promise<unknown>): Promise<void> {
    const started = performance.now();
    try {
      await this.patiently(metric.title, work());
      this.record(metric, contender, performance.now() - started);
    } catch (error) {
      if (error instanceof GaveUp) this.record(metric, contender, Infinity);
      throw error;
    }
  }

  /** Waits for `work`, and after `--patience` gives up the contender's trial. */
  async patiently<T>(what: string, work: Promise<T>): Promise<T> {
    const settled = Promise.allSettled([work]);
    await within(this.settings.patienceMs, what, settled).catch((error: Error) => {
      throw new GaveUp(error.message);
    });
    return work;
  }

  /** Records the most memory that a running process has held. Only Linux tells. */
  recordPeakMemory(metric: Metric, contender: string, pid: number | undefined): void {
    if (process.platform !== 'linux' || pid === undefined) return;
    const kibibytes = /^VmHWM:\s*(\d+) kB$/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1];
    this.record(metric, contender, Number(kibibytes) / 1024);
  }

  /**
   * Gives each contender one trial a round, and starts each round with the next of them, so that drift in the machine
   * falls on all alike. List the product first: the first trial finds the servers cold. One marked `once` runs last.
   */
  async interleave<C extends { name: string; once?: boolean }>(
    usualRounds: number,
    contenders: C[],
    trial: (contender: C) => Promise<void>,
  ): Promise<void> {
    const { rounds = usualRounds, only } = this.settings;
    const chosen = contenders.filter(({ name }) => !only || only.includes(name));
    const regular = chosen.filter(({ once }) => !once);
    const rotated = (by: number) => [...regular.slice(by), ...regular.slice(0, by)];
    const order = Array.from({ length: rounds }, (_, round) => rotated(round % regular.length)).flat();
    for (const contender of [...order, ...chosen.filter(({ once }) => once)]) {
      try {
        await trial(contender);
      } catch (error) {
        if (!(error instanceof GaveUp) || [FLOOR, PRODUCT].includes(contender.name)) throw error;
        console.error(`  ${contender.name}: ${error.message}`);
      }
    }
  }
}
