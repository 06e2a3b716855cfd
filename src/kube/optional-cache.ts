import { ExpiringCache } from '../lib/expiring-cache.ts';
import type { KubeObject } from './objects.ts';
import { WatchCache, type CacheOptions, type ChangeHandler, type Versioned } from './watch-cache.ts';

const ASK_AGAIN_MS = 60_000;

/** A cache for a feature that RBAC may not allow. It starts at first use, and only once the permissions are there. */
export class OptionalCache<Raw extends KubeObject, Kept extends Versioned = Raw> {
  readonly #options: CacheOptions<Raw, Kept>;
  readonly #verbs: string[];
  readonly #signal: AbortSignal;
  readonly #cache: WatchCache<Raw, Kept>;
  readonly #permission = new ExpiringCache<boolean>({
    valueMs: (isGranted) => (isGranted ? Infinity : ASK_AGAIN_MS),
    failureMs: 1_000,
  });

  /** `verbs` are those that the feature needs beside list and watch. */
  constructor(
    options: CacheOptions<Raw, Kept> & { verbs?: string[] },
    handler: ChangeHandler<Kept>,
    signal: AbortSignal,
  ) {
    this.#options = options;
    this.#verbs = ['list', 'watch', ...(options.verbs ?? [])];
    this.#signal = signal;
    this.#cache = new WatchCache(options);
    this.#cache.subscribe(handler, signal);
  }

  /** Whether RBAC allows the feature. This starts no watch. */
  isPermitted(): Promise<boolean> {
    return this.#permission.get('', () => this.#askServer());
  }

  /** The synced cache, or undefined when it is not permitted. Throws when that cannot be told. */
  async open(): Promise<WatchCache<Raw, Kept> | undefined> {
    if (!(await this.isPermitted())) return undefined;
    await this.#cache.start(this.#signal).ready();
    return this.#cache;
  }

  /** Returns the cache without waiting, so it may be empty. It is opened in the background, and the handler hears of its objects. */
  peek(): WatchCache<Raw, Kept> {
    if (!this.#cache.synced) this.open().catch(() => {});
    return this.#cache;
  }

  async #askServer(): Promise<boolean> {
    const { client, resource, namespace } = this.#options;
    for (const verb of this.#verbs) if (!(await client.may({ verb, resource, namespace }))) return false;
    return true;
  }
}
