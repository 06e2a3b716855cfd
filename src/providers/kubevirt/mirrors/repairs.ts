import { isDeepStrictEqual } from 'node:util';
import type { Service } from '../../../kube/objects.ts';
import { digestOf } from '../../../lib/digest.ts';
import type { Difference } from './difference.ts';

// When the infra side changes a field of a mirror, we repair it once. If the same value is put back, the infra side means it,
// and we yield. This memory is not stored: after a restart we repair once more, and a field that we yielded is in the baseline.

/** What one leader remembers of its repairs to one mirror. */
export interface RepairMemory {
  /** The mirror as our last reconcile left it. A field that has changed since was changed by the infra side. */
  lastSeen: Service;
  /** For each field that we have repaired, a digest of what was asked and of the value that we overwrote. */
  repaired: ReadonlyMap<string, string>;
}

/** Whether the infra side has changed this field since our last reconcile. */
export function isRepair({ read }: Difference, mirror: Service, memory: RepairMemory | undefined): boolean {
  return memory !== undefined && !isDeepStrictEqual(read(memory.lastSeen), read(mirror));
}

/** Whether the field has the very value again that we have repaired. */
export function isPutBack(difference: Difference, mirror: Service, memory: RepairMemory | undefined): boolean {
  return memory?.repaired.get(difference.field) === repairDigest(difference, mirror);
}

/** The memory after `applied` has been written to `before`, and the infra has answered with `after`. */
export function rememberRepairs(
  memory: RepairMemory | undefined,
  applied: Difference[],
  before: Service,
  after: Service,
): RepairMemory {
  const repaired = new Map(memory?.repaired);
  for (const difference of applied) {
    const counts = isRepair(difference, before, memory) || isUndone(difference, before, after);
    if (counts) repaired.set(difference.field, repairDigest(difference, before));
    else repaired.delete(difference.field);
  }
  return { lastSeen: after, repaired };
}

/** Whether an edit had no effect, as when an admission webhook of the infra puts its value back within our own request. */
export function isUndone({ read }: Difference, before: Service, after: Service): boolean {
  return isDeepStrictEqual(read(before), read(after));
}

function repairDigest({ asked, read }: Difference, mirror: Service): string {
  return digestOf([asked, read(mirror)]);
}
