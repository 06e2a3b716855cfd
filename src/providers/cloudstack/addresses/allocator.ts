import { randomInt } from 'node:crypto';
import { KnownError } from '../../../events/errors.ts';
import { Locks } from '../../../lib/locks.ts';
import type { CloudStackApi } from '../client/api.ts';
import { CloudStackError, isRefusedWith } from '../client/errors.ts';
import { ADDRESSES, ALLOCATED_TAG, type Address, type GuestNetwork } from '../client/resources.ts';
import { setTags, withTags, type TagChange } from '../client/tags.ts';
import { readAddress, readAddressState, readOtherUsers, type AddressState } from '../state/address-state.ts';
import type { Journal } from '../state/journal.ts';
import {
  CLUSTER_TAG,
  isOwnedBy,
  ownerTagKey,
  ownerTags,
  TENANT_TAG,
  type LoadBalancerRef,
} from '../state/ownership.ts';
import { ACQUIRE_WINDOW_MS, isOwnedByTenant, planRelease, type ReleasePlan } from './plan.ts';

/** The load balancer that needs an address, and the network to associate the address with. */
export interface AddressRequest {
  owner: LoadBalancerRef;
  journal: Journal;
  network: GuestNetwork;
}

/**
 * Associates and releases public addresses, with a lock for each address. associateIpAddress takes no tags and cannot be
 * repeated safely, so we choose the address ourselves and write it in the journal first. After that, either the journal
 * or a tag always says whose the address is.
 */
export class AddressAllocator {
  readonly #api: CloudStackApi;
  readonly #locks = new Locks();

  constructor(api: CloudStackApi) {
    this.#api = api;
  }

  /** Associates a free address and tags it. It prefers `formerIp`, which the Service had before, if that is free. */
  async acquireAny(request: AddressRequest, formerIp: string | undefined): Promise<AddressState> {
    // An earlier request may still be on its way to CloudStack. Asking for the same address again cannot get us two.
    const journaledIp = request.journal.entries.acquiring?.ip;
    const ip = journaledIp ?? formerIp;
    const preferred = ip ? await readAddress(this.#api, ip, { orUnused: true }) : undefined;
    const associate = (free: Address) => this.#locks.hold(free.ipaddress, () => this.#associateAndTag(request, free));
    if (preferred && isFree(preferred)) return associate(preferred);
    if (journaledIp && preferred?.allocated) throw justAssociated(journaledIp);
    const { network } = request;
    const filter = { allocatedonly: false, forvirtualnetwork: true, zoneid: network.zoneid };
    for await (const page of this.#api.pages(ADDRESSES, filter)) {
      const free = page.filter((address) => isFree(address) && !this.#locks.isTaken(address.ipaddress));
      // A random choice is unlikely to be the address that CloudStack gives to the next person who asks for any.
      const address = free.length > 0 && free[randomInt(free.length)];
      if (address) return associate(address);
    }
    throw new KnownError({
      reason: 'NoFreeAddress',
      message: `CloudStack lists no free public address for the network ${network.name}. Release one, or set loadBalancerIP to an address that the account has.`,
    });
  }

  /**
   * Gets the address that a Service requests. A free address is associated and tagged. One that the account already has
   * or has reserved is used without tags, so it is never released. Returns undefined if CloudStack does not list it.
   */
  acquire(request: AddressRequest, ip: string): Promise<AddressState | undefined> {
    return this.#locks.hold(ip, async () => {
      const address = await readAddress(this.#api, ip, { orUnused: true });
      if (!address) return undefined;
      if (isFree(address)) return this.#associateAndTag(request, address);
      if (request.journal.entries.acquiring?.ip === ip) throw justAssociated(ip);
      const associated = address.state === 'Reserved' ? await this.#associate(request, address) : address;
      return readAddressState(this.#api, associated, []);
    });
  }

  /** Tags an address as the owner's, or corrects its tags, and returns the address with them. */
  async tag(owner: LoadBalancerRef, address: Address): Promise<Address> {
    const { id, staleTags, allocated = null } = address;
    const withoutStale = Object.fromEntries(Object.keys(staleTags).map((key) => [key, null]));
    await setTags(this.#api, 'PublicIpAddress', [{ id, tags: staleTags }], withoutStale);
    const tags = { ...ownerTags(owner), [ALLOCATED_TAG]: address.tags[ALLOCATED_TAG] ?? allocated };
    await setTags(this.#api, 'PublicIpAddress', [address], tags);
    return { ...withTags(address, tags), staleTags: {} };
  }

  /**
   * If another load balancer of the tenant owns the address, this makes `owner` an owner too, so that whichever is
   * removed last releases it. It returns the address as it is afterwards.
   */
  async share(owner: LoadBalancerRef, known: Address): Promise<Address> {
    if (isOwnedBy(owner, known) || !isOwnedByTenant(owner, known)) return known;
    return this.#locks.hold(known.ipaddress, async () => {
      // The other owner may have given the address up while we waited for the lock.
      const address = await readAddress(this.#api, known.ipaddress);
      if (!address) throw new Error(`${known.ipaddress} has just been released`);
      return isOwnedByTenant(owner, address) ? this.tag(owner, address) : address;
    });
  }

  /** Gives up an address once the owner's rules are deleted, and returns what it did. It leaves alone one that is not the owner's. */
  release(owner: LoadBalancerRef, ip: string): Promise<ReleasePlan | undefined> {
    const api = this.#api;
    return this.#locks.hold(ip, async () => {
      const address = await readAddress(api, ip);
      if (!address || !isOwnedBy(owner, address)) return undefined;
      const [state, others] = await Promise.all([
        readAddressState(api, address, []),
        readOtherUsers(api, owner, address),
      ]);
      const plan = planRelease(owner, state, others);
      const retag = (tags: TagChange) => setTags(api, 'PublicIpAddress', [address], tags);
      const ownKey = ownerTagKey(owner.name);
      if (plan.action === 'release') await api.run('disassociateIpAddress', { id: address.id });
      if (plan.action === 'leave')
        await retag({ [ownKey]: null, [CLUSTER_TAG]: null, [TENANT_TAG]: null, [ALLOCATED_TAG]: null });
      if (plan.action === 'hand over') {
        await retag(Object.fromEntries(plan.to.map(({ name, service }) => [ownerTagKey(name), service])));
        await retag({ [ownKey]: null });
      }
      return plan;
    });
  }

  async #associateAndTag(request: AddressRequest, free: Address): Promise<AddressState> {
    const { owner, journal, network } = request;
    const ip = free.ipaddress;
    const earlier = journal.entries.acquiring?.ip === ip ? journal.entries.acquiring : undefined;
    if (!earlier || !(Date.now() - Date.parse(earlier.at) < ACQUIRE_WINDOW_MS / 2)) {
      await journal.write({ acquiring: { ip, at: new Date().toISOString(), with: network.vpcid ?? network.id } });
    }
    const associated = await this.#associate(request, free).catch(async (error: unknown) => {
      // The journal must not name an address that we know we did not get, because the user may acquire it next.
      const nothingDone = !earlier && error instanceof CloudStackError && !error.inJob && !isRefusedWith(error, 530);
      if (nothingDone || (error instanceof CloudStackError && !(await readAddress(this.#api, ip)))) {
        await journal.write({ acquiring: undefined });
      }
      throw error;
    });
    const address = await this.tag(owner, associated);
    await journal.write({ acquiring: undefined });
    return { address, rules: [], firewall: [] };
  }

  async #associate({ network }: AddressRequest, { ipaddress }: Address): Promise<Address> {
    const target = network.vpcid ? { vpcid: network.vpcid } : { networkid: network.id };
    const { projectId: projectid } = this.#api.connection.config;
    const address = await this.#api.write(ADDRESSES, 'associateIpAddress', { ...target, projectid, ipaddress });
    // The job's result shows the state that the address had before the job.
    return { ...address, state: 'Allocated' };
  }
}

/** Our own earlier request may have associated the address. The next reconcile reads it again, and can tell. */
function justAssociated(ip: string): Error {
  return new Error(`${ip} has just been associated`);
}

function isFree({ allocated, state = 'Free', forsystemvms }: Address): boolean {
  return !allocated && state === 'Free' && !forsystemvms;
}
