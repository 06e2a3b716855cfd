import { messageOf } from '../../lib/errors.ts';
import { mapInParallel } from '../../lib/parallel.ts';
import { backoff, pause } from '../../lib/time.ts';
import { counted } from '../../lib/words.ts';
import type { Progress } from '../report/progress.ts';

export interface Target {
  /** Identifies the object from one listing to the next. */
  key: string;
  /** Deletes the object. Resolves to true once it is gone, and to false while it is still being deleted. */
  remove: () => Promise<boolean>;
}

/** One kind of object: those to remove, and a way to see which of that kind are still there. */
export interface Listing {
  first: Target[];
  again: () => Promise<Target[]>;
}

/** We give up on a kind of object after this many rounds in a row in which every deletion failed. */
const MAX_FAILED_ROUNDS = 3;

const WAITING = 'It is still being deleted. See what holds it, such as a finalizer, and run this again.';
const NOT_BEGUN = 'Its turn did not come. Run this again, once those before it can be deleted.';
const CAME_BACK = "It was deleted, and something made it again. Stop the cluster's provider, and run this again.";

/**
 * Removes each kind of object once the kind before it is gone. While it waits, it lists the kind again instead of reading
 * each object. Returns the objects that are left, each with the reason.
 */
export async function removeAll(
  listings: Listing[],
  timeoutMs: number,
  progress: Progress,
  interrupt: AbortSignal,
): Promise<Map<string, string>> {
  const deadline = performance.now() + timeoutMs;
  const isOver = (): boolean => interrupt.aborted || performance.now() > deadline;
  const left = new Map(listings.flatMap(({ first }) => first.map(({ key }) => [key, NOT_BEGUN])));
  const total = left.size;
  const gone = new Set<string>();
  const show = (): void => progress(`Removed ${gone.size} of ${counted(total, 'object')}, waiting for the rest`);

  const removeOne = async ({ key, remove }: Target): Promise<void> => {
    if (isOver()) return;
    try {
      if (await remove()) gone.add(key);
      left.set(key, WAITING);
    } catch (error) {
      left.set(key, `It cannot be deleted: ${messageOf(error)}.`);
    }
    show();
  };
  /** Lists again, and returns the targets that still exist and should be tried once more. */
  const look = async ({ first, again }: Listing): Promise<Target[]> => {
    const standing = new Map((await again()).map((target) => [target.key, target]));
    return first.flatMap(({ key }) => {
      const target = standing.get(key);
      if (target && !gone.has(key)) return target;
      // Something created the object again after we deleted it, and would do so again.
      if (target) left.set(key, CAME_BACK);
      else left.delete(key);
      gone.add(key);
      return [];
    });
  };

  for (const listing of listings) {
    let targets = listing.first;
    for (let round = 0, failed = 0; targets.length > 0 && failed < MAX_FAILED_ROUNDS && !isOver(); round++) {
      if (round > 0) await pause(Math.min(backoff(round, 250, 5_000), deadline - performance.now()), interrupt);
      await mapInParallel(targets, removeOne);
      targets = await look(listing).catch((error: unknown) => {
        for (const { key } of targets) left.set(key, `It cannot be seen to be gone: ${messageOf(error)}.`);
        return targets;
      });
      show();
      failed = targets.some(({ key }) => left.get(key) === WAITING) ? 0 : failed + 1;
    }
    // Later kinds wait for this one to be gone. For example, a VM that stays must keep its disks.
    if (listing.first.some(({ key }) => left.has(key))) break;
  }
  return left;
}
