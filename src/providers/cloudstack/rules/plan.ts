import type { Notice } from '../../../events/notice.ts';
import type { Capabilities } from '../client/capabilities.ts';
import { covers, EVERYONE, isEveryone, sameRanges, type Ranges } from '../client/ranges.ts';
import { isRevoked, offers, transportOf, type Rule } from '../client/resources.ts';
import type { DesiredPort } from '../desired/desired.ts';
import { portNotServed } from '../desired/notices.ts';
import { admits } from '../firewall/plan.ts';
import type { AddressState } from '../state/address-state.ts';
import { isOwnedBy, ruleDescription, ruleName } from '../state/ownership.ts';
import type { PlanInput } from '../state/plan-input.ts';

export interface WantedRule extends DesiredPort {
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
  /** These rules are deleted before the steps run, because an address takes one rule for a port, whatever its protocol. */
  obsolete: Rule[];
  steps: RuleStep[];
  notices: Notice[];
}

/** Plans the load balancer's rules on one address. A port whose source ranges cannot be enforced gets no rule. */
export function planRules(input: PlanInput, state: Omit<AddressState, 'address'>): RulePlan {
  const { owner, desired, capabilities } = input;
  const steps: RuleStep[] = [];
  const notices: Notice[] = [];
  for (const port of desired.ports) {
    const rule = state.rules.find(({ publicport }) => publicport === port.port);
    // If a Service has TCP and UDP on one port, the protocol that already has a rule keeps it. Otherwise TCP gets it,
    // because the virtual router refuses UDP.
    const samePort = desired.ports.filter((other) => other.port === port.port);
    const isOver = (transport: string) => (other: DesiredPort) => transportOf(other.protocol) === transport;
    if (samePort.length > 1 && port !== samePort.find(isOver(transportOf(rule?.protocol ?? 'tcp')))) {
      notices.push(portNotServed(port, 'CloudStack cannot balance TCP and UDP on one port. Use two Services'));
      continue;
    }
    const gap = firewallGap(input, state, port);
    if (gap && !capabilities.ruleRanges) {
      notices.push(rangesNotEnforceable(port, gap));
      continue;
    }
    const wanted = {
      ...port,
      name: ruleName(owner.name, port),
      description: ruleDescription(owner),
      algorithm: desired.algorithm,
      ranges: gap ? desired.allowed : capabilities.ruleRanges ? desired.ruleRanges : EVERYONE,
    };
    steps.push(rule ? stepFor(wanted, rule, capabilities) : { action: 'create', wanted });
  }
  const obsolete = state.rules.filter((rule) => !steps.some((step) => 'rule' in step && step.rule === rule));
  return { obsolete, steps, notices };
}

/** Says why no port of the Service could have a rule on a new address. It returns undefined if some port could. */
export function whyNoRules(input: PlanInput): Notice[] | undefined {
  const { steps, notices } = planRules(input, { rules: [], firewall: [] });
  return steps.length === 0 ? notices : undefined;
}

export function rangesNotEnforceable(port: DesiredPort, gap: string): Notice {
  const why = `${gap}, and load balancer rules restrict sources only from CloudStack 4.18. Remove the source ranges, or upgrade`;
  return { reason: 'SourceRangesNotEnforceable', message: portNotServed(port, why).message };
}

/** Says whether a rule's protocol or source ranges must change. Servers before 4.22 cannot change those in place. */
export function trafficChange(wanted: WantedRule, rule: Rule): string | undefined {
  if (rule.protocol !== wanted.protocol) return 'its protocol changes';
  return sameRanges(rule.cidrlist, wanted.ranges) ? undefined : 'its source ranges change';
}

function stepFor(wanted: WantedRule, rule: Rule, { ruleUpdates }: Capabilities): RuleStep {
  const replace = (why: string): RuleStep => ({ action: 'replace', wanted, rule, why });
  if (isRevoked(rule)) return replace('it was half deleted');
  if (rule.privateport !== wanted.nodePort) return replace('its node port changes');
  const change = trafficChange(wanted, rule);
  if (change && !(ruleUpdates && transportOf(rule.protocol) === transportOf(wanted.protocol))) return replace(change);
  const same = (['name', 'description', 'algorithm'] as const).every((field) => rule[field] === wanted[field]);
  return { action: same && !change ? 'keep' : 'update', wanted, rule };
}

/** Says why the firewall cannot enforce the source ranges on a port, in which case the load balancer rule must do so. */
function firewallGap(
  { owner, desired, network }: PlanInput,
  { firewall }: Pick<AddressState, 'firewall'>,
  port: DesiredPort,
): string | undefined {
  if (isEveryone(desired.allowed)) return undefined;
  if (!offers(network, 'Firewall')) return 'the network has no firewall';
  const wider = firewall.find(
    (rule) => !isOwnedBy(owner, rule) && admits(rule, port) && !covers(desired.allowed, rule.cidrlist),
  );
  return wider && `the firewall rule ${wider.id}, which is not ours, admits other sources`;
}
