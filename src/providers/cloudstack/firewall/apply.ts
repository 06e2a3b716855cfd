import type { Api } from '../client/api.ts';
import type { Journal } from '../state/journal.ts';
import { tagsOf, type Owner } from '../state/ownership.ts';
import { openingKey, planFirewall, type Opening, type PublicPort } from './plan.ts';
import type { Ranges } from '../client/ranges.ts';
import { FIREWALL_RULES } from '../client/resources.ts';
import type { Site } from '../state/read-state.ts';
import { setTags } from '../client/tags.ts';

/** Keeps the journal, which is an annotation, small. */
const BATCH = 50;

/** Makes the owner's firewall rules on an address admit exactly `allowed`, on exactly these ports. */
export async function ensureFirewall(
  api: Api,
  { owner, journal }: { owner: Owner; journal: Journal },
  site: Site,
  ports: PublicPort[],
  allowed: Ranges,
): Promise<void> {
  const open = async (openings: Opening[]): Promise<void> => {
    for (let start = 0; start < openings.length; start += BATCH) {
      const batch = openings.slice(start, start + BATCH);
      await journal.write({ opening: batch.map((opening) => openingKey(site.address.ipaddress, opening)) });
      for (const { protocol, port, cidr } of batch) {
        const rule = { ipaddressid: site.address.id, protocol, startport: port, endport: port, cidrlist: cidr };
        site.firewall.push(await api.write(FIREWALL_RULES, 'createFirewallRule', rule));
      }
      await setTags(api, 'FirewallRule', site.firewall.slice(-batch.length), tagsOf(owner));
    }
  };
  await open(planFirewall(owner, site.firewall, ports, allowed).open);
  await closeFirewall(api, owner, site, ports, allowed);
  await open(planFirewall(owner, site.firewall, ports, allowed).open);
}

/** Deletes the owner's firewall rules that admit more than this. By default that is all of them. */
export async function closeFirewall(
  api: Api,
  owner: Owner,
  site: Pick<Site, 'firewall'>,
  ports: PublicPort[] = [],
  allowed: Ranges = [],
): Promise<void> {
  for (const rule of planFirewall(owner, site.firewall, ports, allowed).close) {
    await api.run('deleteFirewallRule', { id: rule.id });
    site.firewall = site.firewall.filter((other) => other !== rule);
  }
}
