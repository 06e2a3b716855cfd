import { Readable } from 'node:stream';

const CONCURRENCY = 16;

/** `Promise.all` over `items`, a few at a time. The first failure ends it. */
export function mapInParallel<T, R>(items: T[], task: (item: T) => Promise<R>): Promise<R[]> {
  const results = Array.from<R>({ length: items.length });
  return Readable.from(items.entries())
    .forEach(async ([at, item]: [number, T]) => void (results[at] = await task(item)), { concurrency: CONCURRENCY })
    .then(() => results);
}
