/** Each way in which a seed may pass although a check does not hold of something. The soak counts them, so that none hides a fault. */
export const EXCUSES = {
  earlierAddress: 'A Service lost an address that it had given up by an earlier change of type',
  unidentifiedNode: 'A Node stayed uninitialized, because its machine went before it could be identified',
  leakBetweenLeaders: 'CloudStack kept an address whose journal was lost between two leaders',
  routedByKubernetes: "A mirror that selects VMs had no slices to check, since the infra's controllers do not run",
};

export type Excuse = keyof typeof EXCUSES;

/** Notes one use of an excuse. */
export type Excusing = (excuse: Excuse) => void;

/** A line for each excuse: how often it was used, and in how many seeds. `bySeed` has the uses of each seed that passed. */
export function summarizeExcuses(bySeed: Excuse[][]): string {
  const lines = Object.entries(EXCUSES).map(([excuse, text]) => {
    const counts = bySeed.map((uses) => uses.filter((one) => one === excuse).length);
    const total = counts.reduce((sum, count) => sum + count, 0);
    return `${String(total).padStart(7)} ${String(counts.filter(Boolean).length).padStart(6)}  ${text}`;
  });
  return ['Excused  Seeds', ...lines].join('\n');
}
