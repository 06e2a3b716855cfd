import { ApiError, isAbsent } from './api-error.ts';
import type { Draft, KubeObject, Metadata } from './objects.ts';
import { collectionPath, type Resource } from './resources.ts';
import type { Transport } from './transport.ts';

export interface Query {
  labelSelector?: string;
  fieldSelector?: string;
  /** Asks for objects with nothing but their metadata. */
  metadataOnly?: boolean;
  /** Lists in smaller pages. This saves memory, at the cost of round trips, for objects of 10 kB or so such as Nodes. */
  smallPages?: boolean;
}

/** A JSON merge patch: `null` removes a field, and a list is replaced whole. */
export type MergePatch<T> = T extends unknown[]
  ? T
  : T extends object
    ? { [K in keyof T]?: MergePatch<T[K]> | null }
    : T;

export interface Page<T> {
  metadata: { resourceVersion: string; continue?: string };
  items: T[] | null;
}

export interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

/** A page is parsed whole, so its size sets the peak of memory. */
const PAGE_SIZE = 100;
const SMALL_PAGE_SIZE = 25;

/** One kind of object, in one namespace or in all. */
export class Api<T extends KubeObject> {
  readonly resource: Resource<T>;
  readonly #transport: Transport;
  readonly #path: string;
  readonly #timeoutMs: number | undefined;

  constructor(transport: Transport, resource: Resource<T>, namespace?: string, timeoutMs?: number) {
    this.resource = resource;
    this.#transport = transport;
    this.#path = collectionPath(resource, namespace);
    this.#timeoutMs = timeoutMs;
  }

  get(name: string): Promise<T> {
    return this.#send('GET', this.#pathOf(name));
  }

  /** Undefined only when the server says that this object does not exist. A missing CRD throws. */
  async find(name: string): Promise<T | undefined> {
    try {
      return await this.get(name);
    } catch (error) {
      if (isAbsent(error, name)) return undefined;
      throw error;
    }
  }

  async *pages(query: Query = {}, signal?: AbortSignal): AsyncGenerator<Page<T>> {
    let next: string | undefined;
    do {
      const page: Page<T> = await this.#transport.send({
        method: 'GET',
        path: this.#search(query, { limit: String(query.smallPages ? SMALL_PAGE_SIZE : PAGE_SIZE), continue: next }),
        accept: acceptOf(query, 'PartialObjectMetadataList'),
        signal,
      });
      yield page;
      next = page.metadata.continue;
    } while (next);
  }

  /** The collection's present resource version. */
  async version(query: Query): Promise<string> {
    const path = this.#search(query, { limit: '1' });
    return (await this.#transport.send<Page<T>>({ method: 'GET', path })).metadata.resourceVersion;
  }

  async list(query: Query = {}): Promise<T[]> {
    const all: T[] = [];
    for await (const { items } of this.pages(query)) all.push(...(items ?? []));
    return all;
  }

  /**
   * Resolves when the server ends the watch, which it is asked to do within a minute. A connection that died in silence
   * is given up just after that time, which bounds how stale a cache can be.
   */
  watch(query: Query, from: string, onEvent: (event: WatchEvent<T>) => void, signal: AbortSignal): Promise<void> {
    const seconds = 30 + Math.floor(Math.random() * 15);
    const watch = { watch: '1', resourceVersion: from, allowWatchBookmarks: 'true', timeoutSeconds: String(seconds) };
    const path = this.#search(query, watch);
    const accept = acceptOf(query, 'PartialObjectMetadata');
    return this.#transport.stream({ method: 'GET', path, accept, timeoutMs: (seconds + 5) * 1000, signal }, (line) => {
      const event: WatchEvent<T> | { type: 'ERROR'; object: { code: number } } = JSON.parse(line);
      if (event.type === 'ERROR') throw new ApiError(event.object.code, event.object, `watching ${this.#path}`);
      onEvent(event);
    });
  }

  create(object: Draft<T>, { dryRun = false } = {}): Promise<T> {
    return this.#send('POST', dryRun ? `${this.#path}?dryRun=All` : this.#path, object);
  }

  replace(object: T): Promise<T> {
    return this.#send('PUT', this.#pathOf(object.metadata.name), object);
  }

  /** With `metadata.resourceVersion` in the patch, it fails with 409 unless the object is still at that version. */
  patch(name: string, patch: MergePatch<T>): Promise<T> {
    return this.#send('PATCH', this.#pathOf(name), patch);
  }

  patchStatus(name: string, patch: MergePatch<T>): Promise<T> {
    return this.#send('PATCH', `${this.#pathOf(name)}/status`, patch);
  }

  /**
   * Deletes the object with this UID, and never another one of the same name. Returns true when it is gone, and false
   * while finalizers hold it. An object that is terminating already costs no request.
   */
  async delete({
    name,
    uid,
    deletionTimestamp,
  }: Pick<Metadata, 'name' | 'uid' | 'deletionTimestamp'>): Promise<boolean> {
    if (deletionTimestamp) return false;
    try {
      const reply = await this.#send('DELETE', this.#pathOf(name), { preconditions: { uid } });
      return !reply.metadata.deletionTimestamp;
    } catch (error) {
      if (!isAbsent(error, name)) throw error;
      return true;
    }
  }

  #send(method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE', path: string, body?: unknown): Promise<T> {
    return this.#transport.send({ method, path, body, timeoutMs: this.#timeoutMs });
  }

  #pathOf(name: string): string {
    if (/^\.{0,2}$/.test(name)) throw new Error(`"${name}" cannot name an object`);
    return `${this.#path}/${encodeURIComponent(name)}`;
  }

  #search({ labelSelector, fieldSelector }: Query, more: Record<string, string | undefined>): string {
    const search = new URLSearchParams();
    for (const [key, value] of Object.entries({ labelSelector, fieldSelector, ...more })) {
      if (value) search.set(key, value);
    }
    return `${this.#path}?${search.toString()}`;
  }
}

function acceptOf({ metadataOnly }: Query, kind: string): string | undefined {
  return metadataOnly ? `application/json;as=${kind};g=meta.k8s.io;v=v1` : undefined;
}
