import { isDeepStrictEqual } from 'node:util';
import { loadBalancerName, type LoadBalancers, type Outcome, type Provisioner } from '../../cloud/load-balancers.ts';
import { noticeOf, type Notice } from '../../events/errors.ts';
import { needsRelease, wantsLoadBalancer } from '../../plans/service-claim.ts';
import { ingressOf, readyCondition } from '../../plans/service-status.ts';
import { IDENTITY_SERVICE } from '../caches.ts';
import { hasCode, isAbsent } from '../../kube/api-error.ts';
import type { Service } from '../../kube/objects.ts';
import { SERVICES } from '../../kube/resources.ts';
import { every } from '../../lib/time.ts';
import type { Context } from '../context.ts';
import { OrphanCollector } from './orphans.ts';
import { Queue, type Result } from '../queue.ts';
import { ServiceWriter } from './writer.ts';

/** Most addresses come within this time, and then the Service's status is written once instead of twice. */
const QUIET_WAIT_MS = 1_000;
/** By the queue's back-off, about 3 s. */
const QUIET_REMOVAL_TRIES = 5;

const REMOVAL_PENDING: Notice = {
  reason: 'RemovalPending',
  message:
    "The infra was asked to remove the load balancer and has not finished. Ask the infra's operator whether a finalizer holds it.",
};

interface Wait {
  since: number;
  pollAt: number;
}

/** Gives each LoadBalancer Service a load balancer and its address. Keys are load balancer names, which follow the UID. */
export class ServiceController {
  readonly #context: Context;
  readonly #loadBalancers: LoadBalancers;
  readonly #provisioner: Provisioner;
  readonly #queue: Queue;
  readonly #writer: ServiceWriter;
  readonly #orphans: OrphanCollector;
  /** The Services that have no address. */
  readonly #waits = new Map<string, Wait>();
  /** The Services whose load balancers we have removed, until they leave the cache. */
  readonly #removed = new Set<string>();

  /** The Service cache must be synced. */
  constructor(context: Context, loadBalancers: LoadBalancers) {
    const { client, nodes, services, settings, signal, checkTerm } = context;
    const identity = (): string => {
      const uid = services.get(IDENTITY_SERVICE)?.metadata.uid;
      if (!uid) throw new Error(`the Service ${IDENTITY_SERVICE}, whose UID identifies this cluster, does not exist`);
      return uid;
    };
    this.#context = context;
    this.#loadBalancers = loadBalancers;
    this.#writer = new ServiceWriter(context);
    this.#orphans = new OrphanCollector(context, loadBalancers, identity);
    this.#queue = new Queue(
      { ...client.telemetry, name: 'services', workers: settings.serviceWorkers, reconcile: (n) => this.#reconcile(n) },
      signal,
    );
    this.#provisioner = loadBalancers.start(
      {
        identity,
        checkTerm,
        client,
        nodes,
        services,
        annotate: (service, annotations) => this.#writer.annotate(service, annotations),
        changed: (name) => (services.has(name) ? this.#queue.add(name) : this.#orphans.suspect(name)),
      },
      signal,
    );
  }

  async run(): Promise<void> {
    const { services, settings, signal } = this.#context;
    const addAll = (): void => {
      for (const service of services.values()) this.#queue.add(loadBalancerName(service));
    };
    services.subscribe((key, after, before) => {
      // A new identity is stamped on everything.
      if (key === IDENTITY_SERVICE && !before) addAll();
      this.#onChange(after, before);
    }, signal);
    every(settings.serviceResyncMs, signal, addAll);
    addAll();
    await Promise.all([this.#queue.stopped(), this.#orphans.run()]);
    for (const name of this.#waits.keys()) this.#endWait(name);
  }

  #onChange(after: Service | undefined, before: Service | undefined): void {
    const service = after ?? before;
    if (!service) return;
    const name = loadBalancerName(service);
    // Gone without passing through release: someone removed the finalizer.
    const wasOurs = wantsLoadBalancer(service, this.#loadBalancers) || needsRelease(service);
    if (!after && !this.#removed.delete(name) && wasOurs) this.#orphans.suspect(name);
    // Our own report of a failure must not cut its back-off short.
    if (after && before && this.#queue.failures(name) > 0 && onlyStatusDiffers(after, before)) return;
    this.#queue.add(name);
  }

  async #reconcile(name: string): Promise<Result> {
    const [service] = this.#context.services.lookup(name);
    try {
      if (service && wantsLoadBalancer(service, this.#loadBalancers)) return await this.#ensure(name, service);
      this.#endWait(name);
      return service && needsRelease(service) ? await this.#release(service) : 'done';
    } catch (error) {
      if (service && isAbsent(error, service.metadata.name)) return 'done';
      if (service && !hasCode(error, 409)) this.#writer.warn(service, [noticeOf(error)]);
      throw error;
    }
  }

  async #ensure(name: string, cached: Service): Promise<Result> {
    this.#removed.delete(name);
    if (ingressOf(cached).length === 0) this.#wait(name, cached);
    // The finalizer comes before anything is made, so that nothing can leak.
    const service = await this.#writer.claim(cached);
    const live = this.#queue.failures(name) > 0 || Date.now() >= (this.#waits.get(name)?.pollAt ?? Infinity);
    const outcome = await this.#provision(service, live);
    const notices = distinct([...outcome.notices, ...this.#loadBalancers.review(service)]);
    this.#writer.warn(service, outcome.events ?? []);

    let result: Result = 'done';
    if (outcome.ingress.length === 0) {
      const { pollMs, timeoutMs } = this.#loadBalancers;
      const wait = this.#wait(name, service);
      const now = Date.now();
      const waited = now - wait.since;
      if (live) wait.pollAt = now + pollMs;
      const isNew = ingressOf(service).length === 0 && !readyCondition(service);
      if (isNew && !outcome.incomplete && waited < QUIET_WAIT_MS) return { afterMs: QUIET_WAIT_MS - waited };
      if (waited >= timeoutMs && !outcome.incomplete) notices.unshift(addressTimeout(timeoutMs));
      result = { afterMs: Math.min(wait.pollAt - now, waited < timeoutMs ? timeoutMs - waited : Infinity) };
    }
    await this.#writer.publish(service, outcome.ingress, notices);
    if (outcome.ingress.length > 0) this.#endWait(name, { arrived: true });
    return outcome.incomplete ? 'retry' : result;
  }

  /** A failure keeps the addresses that the Service has, and is shown on it. */
  async #provision(service: Service, live: boolean): Promise<Outcome> {
    try {
      const outcome = await this.#provisioner.ensure(service, { live });
      // A cache can be older than the Service's status, so an address is withdrawn only on a live read.
      const withdraws = outcome.ingress.length === 0 && ingressOf(service).length > 0;
      return withdraws && !live ? await this.#provisioner.ensure(service, { live: true }) : outcome;
    } catch (error) {
      if (hasCode(error, 409) || this.#context.signal.aborted) throw error;
      this.#context.client.telemetry.metrics.reconcileErrors.inc({ queue: 'services' });
      return { ingress: ingressOf(service), notices: [noticeOf(error)], incomplete: true };
    }
  }

  async #release(service: Service): Promise<Result> {
    const { name, namespace, uid, deletionTimestamp } = service.metadata;
    // A deletion cannot be taken back, but a change of type can.
    if (!deletionTimestamp) {
      const live = await this.#context.client.api(SERVICES, namespace).find(name);
      if (live?.metadata.uid === uid && !needsRelease(live)) return 'retry';
    }
    const isGone = await this.#provisioner.remove(service).catch(async (error: unknown) => {
      if (!hasCode(error, 409)) await this.#writer.publish(service, ingressOf(service), [noticeOf(error)]);
      throw error;
    });
    if (!isGone) {
      const isSlow = this.#queue.failures(loadBalancerName(service)) >= QUIET_REMOVAL_TRIES;
      if (isSlow) await this.#writer.publish(service, ingressOf(service), [REMOVAL_PENDING]);
      return 'retry';
    }
    const key = loadBalancerName(service);
    if (this.#context.services.has(key)) this.#removed.add(key);
    await this.#writer.release(service);
    return 'done';
  }

  /** The condition remembers when a wait began, so the timeout holds across a restart. */
  #wait(name: string, service: Service): Wait {
    let wait = this.#waits.get(name);
    if (!wait) {
      const condition = readyCondition(service);
      const since = condition?.status === 'False' ? Date.parse(condition.lastTransitionTime) : Date.now();
      wait = { since, pollAt: Date.now() + this.#loadBalancers.pollMs };
      this.#waits.set(name, wait);
      this.#context.client.telemetry.metrics.pendingLoadBalancers.inc();
    }
    return wait;
  }

  #endWait(name: string, { arrived = false } = {}): void {
    const wait = this.#waits.get(name);
    if (!wait) return;
    const { metrics } = this.#context.client.telemetry;
    this.#waits.delete(name);
    metrics.pendingLoadBalancers.dec();
    if (arrived) metrics.timeToAddress.observe((Date.now() - wait.since) / 1000);
  }
}

function onlyStatusDiffers(after: Service, before: Service): boolean {
  const intent = ({ spec, metadata }: Service): unknown => [spec, { ...metadata, resourceVersion: '' }];
  return isDeepStrictEqual(intent(after), intent(before));
}

function distinct(notices: Notice[]): Notice[] {
  return notices.filter((notice, at) => notices.findIndex(({ message }) => message === notice.message) === at);
}

function addressTimeout(timeoutMs: number): Notice {
  return {
    reason: 'AddressTimeout',
    message:
      `The infra has given no address in ${timeoutMs / 1000} s. One that comes later will still be used. ` +
      "Ask the infra's operator whether its address pool is empty.",
  };
}
