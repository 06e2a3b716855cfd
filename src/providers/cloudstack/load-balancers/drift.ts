import type { TenantAccess } from '../../../cloud/load-balancers.ts';
import { messageOf } from '../../../lib/errors.ts';
import { pause } from '../../../lib/time.ts';
import { AccountListing } from '../state/listing.ts';
import type { Balancer } from './balancer.ts';
import type { CloudStackContext } from './context.ts';

/** The balancers by load balancer name. */
type Balancers = ReadonlyMap<string, Balancer>;

/**
 * CloudStack has no watch, so this lists the account once a period and queues each Service that needs a reconcile.
 * However many Services there are, a period costs one listing of each kind, and one of a single rule's members.
 */
export async function pollForDrift(
  context: CloudStackContext,
  tenant: TenantAccess,
  balancers: Balancers,
  signal: AbortSignal,
): Promise<void> {
  for (let turn = 0; ;) {
    await pause(context.connection.config.refreshMs, signal);
    if (signal.aborted) return;
    if (balancers.size === 0) continue;
    try {
      await checkAccount(context, tenant, balancers);
      await checkOneRule(tenant, balancers, turn++);
    } catch (error) {
      if (!signal.aborted) context.log.warn({ error: messageOf(error) }, 'cannot list CloudStack load balancers');
    }
  }
}

async function checkAccount(
  { api, cluster }: CloudStackContext,
  tenant: TenantAccess,
  balancers: Balancers,
): Promise<void> {
  const listedAt = performance.now();
  const withForwards = [...balancers.values()].some((balancer) => balancer.waitsForPort);
  const listing = await AccountListing.read(api, { withForwards });
  for (const [name, balancer] of balancers) {
    if (!tenant.services.has(name) || balancer.checkListing(listing, listedAt)) tenant.changed(name);
  }
  // For a load balancer that has no Service, `changed` starts a search for orphans.
  for (const owner of listing.owners()) {
    const isOurs = owner.cluster === cluster && owner.tenant === tenant.identity();
    if (isOurs && !tenant.services.has(owner.name)) tenant.changed(owner.name);
  }
}

/** CloudStack lists members only one rule at a time, so the rules take turns. */
async function checkOneRule(tenant: TenantAccess, balancers: Balancers, turn: number): Promise<void> {
  const rules = [...balancers].flatMap(([name, balancer]) => balancer.ruleIds().map((id) => ({ name, balancer, id })));
  const rule = rules[turn % rules.length];
  if (rule && (await rule.balancer.checkMembers(rule.id))) tenant.changed(rule.name);
}
