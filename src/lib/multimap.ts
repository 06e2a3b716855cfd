/** Sets of keys, filed under terms. Most terms have one key, which is then held without a Set to save memory. */
export class Multimap {
  readonly #entries = new Map<string, string | Set<string>>();

  add(term: string, key: string): void {
    const held = this.#entries.get(term);
    if (held === undefined) this.#entries.set(term, key);
    else if (typeof held !== 'string') held.add(key);
    else if (held !== key) this.#entries.set(term, new Set([held, key]));
  }

  delete(term: string, key: string): void {
    const held = this.#entries.get(term);
    if (typeof held === 'object') held.delete(key);
    if (held === key || (typeof held === 'object' && held.size === 0)) this.#entries.delete(term);
  }

  get(term: string): string[] {
    const held = this.#entries.get(term) ?? [];
    return typeof held === 'string' ? [held] : [...held];
  }

  has(term: string): boolean {
    return this.#entries.has(term);
  }
}
