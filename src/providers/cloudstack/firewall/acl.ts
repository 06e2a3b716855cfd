import type { Notice } from '../../../events/notice.ts';
import type { Api } from '../client/api.ts';
import { isRefusedWith, type CloudStackError } from '../client/errors.ts';
import { sameRanges } from '../client/ranges.ts';
import { ACL_ITEMS, ACL_LISTS, offers, type AclItem } from '../client/resources.ts';
import { transportOf } from '../load-balancers/desired.ts';
import type { Goal } from '../rules/plan.ts';
import type { PublicPort } from './plan.ts';

/**
 * Gives each port an item in the tier's ACL, as the Apache provider does. The virtual router does not apply a tier's ACL
 * to balanced traffic, so nothing rests on these, and a refusal is only reported.
 */
export async function ensureAcl(api: Api, { owner, network, intent }: Goal, ports: PublicPort[]): Promise<Notice[]> {
  if (offers(network, 'Firewall') || !offers(network, 'NetworkACL')) return [];
  const { aclid } = network;
  const fits = (item: AclItem, { protocol, port }: PublicPort): boolean =>
    item.aclid === aclid &&
    item.protocol === transportOf(protocol) &&
    item.startport === port &&
    sameRanges(item.cidrlist, intent.allowed);
  try {
    const kept = await removeAclItems(api, owner.name, (item) => ports.some((port) => fits(item, port)));
    const missing = ports.filter((port) => !kept.some((item) => fits(item, port)));
    // A list of no VPC is one of the two defaults or a global one, and cannot be changed.
    if (missing.length === 0 || !aclid || !(await api.find(ACL_LISTS, aclid))?.vpcid) return [];
    for (const { protocol, port } of missing) {
      await api.run('createNetworkACL', {
        aclid,
        action: 'Allow',
        traffictype: 'Ingress',
        protocol: transportOf(protocol),
        startport: port,
        endport: port,
        cidrlist: intent.allowed,
        reason: `Managed by underkube for ${owner.name}`,
      });
    }
    return [];
  } catch (error) {
    if (isAclRefusal(error)) return [{ reason: 'ACLNotUpdated', message: error.message }];
    throw error;
  }
}

/** Deletes the load balancer's own items, which their reason names, and gives those that it was told to keep. */
export async function removeAclItems(
  api: Api,
  name: string,
  keep: (item: AclItem) => boolean = () => false,
): Promise<AclItem[]> {
  const own = (await api.list(ACL_ITEMS)).filter(
    ({ reason }) => /^Managed by .* for (\w+)$/.exec(reason ?? '')?.[1] === name,
  );
  for (const { id } of own.filter((item) => !keep(item))) await api.run('deleteNetworkACL', { id });
  return own.filter(keep);
}

/** A refusal that will not pass. A command that the role lacks can be a 401 too, with other words than a bad key. */
export function isAclRefusal(error: unknown): error is CloudStackError {
  return isRefusedWith(error, 401, 431, 432, 531) && !error.text.includes('unable to verify');
}
