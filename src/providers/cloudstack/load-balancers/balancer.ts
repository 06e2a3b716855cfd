import { loadBalancerName, type Outcome, type TenantAccess } from '../../../cloud/load-balancers.ts';
import { KnownError } from '../../../events/errors.ts';
import type { Notice } from '../../../events/notice.ts';
import { keyOf, type Ingress, type Service } from '../../../kube/objects.ts';
import { wrongScope } from '../../../safety/scope-check.ts';
import { currentSite, isSiblings, networkOf, whyUnusable } from '../addresses/plan.ts';
import type { Applicant } from '../addresses/pool.ts';
import type { Environment } from '../client/environment.ts';
import { CloudStackError } from '../client/errors.ts';
import type { Features } from '../client/features.ts';
import type { Network } from '../client/resources.ts';
import { ensureAcl } from '../firewall/acl.ts';
import { ensureRules, portsOf, type Refused } from '../rules/apply.ts';
import type { Backends } from '../rules/backends.ts';
import { Members } from '../rules/members.ts';
import { planRules, type Goal } from '../rules/plan.ts';
import { Journal, type Entries } from '../state/journal.ts';
import { fingerprint, type Survey } from '../state/listing.ts';
import { isHeldBy, type Owner } from '../state/ownership.ts';
import type { Site } from '../state/read-state.ts';
import { readAndClaim } from './adoption.ts';
import { addressUnavailable, intentOf, malformedAddress, type Intent } from './desired.ts';
import { leaveSite, removeLoadBalancer, type Remover } from './removal.ts';

export interface Surroundings extends Remover {
  tenant: Pick<TenantAccess, 'identity' | 'annotate'>;
  cluster: string;
  environment: Environment;
}

/** The cloud as the last pass left it. While it holds, a pass reads nothing. */
interface View {
  sites: Site[];
  features: Features;
  networks: Map<string, Network>;
  /** When the pass that read it ended; unset until then. */
  at?: number;
  /** Whether the Service serves at another address than it requests, which is tried again each period. */
  heldUp?: boolean;
}

interface Task {
  owner: Owner;
  intent: Intent;
  backends: Backends;
  view: View;
  /** The address in the Service's status. */
  published: string | undefined;
}

interface Placement {
  /** Where the Service is published. */
  site?: Site;
  /** The requested address, kept beside that one while a move is held up. */
  next?: Site;
  notices: Notice[];
}

/** Our own writes to the journal have the Service reconciled at once, which must not become a loop of refused requests. */
const HOLD_OFF_MS = 2000;

/** The load balancer of one Service. */
export class Balancer {
  readonly members: Members;
  readonly #around: Surroundings;
  readonly #journal: Journal;
  #latest: Service;
  #unansweredAt: number | undefined;
  #asked = '';
  #view: View | undefined;
  #refused: Refused[] = [];
  #heldOff: { error: CloudStackError; until: number } | undefined;
  /** Kept until a pass ends well, so that a failure after a change does not hide the change. */
  readonly #events: Notice[] = [];

  /** `service` must come from a live read: a cache could lack what the last leader wrote in its journal. */
  constructor(around: Surroundings, service: Service) {
    this.#around = around;
    this.#latest = service;
    this.#journal = new Journal(around.tenant, service, around.api.connection.config.secretKey);
    this.members = new Members(around.api);
  }

  get waitsForPort(): boolean {
    return this.#refused.some(({ conflict }) => conflict);
  }

  async ensure(service: Service, backends: Backends, live: boolean): Promise<Outcome> {
    const owner = this.#ownerOf(service);
    const intent = intentOf(service);
    const asked = JSON.stringify([owner, intent]);
    if (asked !== this.#asked) [this.#refused, this.#heldOff] = [[], undefined];
    const remembered = live || asked !== this.#asked ? undefined : this.#view;
    // After a failure nothing is taken from memory, so whatever a lost reply left behind is found, not made twice.
    [this.#asked, this.#view] = [asked, undefined];
    const view = remembered ?? (await this.#read(owner, service));
    const outcome = await this.#converge({
      owner,
      intent,
      backends,
      view,
      published: service.status?.loadBalancer?.ingress?.[0]?.ip,
    });
    this.#view = { ...view, at: view.at ?? performance.now() };
    return { ...outcome, events: this.#events.splice(0) };
  }

  /** `seesCluster` says whether the configured account or project is evidently the cluster's. */
  async remove(service: Service, seesCluster: () => Promise<boolean>): Promise<boolean> {
    const owner = this.#ownerOf(service);
    this.#view = undefined;
    const sites = await this.#readSites(owner, service);
    if (sites.length === 0 && service.status?.loadBalancer?.ingress?.length && !(await seesCluster())) {
      throw new KnownError(wrongScope("The Service's load balancer", 'the account or project'));
    }
    if (!(await removeLoadBalancer(this.#around, owner, sites))) return false;
    if (this.#mayYetGetAddress(sites)) return false;
    if (!service.metadata.deletionTimestamp) {
      await this.#journal.write({ acquiring: undefined, opening: undefined, borrowed: undefined }, false);
    }
    return true;
  }

  /**
   * For a Service that went without `remove`, and took its journal along: tags what only we still know to be its own.
   * True when there is nothing more to wait for.
   */
  async bequeath(): Promise<boolean> {
    if (this.#view) return true;
    const { api, pool } = this.#around;
    const service = this.#latest;
    const claimant = { owner: this.#ownerOf(service), service, entries: this.#journal.entries };
    return !this.#mayYetGetAddress(await readAndClaim(api, pool, claimant));
  }

  /** Forgets what a survey begun at `since` contradicts, and says whether there was any. */
  compare(name: string, survey: Survey, since: number): boolean {
    const view = this.#view;
    if (!view?.at || view.at > since) return false;
    const sites = survey.sitesOf(
      name,
      view.sites.map(({ address }) => address.id),
    );
    const freed = this.#refused.some(({ conflict, addressId, port }) => conflict && !survey.isTaken(addressId, port));
    if (freed || view.heldUp || fingerprint(sites) !== fingerprint(view.sites)) this.#view = undefined;
    // A rule that has lost its last member is back in the state Add.
    const emptied = sites
      .flatMap(({ rules }) => rules)
      .filter(({ id, state }) => state === 'Add' && this.members.hasAny(id));
    for (const { id } of emptied) this.members.forget(id);
    return !this.#view || emptied.length > 0;
  }

  /** As `compare`, for the members of one rule. */
  async audit(ruleId: string): Promise<boolean> {
    if (await this.members.audit(ruleId)) return false;
    this.members.forget(ruleId);
    // The rule itself may have gone since the survey.
    this.#view = undefined;
    return true;
  }

  /** A request that got no reply may still be on its way, and the journal must outlast it. */
  #mayYetGetAddress(sites: Site[]): boolean {
    const { acquiring } = this.#journal.entries;
    if (!acquiring || sites.some(({ address }) => address.ipaddress === acquiring.ip)) return false;
    const age = Date.now() - (this.#unansweredAt ?? Date.parse(acquiring.at));
    return Math.abs(age) < this.#around.api.connection.config.refreshMs;
  }

  #ownerOf(service: Service): Owner {
    const { cluster, tenant } = this.#around;
    return { name: loadBalancerName(service), cluster, tenant: tenant.identity(), service: keyOf(service.metadata) };
  }

  async #read(owner: Owner, service: Service): Promise<View> {
    this.#refused = this.#refused.filter(({ conflict }) => !conflict);
    const features = await this.#around.environment.features();
    return { sites: await this.#readSites(owner, service), features, networks: new Map() };
  }

  async #readSites(owner: Owner, service: Service): Promise<Site[]> {
    const { api, pool } = this.#around;
    const { entries } = this.#journal;
    this.#latest = service;
    const sites = await readAndClaim(api, pool, { owner, service, entries });
    // `opening` stays until a pass ends well. Each write wakes the Service, so rewriting it would defeat the back-off.
    if (sites.some(({ address }) => address.ipaddress === entries.acquiring?.ip)) {
      await this.#journal.write({ acquiring: undefined });
    }
    return sites;
  }

  async #converge(task: Task): Promise<Outcome> {
    const { owner, intent, view } = task;
    const { borrowed } = this.#journal.entries;
    const current = currentSite(
      view.sites,
      { published: task.published, requestedIp: intent.requestedIp, borrowed },
      owner,
    );
    if (current) await this.#journal.write(borrowing(owner, current));
    const stays = current && (intent.requestedIp ?? current.address.ipaddress) === current.address.ipaddress;
    const { site, next, notices }: Placement = stays
      ? { site: current, notices: await this.#serve(task, current) }
      : await this.#move(task, current);
    if (!site) return { ingress: [], notices };
    const { api } = this.#around;
    if (!view.at) this.#events.push(...(await ensureAcl(api, await this.#goalFor(task, site), portsOf(site))));

    const isSpare = (other: Site): boolean => other !== site && other !== next;
    for (const spare of view.sites.filter(isSpare)) await leaveSite(this.#around, owner, spare);
    view.sites = view.sites.filter((other) => !isSpare(other));
    view.heldUp = !stays && site === current && !this.waitsForPort;
    const ruleIds = view.sites.flatMap(({ rules }) => rules.map(({ id }) => id));
    for (const id of this.members.ruleIds()) if (!ruleIds.includes(id)) this.members.forget(id);
    const associated = intent.requestedIp === site.address.ipaddress && isHeldBy(owner, site.address);
    await this.#journal.write({ ...borrowing(owner, site), opening: undefined }, associated);
    return { ingress: ingressOf(site, intent), notices };
  }

  /** Takes a first address, or the one now requested. The current one serves on unless the new one can take over. */
  async #move(task: Task, current: Site | undefined): Promise<Placement> {
    let obstacles: Notice[];
    let next: Site | undefined;
    try {
      ({ site: next, notices: obstacles } = await this.#obtain(task));
      if (next) {
        const { id, ipaddress } = next.address;
        if (!current) await this.#journal.write(borrowing(task.owner, next));
        const notices = await this.#serve(task, next);
        const isTaken = this.#refused.some(({ conflict, addressId }) => conflict && addressId === id);
        if (!current?.rules.length || (!isTaken && next.rules.length > 0)) return { site: next, notices };
        obstacles = [addressUnavailable(ipaddress, 'cannot take every port'), ...notices];
      }
    } catch (error) {
      if (!current) throw error;
      // Any other failure may have left something that only a new reading shows, so it must fail the pass.
      if (!(error instanceof KnownError) || (error instanceof CloudStackError && error !== this.#heldOff?.error)) {
        // The old address still follows Nodes and ranges, unless that could overwrite an open entry of the journal.
        if (!this.#journal.entries.opening) await this.#serve(task, current);
        throw error;
      }
      obstacles = [{ reason: error.reason, message: error.message }];
    }
    return { site: current, next, notices: [...obstacles, ...(current ? await this.#serve(task, current) : [])] };
  }

  /** The address to move to, or why the Service should have none, beyond what `review` says. */
  async #obtain(task: Task): Promise<Placement> {
    const { owner, intent, view } = task;
    const { pool } = this.#around;
    const ip = intent.requestedIp;
    if (malformedAddress(ip).length > 0) return { notices: [] };
    const goal = await this.#goalFor(task);
    const { steps, notices } = planRules(goal, { rules: [], firewall: [] });
    if (steps.length === 0) return { notices };

    let site = view.sites.find(({ address }) => address.ipaddress === ip);
    if (!site) {
      const claimed = this.#journal.entries.acquiring?.ip;
      if (ip && ip !== claimed && this.#mayYetGetAddress(view.sites))
        throw new Error(`the request for ${claimed} is not answered yet`);
      const applicant: Applicant = { owner, journal: this.#journal, network: goal.network };
      site = await this.#holdingOff(() => (ip ? pool.request(applicant, ip) : pool.acquire(applicant, task.published)));
      view.sites.push(site);
      view.at = undefined;
    }
    const why = site.rules.length === 0 && whyUnusable(site.address, goal.network);
    if (why) throw new KnownError(addressUnavailable(site.address.ipaddress, why));
    return { site, notices: [] };
  }

  async #holdingOff(associate: () => Promise<Site>): Promise<Site> {
    if (this.#heldOff && performance.now() < this.#heldOff.until) throw this.#heldOff.error;
    try {
      return await associate();
    } catch (error) {
      const isWithdrawn = error instanceof CloudStackError && !this.#journal.entries.acquiring;
      if (isWithdrawn) this.#heldOff = { error, until: performance.now() + HOLD_OFF_MS };
      else this.#unansweredAt = Date.now();
      throw error;
    }
  }

  async #serve(task: Task, site: Site): Promise<Notice[]> {
    const { owner, backends } = task;
    const { api, pool } = this.#around;
    const { members } = this;
    if (!isHeldBy(owner, site.address) && isSiblings(owner, site.address)) await pool.join(owner, site);
    if (site.address.state !== 'Allocated') {
      const { ipaddress, state } = site.address;
      throw new KnownError({
        reason: 'AddressNotReady',
        message: `CloudStack has ${ipaddress} in the state ${state}.`,
      });
    }
    const goal = await this.#goalFor(task, site);
    const pass = { api, members, journal: this.#journal, refused: this.#refused, events: this.#events };
    const { notices, failures } = await ensureRules(pass, goal, site);
    const targets = backends.in(goal.network);
    // A rule whose own step failed may lack its restriction.
    for (const rule of site.rules.filter(({ publicport }) => !failures.has(publicport))) {
      notices.push(...(await members.ensure(rule, targets)));
    }
    const [failure] = failures.values();
    if (failure) throw failure;
    return [...new Map([...notices, ...targets.notices].map((notice) => [notice.message, notice])).values()];
  }

  async #goalFor({ owner, intent, backends, view }: Task, site?: Site): Promise<Goal> {
    const id = networkOf(site, backends);
    const network = view.networks.get(id) ?? (await this.#around.environment.network(id));
    view.networks.set(id, network);
    return { owner, intent, network, features: view.features };
  }
}

function borrowing(owner: Owner, { address }: Site): Entries {
  return { borrowed: isHeldBy(owner, address) ? undefined : address.ipaddress };
}

function ingressOf({ address, rules }: Site, { hostname }: Intent): Ingress[] {
  if (rules.length === 0) return [];
  if (hostname) return [{ hostname }];
  // With ipMode VIP, kube-proxy would take a Pod's connection straight to the back end, which expects a PROXY header.
  return [{ ip: address.ipaddress, ipMode: rules.some(({ protocol }) => protocol === 'tcp-proxy') ? 'Proxy' : 'VIP' }];
}
