import { isDeepStrictEqual } from 'node:util';
import { loadBalancerName, type LoadBalancers, type Outcome, type Provisioner } from '../../cloud/load-balancers.ts';
import { noticeOf, TerminalError } from '../../events/errors.ts';
import { distinctNotices, type Notice } from '../../events/notice.ts';
import { hasCode, isAbsent } from '../../kube/api-error.ts';
import type { Service } from '../../kube/objects.ts';
import { SERVICES } from '../../kube/resources.ts';
import { every } from '../../lib/time.ts';
import { needsRelease, wantsLoadBalancer } from '../../plans/service-claim.ts';
import { reviewService } from '../../plans/service-review.ts';
import { ingressOf, readyCondition } from '../../plans/service-status.ts';
import { IDENTITY_SERVICE } from '../caches.ts';
import type { Context } from '../context.ts';
import { Queue, type Result } from '../queue.ts';
import { AddressWaits } from './address-waits.ts';
import { OrphanCollector } from './orphans.ts';
import { ServiceWriter } from './writer.ts';

/** Most addresses come within this time, and then the Service's status is written once instead of twice. */
const QUIET_WAIT_MS = 1_000;
/** A removal is reported as pending after this many tries, which the queue's back-off spreads over about 3 s. */
const QUIET_REMOVAL_TRIES = 5;

const REMOVAL_PENDING: Notice = {
  reason: 'RemovalPending',
  message:
    "The infra was asked to remove the load balancer and has not finished. Ask the infra's operator whether a finalizer holds it.",
};

/** Gives each LoadBalancer Service a load balancer and its address. Keys are load balancer names, which follow the UID. */
export class ServiceController {
  readonly #context: Context;
  readonly #loadBalancers: LoadBalancers;
  readonly #provisioner: Provisioner;
  readonly #queue: Queue;
  readonly #writer: ServiceWriter;
  readonly #orphans: OrphanCollector;
  readonly #waits: AddressWaits;
  /** The Services whose load balancers we have removed, until they leave the cache. */
  readonly #removed = new Set<string>();

  /** The Service cache must be synced. */
  constructor(context: Context) {
    const { client, telemetry, nodes, services, settings, scopeCheck, signal, assertLeading } = context;
    const { loadBalancers } = context.cloud;
    const identity = (): string => {
      const uid = services.get(IDENTITY_SERVICE)?.metadata.uid;
      if (!uid) throw new Error(`the Service ${IDENTITY_SERVICE}, whose UID identifies this cluster, does not exist`);
      return uid;
    };
    this.#context = context;
    this.#loadBalancers = loadBalancers;
    this.#writer = new ServiceWriter(context);
    this.#orphans = new OrphanCollector(context, identity);
    this.#waits = new AddressWaits(telemetry.metrics, loadBalancers.pollMs);
    this.#queue = new Queue(
      { ...telemetry, name: 'services', workers: settings.serviceWorkers, reconcile: (n) => this.#reconcile(n) },
      signal,
    );
    this.#provisioner = loadBalancers.start(
      {
        identity,
        takeover: context.takeover,
        assertLeading,
        client,
        nodes,
        services,
        annotate: (service, annotations) => this.#writer.annotate(service, annotations),
        isScopeConfirmed: () => scopeCheck.isConfirmed(),
        changed: (name) => (services.has(name) ? this.#queue.add(name) : this.#orphans.suspect(name)),
      },
      signal,
    );
  }

  async run(): Promise<void> {
    const { services, recorder, settings, signal } = this.#context;
    const addAll = (): void => {
      for (const service of services.values()) this.#queue.add(loadBalancerName(service));
    };
    services.subscribe((key, after, before) => {
      // When the identity Service is created anew, every load balancer must be marked with its new UID.
      if (key === IDENTITY_SERVICE && !before) addAll();
      this.#onChange(after, before);
    }, signal);
    recorder.onWarningDue('Service', (metadata) => this.#queue.add(loadBalancerName({ metadata })));
    every(settings.serviceResyncMs, signal, addAll);
    addAll();
    await Promise.all([this.#queue.stopped(), this.#orphans.run()]);
    this.#waits.endAll();
  }

  #onChange(after: Service | undefined, before: Service | undefined): void {
    const service = after ?? before;
    if (!service) return;
    const name = loadBalancerName(service);
    // A Service that vanishes before we have removed its load balancer has had its finalizer stripped by someone else.
    const wasOurs = wantsLoadBalancer(service, this.#loadBalancers) || needsRelease(service, this.#context.cloud);
    if (!after && !this.#removed.delete(name) && wasOurs) this.#orphans.suspect(name);
    // Writing a failure into the Service's status must not cut the back-off for that failure short.
    if (after && before && this.#queue.failures(name) > 0 && onlyStatusDiffers(after, before)) return;
    this.#queue.add(name);
  }

  async #reconcile(name: string): Promise<Result> {
    const [service] = this.#context.services.lookup(name);
    try {
      if (service && wantsLoadBalancer(service, this.#loadBalancers)) return await this.#ensure(name, service);
      this.#waits.end(name, 'needs no address');
      return service && needsRelease(service, this.#context.cloud) ? await this.#release(service) : 'done';
    } catch (error) {
      if (service && isAbsent(error, service.metadata.name)) return 'done';
      if (service && !hasCode(error, 409)) this.#writer.warn(service, [noticeOf(error)]);
      throw error;
    }
  }

  async #ensure(name: string, cached: Service): Promise<Result> {
    this.#removed.delete(name);
    if (ingressOf(cached).length === 0) this.#waits.begin(name, cached);
    // The finalizer is added before anything is made in the infra, so that nothing can leak.
    const service = await this.#writer.claim(cached);
    const live = this.#queue.failures(name) > 0 || this.#waits.isPollDue(name);
    const { ingress, errors = [], events = [], review, ...outcome } = await this.#provision(service, live);
    const reviewer = review ? { review: () => review } : this.#loadBalancers;
    const notices = [...errors.map(noticeOf), ...outcome.notices, ...reviewService(service, reviewer)];
    this.#writer.warn(service, events);

    let result: Result = 'done';
    if (ingress.length === 0 && errors.length === 0) {
      const { pollMs, timeoutMs } = this.#loadBalancers;
      const wait = this.#waits.begin(name, service);
      const now = Date.now();
      const waited = now - wait.since;
      if (live) wait.pollAt = now + pollMs;
      const isNew = ingressOf(service).length === 0 && !readyCondition(service);
      if (isNew && waited < QUIET_WAIT_MS) return { afterMs: QUIET_WAIT_MS - waited };
      if (waited >= timeoutMs) notices.unshift(addressTimeout(timeoutMs));
      result = { afterMs: Math.min(wait.pollAt - now, waited < timeoutMs ? timeoutMs - waited : Infinity) };
    }
    await this.#writer.publish(service, ingress, distinctNotices(notices));
    const retried = errors.filter((error) => !(error instanceof TerminalError));
    if (ingress.length > 0) this.#waits.end(name, 'got an address');
    else if (retried.length < errors.length) this.#waits.end(name, 'is invalid');
    if (retried.length > 0) throw retried[0];
    return result;
  }

  /** When the provisioner throws, the Service keeps the addresses that it has. */
  async #provision(service: Service, live: boolean): Promise<Outcome> {
    try {
      const outcome = await this.#provisioner.ensure(service, { live });
      // A cache can be older than the Service's status, so an address is withdrawn only on a live read.
      const withdraws = outcome.ingress.length === 0 && ingressOf(service).length > 0;
      return withdraws && !live ? await this.#provisioner.ensure(service, { live: true }) : outcome;
    } catch (error) {
      if (hasCode(error, 409) || this.#context.signal.aborted) throw error;
      return { ingress: ingressOf(service), notices: [], errors: [error] };
    }
  }

  async #release(service: Service): Promise<Result> {
    const { name, namespace, uid, deletionTimestamp } = service.metadata;
    // A change of type may have been undone since the cache saw it, so it is read again. A deletion cannot be undone.
    if (!deletionTimestamp) {
      const live = await this.#context.client.api(SERVICES, namespace).find(name);
      if (live?.metadata.uid === uid && !needsRelease(live, this.#context.cloud)) return 'backOff';
    }
    const isGone = await this.#provisioner.remove(service).catch(async (error: unknown) => {
      if (!hasCode(error, 409)) await this.#writer.publish(service, ingressOf(service), [noticeOf(error)]);
      throw error;
    });
    if (!isGone) {
      const isSlow = this.#queue.failures(loadBalancerName(service)) >= QUIET_REMOVAL_TRIES;
      if (isSlow) await this.#writer.publish(service, ingressOf(service), [REMOVAL_PENDING]);
      return 'backOff';
    }
    const key = loadBalancerName(service);
    if (this.#context.services.has(key)) this.#removed.add(key);
    await this.#writer.release(service);
    return 'done';
  }
}

function onlyStatusDiffers(after: Service, before: Service): boolean {
  const withoutStatus = ({ spec, metadata }: Service): unknown => [spec, { ...metadata, resourceVersion: '' }];
  return isDeepStrictEqual(withoutStatus(after), withoutStatus(before));
}

function addressTimeout(timeoutMs: number): Notice {
  return {
    reason: 'AddressTimeout',
    message:
      `The infra has given no address in ${timeoutMs / 1000} s. One that comes later will still be used. ` +
      "Ask the infra's operator whether its address pool is empty.",
  };
}
