import type { FirewallRule } from '../client/resources.ts';
import type { AddressWriter } from '../state/address-writer.ts';
import type { Journal } from '../state/journal.ts';
import { journalKey, type FirewallPlan, type NewFirewallRule } from './plan.ts';

/** Firewall rules are journaled, created and tagged in batches of this size, which keeps the annotation small. */
const BATCH_SIZE = 50;

export async function applyFirewall(writer: AddressWriter, journal: Journal, plan: FirewallPlan): Promise<void> {
  await createAll(writer, journal, plan.open);
  for (const rule of plan.close) await writer.deleteFirewallRule(rule);
  await createAll(writer, journal, plan.reopen);
}

async function createAll(writer: AddressWriter, journal: Journal, rules: NewFirewallRule[]): Promise<void> {
  for (let start = 0; start < rules.length; start += BATCH_SIZE) {
    const batch = rules.slice(start, start + BATCH_SIZE);
    await journal.write({ opening: batch.map((rule) => journalKey(writer.state.address.ipaddress, rule)) });
    const created: FirewallRule[] = [];
    for (const { protocol, port, cidr } of batch) {
      created.push(await writer.createFirewallRule({ protocol, startport: port, endport: port, cidrlist: cidr }));
    }
    await writer.tagFirewallRules(created);
  }
}
