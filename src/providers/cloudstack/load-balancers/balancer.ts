import { loadBalancerName, type Outcome, type TenantAccess } from '../../../cloud/load-balancers.ts';
import { KnownError } from '../../../events/errors.ts';
import type { Service } from '../../../kube/objects.ts';
import { ingressOf } from '../../../plans/service-status.ts';
import { wrongScope } from '../../../safety/scope-check.ts';
import { AcquireAttempts } from '../addresses/attempts.ts';
import type { ServerInfo } from '../client/server-info.ts';
import { desiredLoadBalancer } from '../desired/desired.ts';
import type { Backends } from '../machines/backends.ts';
import type { RuleRecords } from '../rules/apply.ts';
import { Members } from '../rules/members.ts';
import { RefusedPorts } from '../rules/refused-ports.ts';
import { readAddressStates, type AddressState } from '../state/address-state.ts';
import { Journal } from '../state/journal.ts';
import { sameAddressStates, type AccountListing } from '../state/listing.ts';
import { loadBalancerRef, type LoadBalancerRef } from '../state/ownership.ts';
import { adopt, needsAdoption, readAdoptionPlan } from './adoption.ts';
import type { CloudStackContext } from './context.ts';
import { addressesInUse, ensureAclItems, ensureAddress, outcomeFor, removeUnused, settleJournal } from './converge.ts';
import { repairTags } from './recovery.ts';
import { removeLoadBalancer } from './removal.ts';
import type { Reconcile } from './serve.ts';

/** CloudStack as a successful reconcile left it. While a balancer has one, a reconcile reads nothing. */
interface Snapshot {
  states: readonly AddressState[];
  server: ServerInfo;
  /** When the reconcile that read these addresses ended. A listing that began earlier may not show its writes. */
  since: number;
}

type BalancerState =
  /** The next reconcile must read CloudStack. This is the state at the start, during a reconcile, and after a failure or drift. */
  | { name: 'Unread' }
  /** Nothing is left to do until the Service, the Nodes or the account's listing changes. */
  | { name: 'Synced'; snapshot: Snapshot }
  /** The Service lacks the address that it should have, for a cause that the listing does not show. It is retried each period. */
  | { name: 'Blocked'; snapshot: Snapshot };

const UNREAD: BalancerState = { name: 'Unread' };

/** The load balancer of one Service. It decides when CloudStack must be read, and runs the steps of a reconcile in order. */
export class Balancer {
  readonly #context: CloudStackContext;
  readonly #tenant: TenantAccess;
  readonly #records: RuleRecords;
  readonly #attempts: AcquireAttempts;
  #state = UNREAD;
  /** The Service as it was last seen, and what it then asked for, as JSON. */
  #last: { service: Service; asked?: string };

  /** `service` must come from a live read, because the cache may lack what the previous leader wrote in the journal. */
  constructor(context: CloudStackContext, tenant: TenantAccess, service: Service) {
    const { secretKey, refreshMs } = context.connection.config;
    const journal = new Journal(tenant, service, secretKey);
    this.#context = context;
    this.#tenant = tenant;
    this.#records = { journal, members: new Members(context.api), refusedPorts: new RefusedPorts(), events: [] };
    this.#attempts = new AcquireAttempts(journal, refreshMs);
    this.#last = { service };
  }

  /** Whether someone else has a port that the Service needs. */
  get waitsForPort(): boolean {
    return this.#records.refusedPorts.taken().length > 0;
  }

  /** The rules whose members `checkMembers` can check. */
  ruleIds(): string[] {
    return this.#records.members.ruleIds();
  }

  async ensure(service: Service, backends: Backends, live: boolean): Promise<Outcome> {
    const owner = this.#ownerFor(service);
    const desired = desiredLoadBalancer(service);
    this.#noteRequest(service, JSON.stringify([owner, desired]));
    const remembered = live || this.#state.name === 'Unread' ? undefined : this.#state.snapshot;
    // If this reconcile fails, the next one reads CloudStack, and so finds what a lost reply left instead of making it twice.
    this.#state = UNREAD;
    const { states, server } = remembered ?? (await this.#readAfresh(service));
    const [context, records, attempts] = [this.#context, this.#records, this.#attempts];
    const reconcile: Reconcile = { context, records, attempts, service, owner, desired, backends, server, states };

    const result = await ensureAddress(reconcile);
    const inUse = addressesInUse(result);
    const [serving] = inUse;
    const hasNewAddress = inUse.some(({ address }) => !states.some((known) => known.address.id === address.id));
    const unchanged = hasNewAddress ? undefined : remembered;
    if (serving) {
      if (!unchanged) await ensureAclItems(reconcile, serving);
      await removeUnused(reconcile, inUse);
      await settleJournal(reconcile, serving);
    } else {
      await this.#confirmAbsence(service);
    }

    const outcome = outcomeFor(result, desired);
    const lacksAddress = result.kind === 'move blocked' || outcome.ingress.length === 0;
    // Only an edit mends an error in the Service itself, but an address in the journal must still be found and tagged.
    const mayResolve = !desired.error || !!records.journal.entries.acquiring;
    this.#state = {
      name: lacksAddress && mayResolve && !this.waitsForPort ? 'Blocked' : 'Synced',
      snapshot: { states: serving ? inUse : states, server, since: unchanged?.since ?? performance.now() },
    };
    return { ...outcome, events: records.events.splice(0) };
  }

  /** Returns true once nothing of the load balancer is left, and no request for an address is still open. */
  async remove(service: Service): Promise<boolean> {
    this.#state = UNREAD;
    this.#last = { ...this.#last, service };
    const states = await this.#readAndSettleAcquiring(service);
    if (states.length === 0) await this.#confirmAbsence(service);
    if (!(await removeLoadBalancer(this.#context, this.#ownerFor(service), states))) return false;
    if (this.#attempts.pendingIp(states)) return false;
    if (!service.metadata.deletionTimestamp) {
      await this.#records.journal.write({ acquiring: undefined, opening: undefined, borrowed: undefined }, false);
    }
    return true;
  }

  /**
   * Called when the Service was deleted without `remove`, so that its journal is gone too. It tags what only our copy of
   * the journal names, for the collector of orphans to find. Returns true when no request for an address is still open.
   */
  async tagLeftovers(): Promise<boolean> {
    return this.#state.name !== 'Unread' || !this.#attempts.pendingIp(await this.#readAndTag(this.#last.service));
  }

  /** Compares the snapshot with a listing that began at `listedAt`. Returns true if the Service should be reconciled. */
  checkListing(listing: AccountListing, listedAt: number): boolean {
    const state = this.#state;
    if (state.name === 'Unread' || state.snapshot.since > listedAt) return false;
    const { members, refusedPorts } = this.#records;
    const known = state.snapshot.states;
    const knownIds = known.map(({ address }) => address.id);
    const listed = listing.addressStates(loadBalancerName(this.#last.service), knownIds);
    const isPortFreed = refusedPorts.taken().some(({ addressId, port }) => !listing.isPortTaken(addressId, port));
    const mustRead = state.name === 'Blocked' || isPortFreed || !sameAddressStates(listed, known);
    if (mustRead) this.#state = UNREAD;
    // CloudStack puts a rule that has lost its last member back into the state Add.
    const emptied = listed
      .flatMap(({ rules }) => rules)
      .filter((rule) => rule.state === 'Add' && members.hasAny(rule.id));
    for (const { id } of emptied) members.forget(id);
    return mustRead || emptied.length > 0;
  }

  /** Reads the members of one rule. Returns true if they have changed, so that the Service should be reconciled. */
  async checkMembers(ruleId: string): Promise<boolean> {
    if (!(await this.#records.members.hasDrifted(ruleId))) return false;
    this.#records.members.forget(ruleId);
    // The rule itself may have been deleted since the last listing.
    this.#state = UNREAD;
    return true;
  }

  /** When a Service asks for something new, the snapshot and CloudStack's earlier refusals no longer apply. */
  #noteRequest(service: Service, asked: string): void {
    if (asked !== this.#last.asked) {
      this.#state = UNREAD;
      this.#records.refusedPorts.forgetAll();
      this.#attempts.forgetRefusal();
    }
    this.#last = { service, asked };
  }

  async #readAfresh(service: Service): Promise<Omit<Snapshot, 'since'>> {
    this.#records.refusedPorts.forgetTaken();
    const server = await this.#context.serverInfo.snapshot();
    return { server, states: await this.#readAndSettleAcquiring(service) };
  }

  /** Once a read has found the address that the journal says we were acquiring, that entry has done its job. */
  async #readAndSettleAcquiring(service: Service): Promise<AddressState[]> {
    const { journal } = this.#records;
    const states = await this.#readAndTag(service);
    if (states.some(({ address }) => address.ipaddress === journal.entries.acquiring?.ip)) {
      await journal.write({ acquiring: undefined });
    }
    return states;
  }

  /** Reads the load balancer's addresses, and tags all that is its own. After this, tags alone say what may be deleted. */
  async #readAndTag(service: Service): Promise<AddressState[]> {
    const context = this.#context;
    const owner = this.#ownerFor(service);
    const { entries } = this.#records.journal;
    const states: AddressState[] = [];
    for (const read of await readAddressStates(context.api, owner, [entries.acquiring?.ip, entries.borrowed])) {
      const state = await repairTags(context, owner, read, entries);
      const adoption = needsAdoption(state) && (await readAdoptionPlan(context, owner, service, state, entries));
      states.push(adoption ? await adopt(context, owner, state, adoption) : state);
    }
    return states;
  }

  /** A wrong account or project also shows no load balancer, so a published address is given up only in the right one. */
  async #confirmAbsence(service: Service): Promise<void> {
    if (ingressOf(service).length > 0 && !(await this.#tenant.isScopeConfirmed())) {
      throw new KnownError(wrongScope("The Service's load balancer", 'the account or project'));
    }
  }

  #ownerFor(service: Service): LoadBalancerRef {
    return loadBalancerRef(service, this.#context.cluster, this.#tenant.identity());
  }
}
