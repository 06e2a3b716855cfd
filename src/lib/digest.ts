import { createHash } from 'node:crypto';

/** A short, stable digest of a JSON value. Annotations store these digests, so the recipe must never change. */
export function digestOf(value: unknown): string {
  return createHash('sha256')
    .update(JSON.stringify(value ?? null))
    .digest('base64url')
    .slice(0, 12);
}
