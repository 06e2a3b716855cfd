import type { Notice } from '../../../events/notice.ts';
import type { Api } from '../client/api.ts';
import { CloudStackError, isRefusedWith } from '../client/errors.ts';
import { isEveryone, sameRanges } from '../client/ranges.ts';
import { FIREWALL_RULES, offers, RULES, type Rule } from '../client/resources.ts';
import { closeFirewall, ensureFirewall } from '../firewall/apply.ts';
import type { PublicPort } from '../firewall/plan.ts';
import { portNotServed } from '../load-balancers/desired.ts';
import type { Journal } from '../state/journal.ts';
import { readOn, type Site } from '../state/read-state.ts';
import type { Members } from './members.ts';
import { planRules, rangesNotEnforceable, trafficChange, type Goal, type RuleStep, type WantedRule } from './plan.ts';

/** A rule that the cloud would not make. */
export interface Refused {
  addressId: string;
  port: number;
  /** Something else has the port, and may give it up. */
  conflict: boolean;
  notice: Notice;
}

/** What one pass over a load balancer works with. */
export interface Pass {
  api: Api;
  journal: Journal;
  members: Members;
  /** Rules that are not tried again. The pass adds to these, and to `events`. */
  refused: Refused[];
  events: Notice[];
}

/**
 * Brings an address's rules and firewall to the goal, and gives what is not served. A new rule has no member, so it
 * carries nothing until the caller adds some, by when every restriction is in place.
 */
export async function ensureRules(
  pass: Pass,
  goal: Goal,
  site: Site,
): Promise<{ notices: Notice[]; failures: Map<number, CloudStackError> }> {
  const { api, journal } = pass;
  const { owner, intent, network } = goal;
  const { obsolete, steps, notices } = planRules(goal, site);
  const standing = steps.flatMap((step) => ('rule' in step ? step.wanted : []));
  const guard = async (ports: PublicPort[]): Promise<void> => {
    if (offers(network, 'Firewall')) await ensureFirewall(api, { owner, journal }, site, ports, intent.allowed);
  };

  // The firewall goes first, so that a rule's own restriction is never lifted before the firewall has it.
  await guard(standing);
  for (const rule of obsolete) await deleteRule(api, site, rule);
  // A port that CloudStack keeps refusing must not hold back the restrictions of the others.
  const failures = new Map<number, CloudStackError>();
  for (const step of steps) {
    await apply(pass, goal, site, step).catch((error: unknown) => {
      if (!(error instanceof CloudStackError)) throw error;
      failures.set(step.wanted.port, error);
    });
  }
  // Only ports that have our rule are opened: another's port forward may be behind any other.
  await guard(portsOf(site));
  const refused = pass.refused.filter(({ addressId }) => addressId === site.address.id);
  return { notices: [...notices, ...refused.map(({ notice }) => notice)], failures };
}

async function apply(pass: Pass, goal: Goal, site: Site, step: RuleStep): Promise<void> {
  if (step.action === 'create') await create(pass, goal, site, step.wanted);
  if (step.action === 'replace') await replace(pass, goal, site, step);
  if (step.action === 'update') {
    const why = await update(pass.api, site, step.wanted, step.rule);
    if (why) await replace(pass, goal, site, { ...step, why });
  }
}

export function portsOf({ rules }: Site): PublicPort[] {
  return rules.map(({ protocol, publicport }) => ({ protocol, port: publicport }));
}

/** Firewall rules go first, while the rules that lead us to their address still stand. */
export async function removeRules(api: Api, owner: Goal['owner'], site: Site): Promise<void> {
  await closeFirewall(api, owner, site);
  for (const rule of site.rules) await deleteRule(api, site, rule);
}

async function deleteRule(api: Api, site: Site, { id }: Rule): Promise<void> {
  await api.run('deleteLoadBalancerRule', { id });
  site.rules = site.rules.filter((rule) => rule.id !== id);
  // CloudStack deletes with it the firewall rule that `openfirewall` made, which the swisstxt provider used.
  if (site.firewall.length > 0) site.firewall = await readOn(api, FIREWALL_RULES, site.address);
}

async function replace(
  pass: Pass,
  goal: Goal,
  site: Site,
  { wanted, rule, why }: { wanted: WantedRule; rule: Rule; why: string },
): Promise<void> {
  await deleteRule(pass.api, site, rule);
  pass.events.push({
    reason: 'RuleReplaced',
    message: `The rule for port ${wanted.port} was replaced on the same address, which interrupted its traffic: ${why}, and this CloudStack cannot apply that in place.`,
  });
  await create(pass, goal, site, wanted);
}

/** Gives the change that did not take, if one did not: a server ignores parameters that it does not know. */
async function update(api: Api, site: Site, wanted: WantedRule, rule: Rule): Promise<string | undefined> {
  const updated = await api.write(RULES, 'updateLoadBalancerRule', {
    id: rule.id,
    name: wanted.name,
    description: wanted.description,
    algorithm: rule.algorithm === wanted.algorithm ? undefined : wanted.algorithm,
    protocol: rule.protocol === wanted.protocol ? undefined : wanted.protocol,
    // A restriction is always restated, so that no server can take its absence for everyone.
    cidrlist: isEveryone(rule.cidrlist) && isEveryone(wanted.ranges) ? undefined : wanted.ranges,
  });
  site.rules = site.rules.map((other) => (other === rule ? updated : other));
  return trafficChange(wanted, updated);
}

async function create(
  { api, refused, members }: Pass,
  { network }: Goal,
  site: Site,
  wanted: WantedRule,
): Promise<void> {
  const at = { addressId: site.address.id, port: wanted.port };
  if (refused.some(({ addressId, port }) => addressId === at.addressId && port === at.port)) return;
  let rule: Rule;
  try {
    rule = await api.write(RULES, 'createLoadBalancerRule', {
      name: wanted.name,
      description: wanted.description,
      algorithm: wanted.algorithm,
      protocol: wanted.protocol,
      publicport: wanted.port,
      privateport: wanted.nodePort,
      publicipid: site.address.id,
      networkid: network.id,
      openfirewall: false,
      cidrlist: isEveryone(wanted.ranges) ? undefined : wanted.ranges,
    });
  } catch (error) {
    if (!isRefusedWith(error, 431, 537)) throw error;
    const why = whyRefused(error, site);
    if (!why) throw error;
    refused.push({ ...at, conflict: error.code === 537, notice: portNotServed(wanted, why) });
    return;
  }
  site.rules.push(rule);
  if (sameRanges(rule.cidrlist, wanted.ranges)) return members.created(rule);
  await deleteRule(api, site, rule);
  refused.push({ ...at, conflict: false, notice: rangesNotEnforceable(wanted, 'CloudStack ignored its sources') });
}

/** Undefined unless the refusal is about this port. Any other may pass, as when the address is not ready. */
function whyRefused({ code, text }: CloudStackError, { address }: Site): string | undefined {
  const says = `CloudStack says "${text}"`;
  if (code === 537) return `it is taken on ${address.ipaddress}. Free it, or choose another`;
  if (text.includes('cannot support this rule'))
    return `${says}. Its virtual router takes neither UDP nor its own statistics port`;
  return /\bport\b|cidr/i.test(text) ? says : undefined;
}
