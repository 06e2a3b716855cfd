import { randomInt } from 'node:crypto';
import { KnownError } from '../../../events/errors.ts';
import type { Api } from '../client/api.ts';
import { CloudStackError, isRefusedWith } from '../client/errors.ts';
import { addressUnavailable } from '../load-balancers/desired.ts';
import type { Journal } from '../state/journal.ts';
import { Locks } from '../../../lib/locks.ts';
import { CLUSTER_TAG, holderTag, isHeldBy, tagsOf, TENANT_TAG, type Owner } from '../state/ownership.ts';
import { CLAIM_WINDOW_MS, isSiblings, planParting, type Parting } from './plan.ts';
import { ADDRESSES, ALLOCATED_TAG, type Address, type Network } from '../client/resources.ts';
import { readAddress, readNeighbours, readSite, type Site } from '../state/read-state.ts';
import { setTags } from '../client/tags.ts';

export interface Applicant {
  owner: Owner;
  journal: Journal;
  network: Network;
}

/**
 * Gets and releases public addresses. associateIpAddress cannot be repeated safely and takes no tag, so we choose the
 * address ourselves and write it in the journal first. Whatever happens next, the journal or the tag names it.
 */
export class AddressPool {
  readonly #api: Api;
  readonly #locks = new Locks();

  constructor(api: Api) {
    this.#api = api;
  }

  /** A new address, tagged as the applicant's. `former` is one that it had, and gets back if that is free. */
  async acquire(applicant: Applicant, former: string | undefined): Promise<Site> {
    // An earlier request may still be on its way. Asking for the same address again cannot get us two.
    const claimed = applicant.journal.entries.acquiring?.ip;
    const ip = claimed ?? former;
    const again = ip ? await readAddress(this.#api, ip, { orUnused: true }) : undefined;
    if (again && isFree(again)) return this.#locks.hold(again.ipaddress, () => this.#associate(applicant, again));
    if (claimed && again?.allocated) throw justAssociated(claimed);
    const { network } = applicant;
    const filter = { allocatedonly: false, forvirtualnetwork: true, zoneid: network.zoneid };
    for await (const page of this.#api.pages(ADDRESSES, filter)) {
      const free = page.filter((address) => isFree(address) && !this.#locks.isTaken(address.ipaddress));
      // At random, so that it is unlikely to be the one that CloudStack gives the next person who asks.
      const address = free.length > 0 && free[randomInt(free.length)];
      if (address) return this.#locks.hold(address.ipaddress, () => this.#associate(applicant, address));
    }
    throw new KnownError({
      reason: 'NoFreeAddress',
      message: `CloudStack lists no free public address for the network ${network.name}. Release one, or set loadBalancerIP to an address that the account has.`,
    });
  }

  /** The address that a Service requests. One that is free becomes the applicant's; one that the account has does not. */
  request(applicant: Applicant, ip: string): Promise<Site> {
    return this.#locks.hold(ip, async () => {
      const address = await readAddress(this.#api, ip, { orUnused: true });
      if (!address) throw new KnownError(addressUnavailable(ip, "is neither free nor this account's"));
      if (isFree(address)) return this.#associate(applicant, address);
      if (applicant.journal.entries.acquiring?.ip === ip) throw justAssociated(ip);
      return readSite(this.#api, address.state === 'Reserved' ? await this.#send(applicant, address) : address);
    });
  }

  /** Tags an address as the owner's, or corrects its tags. */
  async hold(owner: Owner, address: Address): Promise<void> {
    const { id, staleTags, allocated = null } = address;
    const none = Object.fromEntries(Object.keys(staleTags).map((key) => [key, null]));
    await setTags(this.#api, 'PublicIpAddress', [{ id, tags: staleTags }], none);
    const since = address.tags[ALLOCATED_TAG] ?? allocated;
    await setTags(this.#api, 'PublicIpAddress', [address], { ...tagsOf(owner), [ALLOCATED_TAG]: since });
  }

  /** Joins the Services that hold an address, unless the last of them has just let it go. */
  join(owner: Owner, site: Site): Promise<void> {
    return this.#locks.hold(site.address.ipaddress, async () => {
      const address = await readAddress(this.#api, site.address.ipaddress);
      if (!address) throw new Error(`${site.address.ipaddress} has just been released`);
      site.address = address;
      if (isSiblings(owner, address)) await this.hold(owner, address);
    });
  }

  /** Gives up an address whose rules the owner has removed. Undefined when the owner does not hold it. */
  part(owner: Owner, ip: string): Promise<Parting | undefined> {
    const api = this.#api;
    return this.#locks.hold(ip, async () => {
      const address = await readAddress(api, ip);
      if (!address || !isHeldBy(owner, address)) return undefined;
      const [site, neighbours] = await Promise.all([readSite(api, address), readNeighbours(api, owner, address)]);
      const parting = planParting(owner, site, neighbours);
      const retag = (tags: Record<string, string | null>) => setTags(api, 'PublicIpAddress', [address], tags);
      if (parting.action === 'release') await api.run('disassociateIpAddress', { id: address.id });
      if (parting.action === 'leave')
        await retag({ [holderTag(owner.name)]: null, [CLUSTER_TAG]: null, [TENANT_TAG]: null, [ALLOCATED_TAG]: null });
      if (parting.action === 'hand over') {
        await retag(Object.fromEntries(parting.to.map(({ name, service }) => [holderTag(name), service])));
        await retag({ [holderTag(owner.name)]: null });
      }
      return parting;
    });
  }

  async #associate(applicant: Applicant, free: Address): Promise<Site> {
    const { owner, journal, network } = applicant;
    const ip = free.ipaddress;
    const earlier = journal.entries.acquiring?.ip === ip ? journal.entries.acquiring : undefined;
    if (!earlier || !(Date.now() - Date.parse(earlier.at) < CLAIM_WINDOW_MS / 2)) {
      await journal.write({ acquiring: { ip, at: new Date().toISOString(), with: network.vpcid ?? network.id } });
    }
    let address: Address;
    try {
      address = await this.#send(applicant, free);
    } catch (error) {
      // A claim that is known to have failed must not stand: the user may acquire that address next.
      const nothingDone = !earlier && error instanceof CloudStackError && !error.inJob && !isRefusedWith(error, 530);
      if (nothingDone || (error instanceof CloudStackError && !(await readAddress(this.#api, ip)))) {
        await journal.write({ acquiring: undefined });
      }
      throw error;
    }
    await this.hold(owner, address);
    await journal.write({ acquiring: undefined });
    return { address, rules: [], firewall: [] };
  }

  async #send({ network }: Applicant, { ipaddress }: Address): Promise<Address> {
    const target = network.vpcid ? { vpcid: network.vpcid } : { networkid: network.id };
    const { projectId: projectid } = this.#api.connection.config;
    const address = await this.#api.write(ADDRESSES, 'associateIpAddress', { ...target, projectid, ipaddress });
    // The job's result shows the address as it was before the job.
    return { ...address, state: 'Allocated' };
  }
}

/** It may be by our own earlier request, which the next pass can tell. */
function justAssociated(ip: string): Error {
  return new Error(`${ip} has just been associated`);
}

function isFree({ allocated, state = 'Free', forsystemvms }: Address): boolean {
  return !allocated && state === 'Free' && !forsystemvms;
}
