import { randomInt } from 'node:crypto';
import fc from 'fast-check';

const { UNDERKUBE_PROPERTY_RUNS: runs, UNDERKUBE_PROPERTY_SEED: givenSeed } = process.env;

/** An ordinary run always tries the same cases. A long run tries new ones, and says how to try them again. */
export const seed = Number(givenSeed ?? (runs ? randomInt(2 ** 31) : 1));
if (runs) process.stderr.write(`These cases come from UNDERKUBE_PROPERTY_SEED=${seed}\n`);

/** As `fc.assert(fc.property(...))` with the run's seed. UNDERKUBE_PROPERTY_RUNS asks for a longer search. */
export async function forAll<T>(arbitrary: fc.Arbitrary<T>, holds: (value: T) => void | Promise<void>) {
  const property = fc.asyncProperty(arbitrary, async (value) => holds(value));
  await fc.assert(property, { seed, numRuns: Number(runs ?? 300) });
}

export const maybe = <T>(arbitrary: fc.Arbitrary<T>) => fc.option(arbitrary, { nil: undefined, freq: 3 });

/** A map with some of these keys, or no map at all. */
export const mapOf = (keys: string[], value: fc.Arbitrary<string>) =>
  maybe(fc.dictionary(fc.constantFrom(...keys), value));

/** Text made of these pieces, which gets further into a parser than random text does, or else any text. */
export const textOf = (...pieces: string[]) =>
  fc.oneof(
    { weight: 5, arbitrary: fc.string({ unit: fc.constantFrom(...pieces) }) },
    { weight: 1, arbitrary: fc.string({ unit: 'binary' }) },
  );

/** A value as it is after a trip through JSON. */
export const wire = (value) => JSON.parse(JSON.stringify(value));

/** RFC 7386, as the API server applies it. */
export function mergePatch(target, patch) {
  if (typeof patch !== 'object' || patch === null || Array.isArray(patch)) return patch;
  const merged = new Map(Object.entries(target ?? {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) merged.delete(key);
    else if (value !== undefined) merged.set(key, mergePatch(merged.get(key), value));
  }
  return Object.fromEntries(merged);
}
