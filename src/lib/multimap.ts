/** A map from a key to a set of strings. Most keys have one value, which is then stored without a Set to save memory. */
export class Multimap {
  readonly #entries = new Map<string, string | Set<string>>();

  add(key: string, value: string): void {
    const stored = this.#entries.get(key);
    if (stored === undefined) this.#entries.set(key, value);
    else if (typeof stored !== 'string') stored.add(value);
    else if (stored !== value) this.#entries.set(key, new Set([stored, value]));
  }

  delete(key: string, value: string): void {
    const stored = this.#entries.get(key);
    if (typeof stored === 'object') stored.delete(value);
    if (stored === value || (typeof stored === 'object' && stored.size === 0)) this.#entries.delete(key);
  }

  get(key: string): string[] {
    const stored = this.#entries.get(key) ?? [];
    return typeof stored === 'string' ? [stored] : [...stored];
  }

  has(key: string): boolean {
    return this.#entries.has(key);
  }
}
