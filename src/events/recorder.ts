import { hasCode } from '../kube/api-error.ts';
import { KubeClient } from '../kube/client.ts';
import type { Draft, Event, KubeObject, Metadata } from '../kube/objects.ts';
import { EVENTS } from '../kube/resources.ts';
import { messageOf } from '../lib/errors.ts';
import { aborted, pause } from '../lib/time.ts';
import type { Notice } from './notice.ts';
import { eventTypeOf } from './reasons/catalogue.ts';

type Kind = 'Node' | 'Service';
type Subject = Pick<Metadata, 'name' | 'uid'>;

/** Each Event type has its own backlog of this length. An Event that does not fit is only logged. */
const MAX_WAITING = 1_000;
const MAX_RECENT_WARNINGS = 10_000;
const MAX_MESSAGE_LENGTH = 1_024;
/** The API server keeps an Event for an hour, so a Warning that still holds is recorded again before then. */
const REPEAT_AFTER_MS = 30 * 60_000;
/** Normal Events are sent only after this long without a new Event, so that they do not slow a burst of real work. */
const QUIET_MS = 500;
const GAP_MS = 20;

/** Sends Events in the background: one at a time, Warnings first, and each Warning at most once in a repeat period. */
export class Recorder {
  readonly #client: KubeClient;
  readonly #signal: AbortSignal;
  readonly #repeatAfterMs: number;
  readonly #waiting = { Warning: new Array<Draft<Event>>(), Normal: new Array<Draft<Event>>() };
  /** The Warnings that are not to be recorded again yet, oldest first, each with the timer that ends that. */
  readonly #recent = new Map<string, NodeJS.Timeout>();
  readonly #dueHandlers: Partial<Record<Kind, (subject: Subject) => void>> = {};
  readonly #startedAt = performance.now();
  #lastRecordedAt = 0;
  #sending = false;

  constructor(client: KubeClient, signal: AbortSignal, repeatAfterMs = REPEAT_AFTER_MS) {
    this.#client = client;
    this.#signal = signal;
    this.#repeatAfterMs = repeatAfterMs;
    void aborted(signal).then(() => this.#recent.forEach(clearTimeout));
  }

  /** Calls `reconcile` when a Warning on an object is due to be repeated. A reconcile records it again if it still holds. */
  onWarningDue(kind: Kind, reconcile: (subject: Subject) => void): void {
    this.#dueHandlers[kind] = reconcile;
  }

  /** Logs a notice, and sends it as an Event of the type that the catalogue gives its reason. */
  record(kind: Kind, { metadata }: KubeObject, notice: Notice): void {
    const { name, namespace, uid } = metadata;
    const { reason, message } = notice;
    const type = eventTypeOf(reason);
    if (type === 'Warning' && !this.#noteWarning(kind, metadata, notice, this.#repeatAfterMs)) return;
    this.#client.telemetry.log[type === 'Warning' ? 'warn' : 'info']({ kind, namespace, name, reason }, message);
    this.#lastRecordedAt = performance.now();
    const waiting = this.#waiting[type];
    if (waiting.length === MAX_WAITING) return;
    const now = new Date().toISOString();
    waiting.push({
      metadata: { name: `${uid}.${process.hrtime.bigint().toString(36)}`, namespace: namespace ?? 'default' },
      involvedObject: { apiVersion: 'v1', kind, name, namespace, uid },
      type,
      reason,
      message: message.slice(0, MAX_MESSAGE_LENGTH),
      source: { component: 'underkube' },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    });
    if (!this.#sending) void this.#send();
  }

  /**
   * As `record`, for a Warning that the object already shows. An earlier leader may have sent its Event, so it is held back
   * for the first half of a repeat period. That way a restart writes nothing, and the Event is renewed before it expires.
   */
  recordStanding(kind: Kind, object: KubeObject, notice: Notice): void {
    const remainingMs = this.#startedAt + this.#repeatAfterMs / 2 - performance.now();
    if (remainingMs >= 1) this.#noteWarning(kind, object.metadata, notice, remainingMs);
    else this.record(kind, object, notice);
  }

  /** Returns whether the Warning is new, and if so suppresses it for `suppressMs`. */
  #noteWarning(kind: Kind, { name, uid }: Subject, { reason, message }: Notice, suppressMs: number): boolean {
    const key = `${uid} ${reason} ${message}`;
    // Work that the end of a term cuts short has not failed, and deserves no Warning.
    if (this.#signal.aborted || this.#recent.has(key)) return false;
    const [oldest] = this.#recent;
    if (oldest && this.#recent.size === MAX_RECENT_WARNINGS) {
      this.#recent.delete(oldest[0]);
      clearTimeout(oldest[1]);
    }
    const becomeDue = (): void => {
      this.#recent.delete(key);
      this.#dueHandlers[kind]?.({ name, uid });
    };
    this.#recent.set(key, setTimeout(becomeDue, suppressMs));
    return true;
  }

  async #send(): Promise<void> {
    this.#sending = true;
    const { Warning: warnings, Normal: normal } = this.#waiting;
    while (!this.#signal.aborted && warnings.length + normal.length > 0) {
      const isQuiet = performance.now() - this.#lastRecordedAt > QUIET_MS;
      const event = warnings.shift() ?? (isQuiet ? normal.shift() : undefined);
      if (event) await this.#create(event);
      await pause(GAP_MS, this.#signal);
    }
    this.#sending = false;
  }

  async #create(event: Draft<Event>): Promise<void> {
    try {
      await this.#client.api(EVENTS, event.metadata.namespace).create(event);
    } catch (error) {
      // A terminating namespace refuses Events, and so does a narrow role. The log has the message already.
      const level = hasCode(error, 403, 404) ? 'debug' : 'warn';
      this.#client.telemetry.log[level]({ error: messageOf(error) }, 'cannot record an Event');
    }
  }
}
