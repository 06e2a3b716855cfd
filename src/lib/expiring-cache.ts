export interface ExpiryOptions<T> {
  /** How long a value is kept, counted from when it was loaded. `Infinity` keeps it for good. */
  valueMs: (value: T) => number;
  /** How long a failure to load is kept, so that callers in a burst do not each try again. */
  failureMs: number;
  /** Returns an expired value at once, and loads its successor in the background. */
  serveStale?: boolean;
}

interface Entry<T> {
  result: Promise<T>;
  hasValue: boolean;
  isExpired: boolean;
}

/** Remembers the results of an asynchronous lookup for a while. Callers that ask for one key together share one load. */
export class ExpiringCache<T> {
  readonly #options: ExpiryOptions<T>;
  readonly #entries = new Map<string, Entry<T>>();

  constructor(options: ExpiryOptions<T>) {
    this.#options = options;
  }

  get size(): number {
    return this.#entries.size;
  }

  has(key: string): boolean {
    return this.#entries.has(key);
  }

  get(key: string, load: () => Promise<T>): Promise<T> {
    const known = this.#entries.get(key);
    if (known && !known.isExpired) return known.result;
    const loading = load();
    const entry = known ?? { result: loading, hasValue: false, isExpired: false };
    entry.isExpired = false;
    this.#entries.set(key, entry);
    loading.then(
      (value) => {
        entry.result = loading;
        entry.hasValue = true;
        this.#expire(key, entry, this.#options.valueMs(value));
      },
      () => this.#expire(key, entry, this.#options.failureMs),
    );
    return entry.result;
  }

  #expire(key: string, entry: Entry<T>, afterMs: number): void {
    const expire = (): void => {
      if (this.#options.serveStale && entry.hasValue) entry.isExpired = true;
      else this.#entries.delete(key);
    };
    if (afterMs === 0) expire();
    else if (afterMs < Infinity) setTimeout(expire, afterMs).unref();
  }
}
