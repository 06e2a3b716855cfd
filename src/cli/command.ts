import type { FlagTable } from './flags/parser.ts';

/** The arguments, environment and signal that a command runs with. */
export interface Invocation {
  /** The file name that the program was started under. */
  program: string;
  /** The arguments after the command's name. */
  args: string[];
  env: Readonly<Record<string, string | undefined>>;
  /** Aborts on SIGTERM or SIGINT. */
  signal: AbortSignal;
}

export interface Command {
  summary: string;
  examples: string[];
  flags: FlagTable;
  /** Resolves to the exit code. */
  run(invocation: Invocation): Promise<number>;
}
