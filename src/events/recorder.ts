import { messageOf } from '../telemetry/log.ts';
import { hasCode } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Draft, Event, KubeObject } from '../kube/objects.ts';
import { EVENTS } from '../kube/resources.ts';
import { pause } from '../lib/time.ts';

export interface Report {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

const MAX_WAITING = 1_000;
const MAX_REMEMBERED = 10_000;
const MAX_MESSAGE_LENGTH = 1_024;
/** The server keeps an Event for an hour, so a fault that lasts is reported again before then. */
const REPEAT_AFTER_MS = 30 * 60_000;
/** Good news waits for this long a lull, which keeps it out of the way of a burst. */
const LULL_MS = 500;
const GAP_MS = 20;

/** Sends Events behind the real work: one at a time, Warnings first, without repeats, and from a bounded backlog. */
export class Recorder {
  readonly #client: KubeClient;
  readonly #signal: AbortSignal;
  readonly #waiting: Record<Report['type'], Draft<Event>[]> = { Warning: [], Normal: [] };
  readonly #warnedAt = new Map<string, number>();
  #lastRecordedAt = 0;
  #sending = false;

  constructor(client: KubeClient, signal: AbortSignal) {
    this.#client = client;
    this.#signal = signal;
  }

  record(kind: 'Node' | 'Service', { metadata }: KubeObject, { type, reason, message }: Report): void {
    const { name, namespace, uid } = metadata;
    // Work that the end of a term cuts short has not failed.
    if (type === 'Warning' && (this.#signal.aborted || this.#isRepeat(`${uid} ${reason} ${message}`))) return;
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

  #isRepeat(key: string): boolean {
    const now = performance.now();
    if (now - (this.#warnedAt.get(key) ?? -Infinity) < REPEAT_AFTER_MS) return true;
    if (this.#warnedAt.size === MAX_REMEMBERED) this.#warnedAt.clear();
    this.#warnedAt.set(key, now);
    return false;
  }

  async #send(): Promise<void> {
    this.#sending = true;
    const { Warning: warnings, Normal: news } = this.#waiting;
    while (!this.#signal.aborted && warnings.length + news.length > 0) {
      const event = warnings.shift() ?? (performance.now() - this.#lastRecordedAt > LULL_MS ? news.shift() : undefined);
      if (event) await this.#create(event);
      await pause(GAP_MS, this.#signal);
    }
    this.#sending = false;
  }

  async #create(event: Draft<Event>): Promise<void> {
    try {
      await this.#client.api(EVENTS, event.metadata.namespace).create(event);
    } catch (error) {
      // The log has it already. A namespace that is being deleted refuses Events, as does a narrow role.
      const level = hasCode(error, 403, 404) ? 'debug' : 'warn';
      this.#client.telemetry.log[level]({ error: messageOf(error) }, 'cannot record an Event');
    }
  }
}
