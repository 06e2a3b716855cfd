import { messageOf } from '../telemetry/log.ts';

/** Something that a user must be told. It becomes a Warning Event and, on a Service, part of its condition. */
export interface Notice {
  /** UpperCamelCase, and listed in docs/troubleshooting.md. */
  reason: string;
  /** Names the cause and the fix. It holds no credential, and nothing that changes from one attempt to the next. */
  message: string;
}

/** A failure whose cause is known. It is shown to the user under its own reason, and retried with back-off. */
export class Refusal extends Error implements Notice {
  readonly reason: string;

  constructor({ reason, message }: Notice, options?: ErrorOptions) {
    super(message, options);
    this.reason = reason;
  }
}

/** Flags or config that cannot be used. The process lists the problems and exits 2. */
export class UsageError extends Error {
  /** Each starts with the flag or key at fault, as in `loadBalancer.enabled: expected true or false`. */
  readonly problems: string[];

  constructor(problems: string[], options?: ErrorOptions) {
    super(problems.join('\n'), options);
    this.problems = problems;
  }
}

/** What to tell a user about a failure. */
export function noticeOf(error: unknown): Notice {
  if (error instanceof Refusal) return { reason: error.reason, message: error.message };
  return { reason: 'SyncFailed', message: `Failed, and will try again: ${messageOf(error)}.` };
}
