import { KnownError } from '../../../events/errors.ts';
import type { Reason } from '../../../events/reasons/catalogue.ts';

interface Advice {
  reason: Reason;
  fix: string;
}

const QUOTA: Advice = { reason: 'QuotaExceeded', fix: "Free some resources, or have the account's limit raised." };
const FORBIDDEN: Advice = {
  reason: 'CloudStackForbidden',
  fix: "Allow it in the account's role, and check project-id.",
};

const ADVICE: Record<number, Advice> = {
  401: {
    reason: 'CloudStackUnauthorized',
    fix: "Check api-key, secret-key, this machine's clock, and that the account's role allows the command.",
  },
  429: { reason: 'CloudStackRateLimited', fix: "Give this cluster its own account, or raise the account's API limit." },
  432: FORBIDDEN,
  531: FORBIDDEN,
  532: QUOTA,
  535: QUOTA,
};

/** CloudStack's own refusal of a command, or the failure of its job. A reply that never came is not one. */
export class CloudStackError extends KnownError {
  readonly code: number;
  readonly text: string;
  /** The command was accepted, so it may have had some effect. */
  readonly inJob: boolean;

  constructor(command: string, code: number, text: string, { inJob = false } = {}) {
    const { reason = 'CloudStackRefused', fix = '' } = ADVICE[code] ?? {};
    const said = text.replace(/[\s.]+$/, '').slice(0, 500);
    super({ reason, message: `CloudStack refused ${command} with error ${code}: ${said}. ${fix}`.trim() });
    this.code = code;
    this.text = said;
    this.inJob = inJob;
  }
}

export function isRefusedWith(error: unknown, ...codes: number[]): error is CloudStackError {
  return error instanceof CloudStackError && codes.includes(error.code);
}

/** Whether the server knows no entity of this ID. A wrong project ID gets the same words, so the ID must be in them. */
export function isUnknownId(error: unknown, id: string): boolean {
  return isRefusedWith(error, 431) && error.text.includes('entity does not exist') && error.text.includes(id);
}
