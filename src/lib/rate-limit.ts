import { pause } from './time.ts';

/** A token bucket. Each call takes a token, and resolves when that token is due. */
export function rateLimit(perSecond: number, burst: number): () => Promise<void> {
  let tokens = burst;
  let counted = performance.now();
  return async () => {
    const now = performance.now();
    tokens = Math.min(burst, tokens + ((now - counted) / 1000) * perSecond) - 1;
    counted = now;
    if (tokens < 0) await pause((-tokens / perSecond) * 1000);
  };
}
