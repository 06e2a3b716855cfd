import type { Notice } from '../../../events/notice.ts';
import type { CloudStackApi } from '../client/api.ts';
import { isAclRefusal } from '../client/errors.ts';
import { sameRanges } from '../client/ranges.ts';
import { ACL_ITEMS, ACL_LISTS, offers, transportOf, type AclItem } from '../client/resources.ts';
import type { PlanInput } from '../state/plan-input.ts';
import type { PublicPort } from './plan.ts';

/**
 * Gives each port an item in the tier's ACL, as the Apache provider does. The virtual router does not apply a tier's ACL
 * to balanced traffic, so no restriction depends on these items, and a refusal is only reported.
 */
export async function ensureAcl(
  api: CloudStackApi,
  { owner, network, desired }: PlanInput,
  ports: PublicPort[],
): Promise<Notice[]> {
  if (offers(network, 'Firewall') || !offers(network, 'NetworkACL')) return [];
  const { aclid } = network;
  const fits = (item: AclItem, { protocol, port }: PublicPort): boolean =>
    item.aclid === aclid &&
    item.protocol === transportOf(protocol) &&
    item.startport === port &&
    sameRanges(item.cidrlist, desired.allowed);
  try {
    const kept = await removeAclItems(api, owner.name, (item) => ports.some((port) => fits(item, port)));
    const missing = ports.filter((port) => !kept.some((item) => fits(item, port)));
    // An ACL that belongs to no VPC is one of the two default lists or a global list, and we cannot change it.
    if (missing.length === 0 || !aclid || !(await api.find(ACL_LISTS, aclid))?.vpcid) return [];
    for (const { protocol, port } of missing) {
      await api.run('createNetworkACL', {
        aclid,
        action: 'Allow',
        traffictype: 'Ingress',
        protocol: transportOf(protocol),
        startport: port,
        endport: port,
        cidrlist: desired.allowed,
        reason: `Managed by underkube for ${owner.name}`,
      });
    }
    return [];
  } catch (error) {
    if (isAclRefusal(error)) return [{ reason: 'ACLNotUpdated', message: error.message }];
    throw error;
  }
}

/** Deletes the ACL items whose `reason` field names this load balancer, and returns those that `keep` spares. */
export async function removeAclItems(
  api: CloudStackApi,
  name: string,
  keep: (item: AclItem) => boolean = () => false,
): Promise<AclItem[]> {
  const own = (await api.list(ACL_ITEMS)).filter(
    ({ reason }) => /^Managed by .* for (\w+)$/.exec(reason ?? '')?.[1] === name,
  );
  for (const { id } of own.filter((item) => !keep(item))) await api.run('deleteNetworkACL', { id });
  return own.filter(keep);
}
