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

/** CloudStack refused a command, or the command's job failed. A request that got no reply throws a plain Error instead. */
export class CloudStackError extends KnownError {
  readonly code: number;
  readonly text: string;
  /** True when the command was accepted and its job failed, so that it may have had some effect. */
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

// CloudStack uses one error code for many causes, and only its text tells them apart. The functions below read that text.

/** Whether the server knows no entity with this ID. A wrong project ID gets the same text, so the text must name the ID. */
export function isUnknownId(error: unknown, id: string): boolean {
  return isRefusedWith(error, 431) && error.text.includes('entity does not exist') && error.text.includes(id);
}

/** The largest page size that the server allows, if it refused a listing for asking more. Otherwise 0. */
export function statedPageLimit(error: unknown): number {
  return isRefusedWith(error, 431) ? Number(/max allowed page size value: (\d+)/.exec(error.text)?.[1] ?? 0) : 0;
}

/** Whether an ACL command was refused for good. Error 401 means either bad keys or a command that the role lacks. */
export function isAclRefusal(error: unknown): error is CloudStackError {
  return isRefusedWith(error, 401, 431, 432, 531) && !error.text.includes('unable to verify');
}

/** Why assignToLoadBalancerRule refused a VM. Undefined when the refusal is about something else, such as the rule. */
export function memberRefusalOf({ code, text }: CloudStackError): 'already a member' | 'invalid VM' | undefined {
  if (![431, 531].includes(code) || !/\b(vm|instance|virtual ?machine(ids)?)\b/i.test(text)) return undefined;
  return text.includes('already mapped') ? 'already a member' : 'invalid VM';
}

/** Why createLoadBalancerRule refused a port. Undefined for any other refusal, such as for an address that is not ready. */
export function portRefusalOf({ code, text }: CloudStackError): 'taken' | 'unsupported' | 'invalid' | undefined {
  if (code === 537) return 'taken';
  if (code !== 431) return undefined;
  if (text.includes('cannot support this rule')) return 'unsupported';
  return /\bport\b|cidr/i.test(text) ? 'invalid' : undefined;
}
