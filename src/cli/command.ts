import type { FlagTable } from './flags/parser.ts';

/** All that the process was given. */
export interface Invocation {
  /** The file name that it was run by. */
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
