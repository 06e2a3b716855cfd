import type { Notice } from '../../../events/notice.ts';
import type { Api } from '../client/api.ts';
import { isRefusedWith } from '../client/errors.ts';
import { MEMBERS, type Rule } from '../client/resources.ts';
import type { Targets } from './backends.ts';

/** Any other refusal of an assignment is about the rule, which may be gone. */
const ABOUT_A_VM = /\b(vm|instance|virtual ?machine(ids)?)\b/i;

interface Applied {
  /** Absent while the rule has been given nothing. */
  targets?: Targets;
  ids: readonly string[];
  notices: Notice[];
}

/** The members of one load balancer's rules. CloudStack lists them only rule by rule, so they are remembered. */
export class Members {
  readonly #api: Api;
  readonly #applied = new Map<string, Applied>();

  constructor(api: Api) {
    this.#api = api;
  }

  /** The rules whose members are known. */
  ruleIds(): string[] {
    return [...this.#applied.keys()];
  }

  hasAny(ruleId: string): boolean {
    return !!this.#applied.get(ruleId)?.ids.length;
  }

  created(rule: Rule): void {
    this.#applied.set(rule.id, { ids: [], notices: [] });
  }

  forget(ruleId: string): void {
    this.#applied.delete(ruleId);
  }

  /** Whether a live read agrees with memory. */
  async audit(ruleId: string): Promise<boolean> {
    const applied = this.#applied.get(ruleId);
    const ids = await readMembers(this.#api, ruleId);
    if (!applied || applied !== this.#applied.get(ruleId)) return true;
    return ids.length === applied.ids.length && without(ids, applied.ids).length === 0;
  }

  async ensure({ id }: Rule, targets: Targets): Promise<Notice[]> {
    const known = this.#applied.get(id);
    if (known?.targets === targets) return known.notices;
    this.#applied.delete(id);
    // A member that must go may have been expunged, and its ID would then fail the whole call.
    const trusted = known && without(known.ids, targets.ids).length === 0;
    const members = trusted ? known.ids : await readMembers(this.#api, id);
    const refused = await this.#assign(id, without(targets.ids, members));
    const others = without(members, targets.ids);
    const surplus = without(others, targets.undecided);
    if (surplus.length > 0) await this.#api.run('removeFromLoadBalancerRule', { id, virtualmachineids: surplus });
    const notices = [...refused].slice(0, 1).map(([vm, why]): Notice => ({
      reason: 'NodeNotBalanced',
      message: `CloudStack sends no traffic to the VM ${vm}: ${why}.`,
    }));
    const kept = without(others, surplus);
    const ids = refused.size + kept.length > 0 ? [...without(targets.ids, [...refused.keys()]), ...kept] : targets.ids;
    this.#applied.set(id, { targets, ids, notices });
    return notices;
  }

  /** One VM that is refused fails the whole call, so the list is halved until it is found. Gives those, with why. */
  async #assign(id: string, vms: string[]): Promise<Map<string, string>> {
    const [first] = vms;
    try {
      if (first) await this.#api.run('assignToLoadBalancerRule', { id, virtualmachineids: vms });
      return new Map();
    } catch (error) {
      if (!first || !isRefusedWith(error, 431, 531) || !ABOUT_A_VM.test(error.text)) throw error;
      // A member whose state is unknown is left out of listings.
      if (vms.length === 1) return new Map(error.text.includes('already mapped') ? [] : [[first, error.text]]);
      const half = vms.length >> 1;
      return new Map([...(await this.#assign(id, vms.slice(0, half))), ...(await this.#assign(id, vms.slice(half)))]);
    }
  }
}

export async function readMembers(api: Api, ruleId: string): Promise<string[]> {
  return (await api.list(MEMBERS, { id: ruleId })).map(({ id }) => id);
}

export function without(ids: readonly string[], others: readonly string[]): string[] {
  const excluded = new Set(others);
  return ids.filter((id) => !excluded.has(id));
}
