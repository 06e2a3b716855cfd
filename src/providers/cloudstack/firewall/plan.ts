import { isRevoked, offers, transportOf, type FirewallRule } from '../client/resources.ts';
import type { AddressState } from '../state/address-state.ts';
import { isOwnedBy } from '../state/ownership.ts';
import type { PlanInput } from '../state/plan-input.ts';

export interface PublicPort {
  protocol: string;
  port: number;
}

/** Each firewall rule that we create has one CIDR, so that a change of ranges interrupts no client that stays allowed. */
export interface NewFirewallRule extends PublicPort {
  cidr: string;
}

/** The three lists are applied in this order. */
export interface FirewallPlan {
  open: NewFirewallRule[];
  close: FirewallRule[];
  /** CloudStack refuses a CIDR that another rule for the port has, so these must wait until that rule is deleted. */
  reopen: NewFirewallRule[];
}

/** Plans the load balancer's firewall rules so that they admit exactly the allowed clients, on exactly these ports. */
export function planFirewall(
  { owner, desired: { allowed }, network }: PlanInput,
  firewall: readonly FirewallRule[],
  ports: readonly PublicPort[],
): FirewallPlan {
  if (!offers(network, 'Firewall')) return { open: [], close: [], reopen: [] };
  const isWanted = (rule: FirewallRule): boolean =>
    !isRevoked(rule) && ports.some((port) => admits(rule, port)) && rule.cidrlist.every((c) => allowed.includes(c));
  const plan: FirewallPlan = {
    open: [],
    close: firewall.filter((rule) => isOwnedBy(owner, rule) && !isWanted(rule)),
    reopen: [],
  };
  for (const port of ports) {
    const onPort = firewall.filter((rule) => admits(rule, port));
    const present = new Set(onPort.flatMap(({ cidrlist }) => cidrlist));
    const kept = new Set(onPort.filter((rule) => !plan.close.includes(rule)).flatMap(({ cidrlist }) => cidrlist));
    for (const cidr of allowed.filter((one) => !kept.has(one))) {
      plan[present.has(cidr) ? 'reopen' : 'open'].push({ protocol: transportOf(port.protocol), port: port.port, cidr });
    }
  }
  return plan;
}

/** The ports on which the load balancer has a rule. */
export function balancedPorts({ rules }: AddressState): PublicPort[] {
  return rules.map(({ protocol, publicport }) => ({ protocol, port: publicport }));
}

export function admits({ protocol, startport = 0, endport = 65_535 }: FirewallRule, port: PublicPort): boolean {
  return [transportOf(port.protocol), 'all'].includes(protocol) && startport <= port.port && port.port <= endport;
}

/** Names a firewall rule in the journal, before the rule has an ID. */
export function journalKey(ip: string, { protocol, port, cidr }: NewFirewallRule): string {
  return `${ip}:${port}/${protocol} ${cidr}`;
}

/** The key that an existing firewall rule had in the journal, if we created it. */
export function journalKeyOfRule(ip: string, { protocol, startport = 0, endport, cidrlist }: FirewallRule): string {
  return journalKey(ip, { protocol, port: startport === endport ? startport : 0, cidr: cidrlist.join() });
}
