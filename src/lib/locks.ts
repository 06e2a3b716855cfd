/** Runs the tasks that share a key one after another. */
export class Locks {
  readonly #tails = new Map<string, Promise<unknown>>();

  isTaken(key: string): boolean {
    return this.#tails.has(key);
  }

  async hold<T>(key: string, task: () => Promise<T>): Promise<T> {
    const result = (this.#tails.get(key) ?? Promise.resolve()).then(task);
    const tail = result.catch(() => {});
    this.#tails.set(key, tail);
    try {
      return await result;
    } finally {
      if (this.#tails.get(key) === tail) this.#tails.delete(key);
    }
  }
}
