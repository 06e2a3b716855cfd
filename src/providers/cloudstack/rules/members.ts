import type { Notice } from '../../../events/notice.ts';
import type { CloudStackApi } from '../client/api.ts';
import { CloudStackError, memberRefusalOf } from '../client/errors.ts';
import { MEMBERS, type Rule } from '../client/resources.ts';
import type { MemberTargets } from '../machines/backends.ts';

/** The IDs of the VMs to add to a rule and to remove from it. */
export interface MembersPlan {
  add: string[];
  remove: string[];
}

export function planMembers(
  members: readonly string[],
  { ids, undecided }: Pick<MemberTargets, 'ids' | 'undecided'>,
): MembersPlan {
  return { add: without(ids, members), remove: without(members, [...ids, ...undecided]) };
}

export async function readMembers(api: CloudStackApi, ruleId: string): Promise<string[]> {
  return (await api.list(MEMBERS, { id: ruleId })).map(({ id }) => id);
}

interface KnownMembers {
  /** The targets that were last applied to the rule. A rule that was just created has none. */
  targets?: MemberTargets;
  ids: readonly string[];
  notices: Notice[];
}

/** The member VMs of one load balancer's rules. CloudStack lists members only one rule at a time, so we remember them. */
export class Members {
  readonly #api: CloudStackApi;
  readonly #byRule = new Map<string, KnownMembers>();

  constructor(api: CloudStackApi) {
    this.#api = api;
  }

  /** The rules whose members are known. */
  ruleIds(): string[] {
    return [...this.#byRule.keys()];
  }

  hasAny(ruleId: string): boolean {
    return !!this.#byRule.get(ruleId)?.ids.length;
  }

  noteCreated(rule: Rule): void {
    this.#byRule.set(rule.id, { ids: [], notices: [] });
  }

  forget(ruleId: string): void {
    this.#byRule.delete(ruleId);
  }

  /** Reads a rule's members from CloudStack, and says whether they differ from those that we remember. */
  async hasDrifted(ruleId: string): Promise<boolean> {
    const known = this.#byRule.get(ruleId);
    const ids = await readMembers(this.#api, ruleId);
    if (!known || known !== this.#byRule.get(ruleId)) return false;
    return ids.length !== known.ids.length || without(ids, known.ids).length > 0;
  }

  async ensure({ id }: Rule, targets: MemberTargets): Promise<Notice[]> {
    const known = this.#byRule.get(id);
    if (known?.targets === targets) return known.notices;
    this.#byRule.delete(id);
    // Members are read again before any is removed, because the ID of a VM that was expunged would fail the whole call.
    const onlyAdds = known && without(known.ids, targets.ids).length === 0;
    const members = onlyAdds ? known.ids : await readMembers(this.#api, id);
    const { add, remove } = planMembers(members, targets);
    const refused = await this.#assign(id, add);
    if (remove.length > 0) await this.#api.run('removeFromLoadBalancerRule', { id, virtualmachineids: remove });
    const notices = [...refused].slice(0, 1).map(([vm, why]): Notice => ({
      reason: 'NodeNotBalanced',
      message: `CloudStack sends no traffic to the VM ${vm}: ${why}.`,
    }));
    const ids = without([...members, ...add], [...remove, ...refused.keys()]);
    // Nearly every rule has exactly the targets as members, and then shares their array to save memory.
    const isExact = refused.size === 0 && ids.length === targets.ids.length;
    this.#byRule.set(id, { targets, ids: isExact ? targets.ids : ids, notices });
    return notices;
  }

  /**
   * Adds VMs to a rule, and returns CloudStack's text for each VM that it refuses. One such VM fails the whole call, so
   * the list is halved until the VM is found.
   */
  async #assign(id: string, vms: string[]): Promise<Map<string, string>> {
    const [first] = vms;
    if (!first) return new Map();
    try {
      await this.#api.run('assignToLoadBalancerRule', { id, virtualmachineids: vms });
      return new Map();
    } catch (error) {
      const refusal = error instanceof CloudStackError && memberRefusalOf(error);
      if (!refusal) throw error;
      // CloudStack does not list a member whose state is Unknown, so we can try to add a VM that the rule already has.
      if (vms.length === 1) return new Map(refusal === 'already a member' ? [] : [[first, error.text]]);
      const half = vms.length >> 1;
      return new Map([...(await this.#assign(id, vms.slice(0, half))), ...(await this.#assign(id, vms.slice(half)))]);
    }
  }
}

function without(ids: readonly string[], others: readonly string[]): string[] {
  const excluded = new Set(others);
  return ids.filter((id) => !excluded.has(id));
}
