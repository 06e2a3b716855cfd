import type { Logger } from '../../../telemetry/log.ts';
import { isAclRefusal, removeAclItems } from '../firewall/acl.ts';
import type { AddressPool } from '../addresses/pool.ts';
import type { Api } from '../client/api.ts';
import { closeFirewall } from '../firewall/apply.ts';
import { isHeldBy, type Owner } from '../state/ownership.ts';
import { FIREWALL_RULES } from '../client/resources.ts';
import { removeRules } from '../rules/apply.ts';
import { heldBy, readSites, type Site } from '../state/read-state.ts';

export interface Remover {
  api: Api;
  pool: AddressPool;
  log: Logger;
}

/** Takes the load balancer off one address, and releases that if it is ours and nobody else needs it. */
export async function leaveSite({ api, pool, log }: Remover, owner: Owner, site: Site): Promise<void> {
  await removeRules(api, owner, site);
  const { ipaddress } = site.address;
  const parting = await pool.part(owner, ipaddress);
  if (parting?.action === 'leave') {
    log.warn({ service: owner.service, address: ipaddress, why: parting.why }, 'address left with the account');
  }
}

/** True once a live read shows nothing left. */
export async function removeLoadBalancer(remover: Remover, owner: Owner, sites: Site[]): Promise<boolean> {
  const { api } = remover;
  if (sites.some(({ address }) => address.vpcid)) {
    // ACL items are optional, so a role may lack their commands.
    await removeAclItems(api, owner.name).catch((error: unknown) => {
      if (!isAclRefusal(error)) throw error;
      remover.log.warn({ service: owner.service, error: error.message }, 'ACL items may be left');
    });
  }
  for (const site of sites) await leaveSite(remover, owner, site);
  // On an address that is not ours, these remain when someone has deleted the rules that led to it.
  if (!sites.some(({ address }) => isHeldBy(owner, address))) {
    await closeFirewall(api, owner, { firewall: await api.list(FIREWALL_RULES, heldBy(owner)) });
  }
  return sites.length === 0 || (await readSites(api, owner)).length === 0;
}
