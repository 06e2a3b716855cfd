import { isDeepStrictEqual } from 'node:util';
import { loadBalancerName, type Outcome, type Provisioner, type TenantAccess } from '../../../cloud/load-balancers.ts';
import { KnownError, TerminalError } from '../../../events/errors.ts';
import type { Notice } from '../../../events/notice.ts';
import { KubeClient } from '../../../kube/client.ts';
import type { Service } from '../../../kube/objects.ts';
import { ingressOf, publishedAddresses } from '../../../plans/service-status.ts';
import { wrongScope } from '../../../safety/scope-check.ts';
import { AllocatorReports } from '../allocator/reports.ts';
import { malformedRequest } from '../allocator/requests.ts';
import type { Scope } from '../config/scope.ts';
import { Inventory } from '../infra/inventory.ts';
import { Router } from '../routes/router.ts';
import { wantedLabels, wantedPorts } from './desired.ts';
import { isUndone, rememberRepairs, type RepairMemory } from './repairs.ts';
import { reviewMirror } from './review.ts';
import {
  conflictOf,
  lacksClass,
  planNewMirror,
  planService,
  type Observation,
  type ServicePlan,
} from './service-plan.ts';
import { appearanceOf, askedSharingKey, sharingKeyOf, type Peer } from './sharing.ts';
import { MirrorStore, type EditResult } from './store.ts';

/** Serves each tenant Service by a mirror: an infra Service that sends traffic to the VMs' node ports. */
export class MirrorProvisioner implements Provisioner {
  readonly #client: KubeClient;
  readonly #scope: Scope;
  readonly #tenant: TenantAccess;
  readonly #mirrors: MirrorStore;
  readonly #router: Router;
  readonly #allocator: AllocatorReports;
  /** The server on which each mirror was seen. That a mirror is gone from there can be believed without more evidence. */
  readonly #seenOn = new Map<string, string>();
  readonly #repairs = new Map<string, RepairMemory>();

  constructor(client: KubeClient, scope: Scope, tenant: TenantAccess, inventory: Inventory, signal: AbortSignal) {
    this.#client = client;
    this.#scope = scope;
    this.#tenant = tenant;
    this.#mirrors = new MirrorStore(client, scope);
    this.#router = new Router(client, scope, tenant, inventory, signal);
    this.#allocator = new AllocatorReports(client, scope, tenant, signal);
    this.#mirrors.cache.start(signal).subscribe((name, mirror, before) => {
      if (!mirror) this.#repairs.delete(name);
      if (!mirror && !tenant.services.has(name)) this.#forget(name);
      // A mirror that has no Service may be an orphan, unless it is terminating already.
      if (tenant.services.has(name) || (mirror && !mirror.metadata.deletionTimestamp)) tenant.changed(name);
      // A change that was held back for the sake of a shared address may be possible now.
      const sharing = (one: Service | undefined): unknown => one && [appearanceOf(one), publishedAddresses(one)];
      if (!before || sharingKeyOf(before) === undefined || isDeepStrictEqual(sharing(mirror), sharing(before))) return;
      for (const peer of this.#cachedPeers(name, sharingKeyOf(before)))
        if (peer.service) tenant.changed(peer.mirror.metadata.name);
    }, signal);
  }

  async ensure(service: Service, { live }: { live: boolean }): Promise<Outcome> {
    const name = loadBalancerName(service);
    await this.#mirrors.cache.ready();
    const mirror =
      (live ? await this.#mirrors.read(name) : this.#mirrors.cache.get(name)) ?? (await this.#create(service));
    if (mirror instanceof KnownError) return { ingress: [], notices: [], errors: [mirror] };
    const conflict = conflictOf(mirror, this.#scope, this.#tenant.identity());
    if (conflict) throw conflict;
    this.#noteSeen(name);
    const isReplaced = live && lacksClass({ service, scope: this.#scope }, mirror);
    if (isReplaced) await this.#mirrors.delete(mirror);
    // The mirror is made again once it is gone.
    if (isReplaced || mirror.metadata.deletionTimestamp) return { ingress: [], notices: [] };
    return this.#converge(service, mirror);
  }

  async remove(service: Service): Promise<boolean> {
    const name = loadBalancerName(service);
    const cached = this.#mirrors.cache.get(name);
    const mirror = cached && !cached.metadata.deletionTimestamp ? cached : await this.#mirrors.read(name);
    if (mirror && conflictOf(mirror, this.#scope, this.#tenant.identity())) return true;
    if (mirror && isServedDespiteClass(service, mirror)) throw new TerminalError(CLASS_NOT_MAPPED);
    if (mirror) this.#noteSeen(name);
    else if (ingressOf(service).length > 0) await this.#assertAbsenceIsReal(name);
    if (mirror && !(await this.#mirrors.delete(mirror))) return false;
    await this.#router.release(name);
    this.#forget(name);
    return true;
  }

  async #create(service: Service): Promise<Service | KnownError> {
    const name = loadBalancerName(service);
    if (ingressOf(service).length > 0) {
      const existing = await this.#mirrors.read(name);
      if (existing) return existing;
      await this.#assertAbsenceIsReal(name);
    }
    const draft = planNewMirror(await this.#observe(service, undefined));
    return draft instanceof KnownError ? draft : this.#mirrors.create(draft);
  }

  /** Our slices are written before the selector goes, and deleted after it is back, so that traffic never stops. */
  async #converge(service: Service, found: Service): Promise<Outcome> {
    let observed = await this.#observe(service, found);
    let plan = planService(observed, found);
    if (plan.affectsSharing) {
      // The cache has only this tenant's mirrors, and an address can be shared with any Service in the namespace.
      observed = { ...observed, peers: this.#peersAmong(await this.#mirrors.listSharing(), found.metadata.name) };
      plan = planService(observed, found);
    }
    const routed = { service, labels: wantedLabels(plan.input), ports: wantedPorts(service) };
    const usesOurSlices = plan.choice.route === 'slices' && !plan.choice.obstacle && !plan.selectsPods;
    const served = usesOurSlices
      ? await this.#router.serve({ ...routed, mirror: found }, plan.choice.record)
      : undefined;
    if (served?.refusal) plan = planService({ ...observed, slicesAreRefused: true }, found);

    const { mirror, refused } = await this.#edit(found, plan, observed.memory);
    if (plan.selectsPods || plan.choice.route === 'external') await this.#router.retire({ ...routed, mirror });
    const ofRoute = await this.#router.notices(service, plan.choice, served);
    // A refusal by the infra's admission may pass with no event that we could see, so it is retried.
    const unavailable = ofRoute.filter(({ reason }) => served?.refusal && reason === 'EndpointSlicesUnavailable');
    const ingress = mirror.spec?.type === 'LoadBalancer' ? ingressOf(mirror) : [];
    const ofAllocator = await this.#allocator.notices(service, mirror);
    // A mistyped address leaves the Service waiting for its tenant, and not for the infra. The allocator's words come first.
    const typo = ingress.length === 0 ? malformedRequest(mirror) : undefined;
    return {
      ingress: ingress.filter(({ ip, hostname }) => ip ?? hostname),
      errors: [
        ...refused,
        ...unavailable.map((notice) => new KnownError(notice)),
        ...(typo ? [new TerminalError(ofAllocator[0] ?? typo)] : []),
      ],
      notices: [...ofAllocator, ...ofRoute, ...plan.notices],
      review: reviewMirror(service, this.#scope, mirror),
      events: refused.length === 0 ? plan.events : [],
    };
  }

  async #edit(found: Service, { edits, applied }: ServicePlan, memory: RepairMemory | undefined): Promise<EditResult> {
    const { name } = found.metadata;
    const earlierEvents = this.#allocator.eventVersions(found);
    const result = await this.#mirrors.edit(found, edits);
    const made = applied.filter((difference) => result.made.includes(difference));
    this.#repairs.set(name, rememberRepairs(memory, made, found, result.mirror));
    const undone = made.filter((difference) => isUndone(difference, found, result.mirror));
    if (made.length > undone.length) this.#allocator.noteEdit(found, result.mirror, earlierEvents);
    // An edit that had no effect causes no watch event. The next reconcile must yield that field, or retry source ranges.
    if (undone.some(({ closesExposure }) => !closesExposure)) this.#tenant.changed(name);
    const staysOpen = undone.some(({ closesExposure }) => closesExposure);
    return staysOpen ? { ...result, refused: [new KnownError(RANGES_STAY_WIDE)] } : result;
  }

  async #observe(service: Service, mirror: Service | undefined): Promise<Observation> {
    const name = loadBalancerName(service);
    const keys = new Set([askedSharingKey(service, this.#scope), mirror && sharingKeyOf(mirror)]);
    return {
      service,
      scope: this.#scope,
      tenantID: this.#tenant.identity(),
      takeover: this.#tenant.takeover,
      facts: await this.#router.facts(service, mirror),
      peers: [...keys].flatMap((key) => this.#cachedPeers(name, key)),
      memory: this.#repairs.get(name),
    };
  }

  /** The other mirrors that have this sharing key. */
  #cachedPeers(name: string, key: string | undefined): Peer[] {
    return key === undefined ? [] : this.#peersAmong(this.#mirrors.cache.lookup(key), name);
  }

  #peersAmong(infraServices: Service[], except: string): Peer[] {
    return infraServices
      .filter(({ metadata }) => metadata.name !== except)
      .map((mirror) => ({ mirror, service: this.#tenant.services.lookup(mirror.metadata.name)[0] }));
  }

  #noteSeen(name: string): void {
    if (!this.#seenOn.has(name)) this.#seenOn.set(name, this.#client.kubeconfig.server);
  }

  #forget(name: string): void {
    this.#seenOn.delete(name);
    this.#repairs.delete(name);
    this.#allocator.forget(name);
  }

  /** In a wrong namespace every mirror looks deleted. Believing that would give a Service a new address, or leak its real mirror. */
  async #assertAbsenceIsReal(name: string): Promise<void> {
    if (this.#seenOn.get(name) === this.#client.kubeconfig.server || (await this.#tenant.isScopeConfirmed())) return;
    throw new KnownError(wrongScope("The Service's load balancer", this.#scope.namespace));
  }
}

const RANGES_STAY_WIDE: Notice = {
  reason: 'Contested',
  message:
    "The infra's admission keeps the load balancer's source ranges wider than the Service asks. Ask the infra's operator why.",
};

const CLASS_NOT_MAPPED: Notice = {
  reason: 'ClassNotMapped',
  message:
    "The Service's loadBalancerClass is no longer in loadBalancer.classes, so its load balancer is kept but not updated. " +
    "Ask the infra's operator to map the class again, or delete the Service.",
};

/**
 * A Service gets another class only by way of another type, which clears its status. One that still shows its mirror's
 * address has kept its class, and it is the operator who has stopped serving that class. That must not cost the address.
 */
function isServedDespiteClass(service: Service, mirror: Service): boolean {
  if (service.spec?.type !== 'LoadBalancer' || service.metadata.deletionTimestamp) return false;
  const shown = publishedAddresses(service);
  return publishedAddresses(mirror).some((address) => shown.includes(address));
}
