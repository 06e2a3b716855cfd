import { messageOf } from '../lib/errors.ts';
import { Multimap } from '../lib/multimap.ts';
import { aborted, backoff, pause } from '../lib/time.ts';
import { ApiError, hasCode } from './api-error.ts';
import type { Api, Query, WatchEvent } from './api.ts';
import type { KubeClient } from './client.ts';
import { keyOf, type KubeObject } from './objects.ts';
import type { Resource } from './resources.ts';

export interface CacheOptions<Raw, Kept> {
  client: KubeClient;
  resource: Resource<Raw>;
  /** With a namespace, objects are keyed by name; without one, by `keyOf`. */
  namespace?: string;
  query?: Query;
  /** What to keep of an object, or undefined to leave it out of the cache. `previous` has the same UID. */
  trim: (object: Raw, previous: Kept | undefined) => Kept | undefined;
  /** The index keys under which `lookup` finds an object. */
  index?: (object: Kept) => string[];
}

/** `before` is undefined for a new object and `after` for a deleted one. A changed UID is a deletion, then a creation. */
export type ChangeHandler<T> = (key: string, after: T | undefined, before: T | undefined) => void;

/** What a cache needs of the objects that it keeps. */
export interface Versioned {
  metadata: { uid: string; resourceVersion: string };
}

/** An informer: trimmed, indexed copies of a collection, kept current by a watch that is retried for ever. */
export class WatchCache<Raw extends KubeObject, Kept extends Versioned = Raw> {
  readonly #options: CacheOptions<Raw, Kept>;
  readonly #api: Api<Raw>;
  readonly #objects = new Map<string, Kept>();
  readonly #index = new Multimap();
  readonly #handlers = new Set<ChangeHandler<Kept>>();
  #version: string | undefined;
  #failure: unknown;
  #firstAttempt: Promise<void> | undefined;
  readonly #firstListing = new AbortController();

  constructor(options: CacheOptions<Raw, Kept>) {
    this.#options = options;
    this.#api = options.client.api(options.resource, options.namespace);
  }

  start(signal: AbortSignal): this {
    this.#firstAttempt ??= new Promise((attempted) => void this.#run(signal, attempted).finally(attempted));
    return this;
  }

  /** Whether a listing has completed. Until then, an object that is missing here may well exist. */
  get synced(): boolean {
    return this.#firstListing.signal.aborted;
  }

  /** Waits for the first listing, and throws the latest failure while there has been none. */
  async ready(): Promise<void> {
    await this.#firstAttempt;
    if (!this.synced) throw this.#failure ?? new Error(`${this.#api.resource.plural} have not been listed`);
  }

  /** Waits until a listing has completed, however many attempts that takes, or until `signal` aborts. */
  async untilSynced(signal: AbortSignal): Promise<void> {
    await Promise.race([aborted(this.#firstListing.signal), aborted(signal)]);
  }

  get(key: string): Kept | undefined {
    return this.#objects.get(key);
  }

  keys(): IterableIterator<string> {
    return this.#objects.keys();
  }

  values(): IterableIterator<Kept> {
    return this.#objects.values();
  }

  lookup(indexKey: string): Kept[] {
    return this.#index.get(indexKey).flatMap((key) => this.#objects.get(key) ?? []);
  }

  /** Whether any object is indexed under `indexKey`. */
  has(indexKey: string): boolean {
    return this.#index.has(indexKey);
  }

  subscribe(handler: ChangeHandler<Kept>, signal: AbortSignal): void {
    this.#handlers.add(handler);
    void aborted(signal).then(() => this.#handlers.delete(handler));
  }

  /** Takes in the reply to our own write or read, so that the next reconcile does not act on what it replaced. */
  remember(object: Raw): void {
    if (this.#version !== undefined && isNewer(object.metadata.resourceVersion, this.#version)) {
      this.#apply({ type: 'MODIFIED', object });
    }
  }

  async #run(signal: AbortSignal, attempted: () => void): Promise<void> {
    const { client, resource, query = {} } = this.#options;
    const { log, metrics } = client.telemetry;
    const names = { api: client.name, resource: resource.plural };
    let failures = 0;
    let listedOn: string | undefined;
    // The series starts now, so that a watch which never works grows stale like one that stops working.
    metrics.watchContact.setToCurrentTime(names);
    while (!signal.aborted) {
      const started = performance.now();
      let heard = false;
      const onEvent = (event: WatchEvent<Raw>): void => {
        if (!isWellFormed(event)) throw new Error('a line is no watch event');
        this.#version = event.object.metadata.resourceVersion;
        if (event.type !== 'BOOKMARK') this.#apply(event);
        if (!heard) metrics.watchContact.setToCurrentTime(names);
        heard = true;
      };
      try {
        if (this.#version === undefined || listedOn !== client.kubeconfig.server) {
          this.#version = undefined;
          listedOn = client.kubeconfig.server;
          this.#version = await this.#relist(signal);
          metrics.watchContact.setToCurrentTime(names);
        }
        attempted();
        await this.#api.watch(query, this.#version, onEvent, signal);
        metrics.watchContact.setToCurrentTime(names);
        // A server restored from backup may wait in silence for a version that it has not reached, with no error.
        if (!heard && isNewer(this.#version, await this.#api.version(query))) this.#version = undefined;
      } catch (error) {
        if (signal.aborted) break;
        this.#failure = error;
        attempted();
        if (isOutOfDate(error)) this.#version = undefined;
        else if (failures > 0 || !this.synced) log.warn({ ...names, error: messageOf(error) }, 'cannot watch');
      }
      // In a burst the server closes a watch that lags, so one that was working is resumed at once.
      failures = heard || performance.now() - started > 10_000 ? 0 : failures + 1;
      if (failures > 0) await pause(backoff(failures, 50, 10_000), signal);
    }
    metrics.watchContact.remove(names);
  }

  async #relist(signal: AbortSignal): Promise<string> {
    const unseen = new Set(this.#objects.keys());
    let version = '';
    for await (const page of this.#api.pages(this.#options.query, signal)) {
      version = page.metadata.resourceVersion;
      for (const object of page.items ?? []) {
        const key = this.#keyOf(object);
        unseen.delete(key);
        const unchanged = this.#objects.get(key)?.metadata.resourceVersion === object.metadata.resourceVersion;
        if (!unchanged) this.#store(key, this.#trim(key, object));
      }
    }
    for (const key of unseen) this.#store(key, undefined);
    this.#firstListing.abort();
    return version;
  }

  #apply({ type, object }: WatchEvent<Raw>): void {
    const key = this.#keyOf(object);
    const cachedVersion = this.#objects.get(key)?.metadata.resourceVersion;
    const { resourceVersion } = object.metadata;
    if (type === 'DELETED') {
      if (cachedVersion !== undefined && !isNewer(cachedVersion, resourceVersion)) this.#store(key, undefined);
    } else if (cachedVersion === undefined || isNewer(resourceVersion, cachedVersion)) {
      this.#store(key, this.#trim(key, object));
    }
  }

  #trim(key: string, object: Raw): Kept | undefined {
    const previous = this.#objects.get(key);
    return this.#options.trim(object, previous?.metadata.uid === object.metadata.uid ? previous : undefined);
  }

  #store(key: string, after: Kept | undefined): void {
    const before = this.#objects.get(key);
    if (!before && !after) return;
    if (before && after && before.metadata.uid !== after.metadata.uid) {
      this.#store(key, undefined);
      return this.#store(key, after);
    }
    const { index } = this.#options;
    if (before) for (const indexKey of index?.(before) ?? []) this.#index.delete(indexKey, key);
    if (after) for (const indexKey of index?.(after) ?? []) this.#index.add(indexKey, key);
    if (after) this.#objects.set(key, after);
    else this.#objects.delete(key);
    for (const handler of this.#handlers) handler(key, after, before);
  }

  #keyOf({ metadata }: Raw): string {
    return this.#options.namespace ? metadata.name : keyOf(metadata);
  }
}

/** A proxy between us and the API server can send any JSON, so the fields that the cache relies on are checked. */
function isWellFormed({ type, object }: { type: string; object?: Partial<KubeObject> | null }): boolean {
  const { name, resourceVersion } = object?.metadata ?? {};
  const isChange = ['ADDED', 'MODIFIED', 'DELETED'].includes(type) && typeof name === 'string';
  return typeof resourceVersion === 'string' && (isChange || type === 'BOOKMARK');
}

/** Resource versions of one resource are decimal integers of any length. */
function isNewer(version: string, than: string): boolean {
  return version.length === than.length ? version > than : version.length > than.length;
}

/** Our version is older than the server's history, or newer than its present, as after a restore from backup. */
function isOutOfDate(error: unknown): boolean {
  return hasCode(error, 410) || (error instanceof ApiError && error.message.includes('Too large resource version'));
}
