import type { Notice } from '../../../events/notice.ts';
import type { Features } from '../client/features.ts';
import { covers, EVERYONE, isEveryone, sameRanges, type Ranges } from '../client/ranges.ts';
import { isRevoked, offers, type Network, type Rule } from '../client/resources.ts';
import { admits } from '../firewall/plan.ts';
import { portNotServed, transportOf, type Intent, type Port } from '../load-balancers/desired.ts';
import { isHeldBy, ruleName, stampOf, type Owner } from '../state/ownership.ts';
import type { Site } from '../state/read-state.ts';

/** All that decides what should stand on an address. */
export interface Goal {
  owner: Owner;
  intent: Intent;
  network: Network;
  features: Features;
}

export interface WantedRule extends Port {
  name: string;
  description: string;
  algorithm: string;
  ranges: Ranges;
}

export type RuleStep =
  | { action: 'keep' | 'update'; wanted: WantedRule; rule: Rule }
  | { action: 'replace'; wanted: WantedRule; rule: Rule; why: string }
  | { action: 'create'; wanted: WantedRule };

export interface RulePlan {
  /** These go first: an address takes one rule for a port, whatever the protocol. */
  obsolete: Rule[];
  steps: RuleStep[];
  notices: Notice[];
}

export function planRules(goal: Goal, site: Omit<Site, 'address'>): RulePlan {
  const { owner, intent, features } = goal;
  const steps: RuleStep[] = [];
  const notices: Notice[] = [];
  for (const port of intent.ports) {
    const rule = site.rules.find(({ publicport }) => publicport === port.port);
    // Of TCP and UDP on one port, the one that already serves stays. Otherwise TCP is the one that a router takes.
    const twins = intent.ports.filter((other) => other.port === port.port);
    const isOver = (transport: string) => (twin: Port) => transportOf(twin.protocol) === transport;
    if (twins.length > 1 && port !== twins.find(isOver(transportOf(rule?.protocol ?? 'tcp')))) {
      notices.push(portNotServed(port, 'CloudStack cannot balance TCP and UDP on one port. Use two Services'));
      continue;
    }
    const gap = firewallGap(goal, site, port);
    if (gap && !features.ruleRanges) {
      notices.push(rangesNotEnforceable(port, gap));
      continue;
    }
    const wanted = {
      ...port,
      name: ruleName(owner.name, port),
      description: stampOf(owner),
      algorithm: intent.algorithm,
      ranges: gap ? intent.allowed : features.ruleRanges ? intent.ruleRanges : EVERYONE,
    };
    steps.push(rule ? stepFor(wanted, rule, features) : { action: 'create', wanted });
  }
  const obsolete = site.rules.filter((rule) => !steps.some((step) => 'rule' in step && step.rule === rule));
  return { obsolete, steps, notices };
}

export function rangesNotEnforceable(port: Port, gap: string): Notice {
  const why = `${gap}, and load balancer rules restrict sources only from CloudStack 4.18. Remove the source ranges, or upgrade`;
  return { reason: 'SourceRangesNotEnforceable', message: portNotServed(port, why).message };
}

/** How a rule differs in the respects that only newer servers change in place. */
export function trafficChange(wanted: WantedRule, rule: Rule): string | undefined {
  if (rule.protocol !== wanted.protocol) return 'its protocol changes';
  return sameRanges(rule.cidrlist, wanted.ranges) ? undefined : 'its source ranges change';
}

function stepFor(wanted: WantedRule, rule: Rule, { ruleUpdates }: Features): RuleStep {
  const replace = (why: string): RuleStep => ({ action: 'replace', wanted, rule, why });
  if (isRevoked(rule)) return replace('it was half deleted');
  if (rule.privateport !== wanted.nodePort) return replace('its node port changes');
  const change = trafficChange(wanted, rule);
  if (change && !(ruleUpdates && transportOf(rule.protocol) === transportOf(wanted.protocol))) return replace(change);
  const same = (['name', 'description', 'algorithm'] as const).every((field) => rule[field] === wanted[field]);
  return { action: same && !change ? 'keep' : 'update', wanted, rule };
}

/** Why the firewall cannot keep others from a port, which leaves that to the rule. A VPC tier's ACL never can. */
function firewallGap(
  { owner, intent, network }: Goal,
  { firewall }: Pick<Site, 'firewall'>,
  port: Port,
): string | undefined {
  if (isEveryone(intent.allowed)) return undefined;
  if (!offers(network, 'Firewall')) return 'the network has no firewall';
  const wider = firewall.find(
    (rule) => !isHeldBy(owner, rule) && admits(rule, port) && !covers(intent.allowed, rule.cidrlist),
  );
  return wider && `the firewall rule ${wider.id}, which is not ours, admits other sources`;
}
