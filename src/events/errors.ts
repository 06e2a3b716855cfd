import { messageOf } from '../lib/errors.ts';
import type { Notice } from './notice.ts';
import type { Reason } from './reasons/catalogue.ts';

// An error is either retried or terminal. Every error is retried with back-off, and counted in the metric that alerts the
// operator, unless it is a TerminalError.

/** A failure whose cause is known. The user sees it under its own reason. */
export class KnownError extends Error implements Notice {
  readonly reason: Reason;

  constructor({ reason, message }: Notice, options?: ErrorOptions) {
    super(message, options);
    this.reason = reason;
  }
}

/**
 * A failure that trying again cannot mend, because the tenant's object asks for something impossible. The object is
 * reconciled again when it changes, when the cloud reports a change, or at the next resync.
 */
export class TerminalError extends KnownError {}

/** What to tell a user about a failure. */
export function noticeOf(error: unknown): Notice {
  if (error instanceof KnownError) return { reason: error.reason, message: error.message };
  return { reason: 'SyncFailed', message: `Failed, and will try again: ${messageOf(error)}.` };
}
