import { isDeepStrictEqual } from 'node:util';
import type { TenantAccess } from '../../../cloud/load-balancers.ts';
import type { Notice } from '../../../events/notice.ts';
import { KubeClient } from '../../../kube/client.ts';
import { keyOf, type Event, type Service } from '../../../kube/objects.ts';
import { OptionalCache } from '../../../kube/optional-cache.ts';
import { EVENTS } from '../../../kube/resources.ts';
import type { Versioned } from '../../../kube/watch-cache.ts';
import { pause } from '../../../lib/time.ts';
import { ingressOf, publishedAddresses } from '../../../plans/service-status.ts';
import type { Scope } from '../config/scope.ts';
import { redact } from './redaction.ts';
import { unmetRequests } from './requests.ts';

/** On a tenant's Service: the allocator's last Warning. It outlasts the infra's Event, which expires after an hour. */
export const INFRA_WARNING_ANNOTATION = 'underkube.io/infra-warning';

/** A Warning Event on a mirror. */
interface InfraEvent extends Versioned {
  mirror: string;
  mirrorUID: string;
  at: string;
  text: string;
  /** Whether it says that a request failed. Other Warnings, such as one about a deprecated annotation, need no action. */
  isFailure: boolean;
}

/** What we remember of one mirror. */
interface Request {
  addresses: string;
  /** The versions of the Events that came before the mirror's present request or addresses, and so do not speak of them. */
  outdated: Set<string>;
  /** Set just after an edit of what the mirror requests, while the allocator has not had time to act on it. */
  isFresh: boolean;
}

const ALLOCATOR_GRACE_MS = 1_000;

const WAITING: Notice = { reason: 'Pending', message: "The infra's allocator has not yet answered the new request." };

/** Tells a tenant why the infra's allocator has not given its mirror what it asks for. */
export class AllocatorReports {
  readonly #tenant: TenantAccess;
  readonly #signal: AbortSignal;
  readonly #events: OptionalCache<Event, InfraEvent>;
  readonly #requests = new Map<string, Request>();

  constructor(client: KubeClient, { namespace }: Scope, tenant: TenantAccess, signal: AbortSignal) {
    this.#tenant = tenant;
    this.#signal = signal;
    const query = { fieldSelector: 'involvedObject.kind=Service,type=Warning' };
    this.#events = new OptionalCache(
      { client, namespace, resource: EVENTS, query, trim: infraEventOf, index: ({ mirrorUID }) => [mirrorUID] },
      (_, after, before) => this.#wake((after ?? before)?.mirror ?? ''),
      signal,
    );
    this.#events.peek();
  }

  /** The versions of the Warning Events that a mirror has now. */
  eventVersions(mirror: Service): Set<string> {
    return versionsOf(this.#eventsOn(mirror));
  }

  /** Call it after an edit to a mirror. The Events from before the edit are about an earlier request. */
  noteEdit(before: Service, after: Service, earlierEvents: Set<string>): void {
    const request = this.#begin(before, earlierEvents);
    if (isDeepStrictEqual(unmetRequests(before), unmetRequests(after))) return;
    request.isFresh = true;
    void pause(ALLOCATOR_GRACE_MS, this.#signal).then(() => {
      request.isFresh = false;
      this.#wake(after.metadata.name);
    });
  }

  /** The allocator's reasons, from the mirror's conditions and Events, and then the requests that it has not met. */
  async notices(service: Service, mirror: Service): Promise<Notice[]> {
    // Without the Events there is less to say, which is no reason to hold up an address.
    await this.#events.open().catch(() => {});
    const remembered = service.metadata.annotations?.[INFRA_WARNING_ANNOTATION];
    const request = this.#requestOf(mirror, remembered);
    const unmet = unmetRequests(mirror);
    if (request.isFresh && unmet.length > 0) {
      if (remembered) await this.#tenant.annotate(service, { [INFRA_WARNING_ANNOTATION]: null });
      return [WAITING];
    }
    const events = this.#eventsOn(mirror).filter(({ isFailure }) => isFailure);
    const isRefused = ingressOf(mirror).length === 0 || unmet.length > 0;
    const latest = isRefused
      ? events[0]
      : events.find(({ metadata }) => !request.outdated.has(metadata.resourceVersion));
    const warning = latest ? this.#redact(latest.text) : isRefused && !request.isFresh ? remembered : undefined;
    if (warning !== remembered) await this.#tenant.annotate(service, { [INFRA_WARNING_ANNOTATION]: warning ?? null });

    const reasons = [...failedConditions(mirror).map((text) => this.#redact(text)), ...(warning ? [warning] : [])];
    return [
      ...reasons.map((text): Notice => ({ reason: 'InfraWarning', message: `The infra reports: ${text}` })),
      ...unmet,
    ];
  }

  forget(name: string): void {
    this.#requests.delete(name);
  }

  #requestOf(mirror: Service, remembered: string | undefined): Request {
    const known = this.#requests.get(mirror.metadata.name);
    if (known?.addresses === publishedAddresses(mirror).join()) return known;
    // A new leader cannot tell which Events are outdated, so it believes only the one that the last leader was showing.
    const outdated = this.#eventsOn(mirror).filter(({ text }) => known || this.#redact(text) !== remembered);
    return this.#begin(mirror, versionsOf(outdated));
  }

  #begin(mirror: Service, outdated: Set<string>): Request {
    const request = { addresses: publishedAddresses(mirror).join(), outdated, isFresh: false };
    this.#requests.set(mirror.metadata.name, request);
    return request;
  }

  /** The Warning Events on a mirror, the latest first. Their times are in whole seconds, so the order of writing breaks a tie. */
  #eventsOn({ metadata }: Service): InfraEvent[] {
    const order = ({ at, metadata: { resourceVersion } }: InfraEvent): string =>
      `${at.slice(0, 19)} ${resourceVersion.padStart(20)}`;
    return this.#events
      .peek()
      .lookup(metadata.uid)
      .sort((a, b) => (order(a) < order(b) ? 1 : -1));
  }

  #redact(text: string): string {
    return redact(text, (name) => {
      const [service] = this.#tenant.services.lookup(name);
      return service && keyOf(service.metadata);
    });
  }

  #wake(name: string): void {
    if (this.#tenant.services.has(name)) this.#tenant.changed(name);
  }
}

function versionsOf(events: InfraEvent[]): Set<string> {
  return new Set(events.map(({ metadata }) => metadata.resourceVersion));
}

/** A condition is bad when it is False, as Cilium's `IPAMRequestSatisfied`, or True if its name is that of a fault. */
function failedConditions({ status }: Service): string[] {
  return (status?.conditions ?? [])
    .filter(
      (condition) =>
        condition.status === (/(Error|Failed|Failure|Degraded|Conflict)s?$/.test(condition.type) ? 'True' : 'False'),
    )
    .map(({ reason, message }) => (message ? `${reason}: ${message}` : reason));
}

function infraEventOf({
  metadata,
  involvedObject,
  reason = '',
  message,
  series,
  lastTimestamp,
  eventTime,
}: Event): InfraEvent {
  return {
    metadata: { uid: metadata.uid, resourceVersion: metadata.resourceVersion },
    mirror: involvedObject.name ?? '',
    mirrorUID: involvedObject.uid ?? '',
    at: series?.lastObservedTime ?? lastTimestamp ?? eventTime ?? metadata.creationTimestamp ?? '',
    text: `${reason}: ${message}`,
    isFailure: !/deprecat|Endpoint|ClusterIP/i.test(reason),
  };
}
