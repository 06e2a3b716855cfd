/** As `Promise.all` over `items`, with at most `concurrency` tasks running at once. After a failure no further task starts. */
export async function mapInParallel<T, R>(items: T[], task: (item: T) => Promise<R>, concurrency = 16): Promise<R[]> {
  const results = Array.from<R>({ length: items.length });
  const remaining = items.entries();
  let hasFailed = false;
  const work = async (): Promise<void> => {
    try {
      for (const [at, item] of remaining) if (!hasFailed) results[at] = await task(item);
    } catch (error) {
      hasFailed = true;
      throw error;
    }
  };
  await Promise.all(Array.from({ length: concurrency }, work));
  return results;
}
