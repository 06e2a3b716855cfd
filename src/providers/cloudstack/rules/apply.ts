import type { Notice } from '../../../events/notice.ts';
import { CloudStackError, portRefusalOf } from '../client/errors.ts';
import { isEveryone, sameRanges } from '../client/ranges.ts';
import type { Rule } from '../client/resources.ts';
import { portNotServed } from '../desired/notices.ts';
import { applyFirewall } from '../firewall/apply.ts';
import { balancedPorts, planFirewall, type PublicPort } from '../firewall/plan.ts';
import type { AddressWriter } from '../state/address-writer.ts';
import type { Journal } from '../state/journal.ts';
import type { PlanInput } from '../state/plan-input.ts';
import type { Members } from './members.ts';
import { planRules, rangesNotEnforceable, trafficChange, type RuleStep, type WantedRule } from './plan.ts';
import type { RefusedPorts } from './refused-ports.ts';

/** What one load balancer records about its rules, and keeps from one reconcile to the next. */
export interface RuleRecords {
  journal: Journal;
  members: Members;
  refusedPorts: RefusedPorts;
  /** The Events that are not reported yet. They wait for a reconcile that succeeds, so that a failure does not lose them. */
  events: Notice[];
}

/**
 * Brings the rules and the firewall of one address to the plan. It returns a notice for each port that is not served,
 * and the error of each port whose step failed. A new rule has no members, so it carries no traffic until the caller
 * adds them, and by then every restriction is in place.
 */
export async function ensureRules(
  writer: AddressWriter,
  input: PlanInput,
  records: RuleRecords,
): Promise<{ notices: Notice[]; failures: Map<number, CloudStackError> }> {
  const { obsolete, steps, notices } = planRules(input, writer.state);
  const ensureFirewall = (ports: PublicPort[]): Promise<void> =>
    applyFirewall(writer, records.journal, planFirewall(input, writer.state.firewall, ports));

  // The firewall is changed first, so that a restriction is never taken off a rule before the firewall enforces it.
  await ensureFirewall(steps.flatMap((step) => ('rule' in step ? step.wanted : [])));
  for (const rule of obsolete) await writer.deleteRule(rule);
  // A port that keeps failing must not delay the restrictions of the other ports.
  const failures = new Map<number, CloudStackError>();
  for (const step of steps) {
    await applyStep(writer, input, records, step).catch((error: unknown) => {
      if (!(error instanceof CloudStackError)) throw error;
      failures.set(step.wanted.port, error);
    });
  }
  // Only ports that have our rule are opened, because any other port may lead to someone else's port forward.
  await ensureFirewall(balancedPorts(writer.state));
  const refused = records.refusedPorts.on(writer.state.address.id);
  return { notices: [...notices, ...refused.map(({ notice }) => notice)], failures };
}

async function applyStep(writer: AddressWriter, input: PlanInput, records: RuleRecords, step: RuleStep): Promise<void> {
  const { wanted } = step;
  if (step.action === 'keep') return;
  if (step.action !== 'create') {
    const why = step.action === 'replace' ? step.why : await update(writer, wanted, step.rule);
    if (!why) return;
    await writer.deleteRule(step.rule);
    records.events.push({
      reason: 'RuleReplaced',
      message: `The rule for port ${wanted.port} was replaced on the same address, which interrupted its traffic: ${why}, and this CloudStack cannot apply that in place.`,
    });
  }
  await create(writer, input, records, wanted);
}

/** A server ignores parameters that it does not know. If it did, this returns why the rule must be replaced after all. */
async function update(writer: AddressWriter, wanted: WantedRule, rule: Rule): Promise<string | undefined> {
  const updated = await writer.updateRule(rule, {
    name: wanted.name,
    description: wanted.description,
    algorithm: rule.algorithm === wanted.algorithm ? undefined : wanted.algorithm,
    protocol: rule.protocol === wanted.protocol ? undefined : wanted.protocol,
    // Source ranges are sent even when they are unchanged, so that no server can read their absence as "everyone".
    cidrlist: isEveryone(rule.cidrlist) && isEveryone(wanted.ranges) ? undefined : wanted.ranges,
  });
  return trafficChange(wanted, updated);
}

async function create(
  writer: AddressWriter,
  { network }: PlanInput,
  { refusedPorts, members }: RuleRecords,
  wanted: WantedRule,
): Promise<void> {
  const { id: addressId, ipaddress } = writer.state.address;
  if (refusedPorts.on(addressId).some(({ port }) => port === wanted.port)) return;
  const refuse = (notice: Notice, isTaken = false): void =>
    refusedPorts.add({ addressId, port: wanted.port, isTaken, notice });
  let rule: Rule;
  try {
    rule = await writer.createRule({
      name: wanted.name,
      description: wanted.description,
      algorithm: wanted.algorithm,
      protocol: wanted.protocol,
      publicport: wanted.port,
      privateport: wanted.nodePort,
      networkid: network.id,
      openfirewall: false,
      cidrlist: isEveryone(wanted.ranges) ? undefined : wanted.ranges,
    });
  } catch (error) {
    const refusal = error instanceof CloudStackError && portRefusalOf(error);
    if (!refusal) throw error;
    const why = {
      taken: `it is taken on ${ipaddress}. Free it, or choose another`,
      unsupported: `CloudStack says "${error.text}". Its virtual router takes neither UDP nor its own statistics port`,
      invalid: `CloudStack says "${error.text}"`,
    };
    return refuse(portNotServed(wanted, why[refusal]), refusal === 'taken');
  }
  if (sameRanges(rule.cidrlist, wanted.ranges)) return members.noteCreated(rule);
  await writer.deleteRule(rule);
  refuse(rangesNotEnforceable(wanted, 'CloudStack ignored its sources'));
}
