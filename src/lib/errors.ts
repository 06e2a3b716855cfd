/** Flags or config that cannot be used. The process lists the problems and exits 2. */
export class UsageError extends Error {
  /** Each problem starts with the flag or key at fault, as in `loadBalancer.enabled: expected true or false`. */
  readonly problems: string[];

  constructor(problems: string[], options?: ErrorOptions) {
    super(problems.join('\n'), options);
    this.problems = problems;
  }
}

/** Runs `read`, and turns whatever it throws into a UsageError that names the flag or config key at fault. */
export function readSetting<T>(setting: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new UsageError([`${setting}: ${messageOf(error)}`], { cause: error });
  }
}

/** The text to show for something thrown. Errors are never logged whole, because their fields can hold credentials. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join('; ');
  return error instanceof Error ? error.message : String(error);
}
