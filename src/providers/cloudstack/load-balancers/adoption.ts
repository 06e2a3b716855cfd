import type { Service } from '../../../kube/objects.ts';
import type { AddressPool } from '../addresses/pool.ts';
import type { Api } from '../client/api.ts';
import type { Entries } from '../state/journal.ts';
import { isHeldBy, isUnheld, tagsOf, type Owner } from '../state/ownership.ts';
import { answersClaim, awaitsAdoption, inheritedFirewall, whyNotInherited } from '../addresses/plan.ts';
import { keyOfRule } from '../firewall/plan.ts';
import { readNeighbours, readSites, type Site } from '../state/read-state.ts';
import { setTags } from '../client/tags.ts';

/**
 * Reads what stands for a Service, and tags what is its own but not marked so: what was made just before a crash, what
 * a Go provider made, and what bears an earlier name of the cluster. After this, tags alone say what may be deleted.
 */
export async function readAndClaim(
  api: Api,
  pool: AddressPool,
  { owner, entries, service }: { owner: Owner; entries: Entries; service: Service },
): Promise<Site[]> {
  const { acquiring, opening = [], borrowed } = entries;
  const sites = await readSites(api, owner, [acquiring?.ip, borrowed]);
  for (const site of sites) {
    const { address } = site;
    const neighbours = () => readNeighbours(api, owner, address);
    const isOurs =
      isHeldBy(owner, address) ||
      (acquiring?.ip === address.ipaddress && answersClaim(site, acquiring, await neighbours())) ||
      (awaitsAdoption(site) &&
        borrowed !== address.ipaddress &&
        !whyNotInherited(service, address, await neighbours()));
    if (isOurs) await pool.hold(owner, address);

    const begun = site.firewall.filter(
      (rule) => isUnheld(rule) && opening.includes(keyOfRule(address.ipaddress, rule)),
    );
    const held = site.firewall.filter((rule) => isHeldBy(owner, rule));
    await setTags(api, 'FirewallRule', [...new Set([...held, ...begun, ...inheritedFirewall(site)])], tagsOf(owner));
  }
  return sites;
}
