import { transportOf } from '../load-balancers/desired.ts';
import { isHeldBy, type Owner } from '../state/ownership.ts';
import type { Ranges } from '../client/ranges.ts';
import { isRevoked, type FirewallRule } from '../client/resources.ts';

export interface PublicPort {
  protocol: string;
  port: number;
}

/** One firewall rule. Each has a single CIDR, so that a change of ranges interrupts nobody who stays allowed. */
export interface Opening extends PublicPort {
  cidr: string;
}

export interface FirewallPlan {
  open: Opening[];
  close: FirewallRule[];
}

/**
 * Opening comes before closing. CloudStack refuses a CIDR that another rule for the port has, so one that is in a rule
 * to be closed is left for the next plan.
 */
export function planFirewall(
  owner: Owner,
  firewall: FirewallRule[],
  ports: PublicPort[],
  allowed: Ranges,
): FirewallPlan {
  const isWanted = (rule: FirewallRule): boolean =>
    !isRevoked(rule) && ports.some((port) => admits(rule, port)) && rule.cidrlist.every((c) => allowed.includes(c));
  const open = ports.flatMap((port) => {
    const present = new Set(firewall.filter((rule) => admits(rule, port)).flatMap((rule) => rule.cidrlist));
    const missing = allowed.filter((cidr) => !present.has(cidr));
    return missing.map((cidr) => ({ protocol: transportOf(port.protocol), port: port.port, cidr }));
  });
  return { open, close: firewall.filter((rule) => isHeldBy(owner, rule) && !isWanted(rule)) };
}

export function admits({ protocol, startport = 0, endport = 65_535 }: FirewallRule, port: PublicPort): boolean {
  return [transportOf(port.protocol), 'all'].includes(protocol) && startport <= port.port && port.port <= endport;
}

/** How the journal names a firewall rule that has no ID yet. */
export function openingKey(ip: string, { protocol, port, cidr }: Opening): string {
  return `${ip}:${port}/${protocol} ${cidr}`;
}

export function keyOfRule(ip: string, { protocol, startport = 0, endport, cidrlist }: FirewallRule): string {
  return openingKey(ip, { protocol, port: startport === endport ? startport : 0, cidr: cidrlist.join() });
}
