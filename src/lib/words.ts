const MAX_LISTED = 10;

/** A number with its noun, as in `1 Node` and `2 Nodes`. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Items in sorted order with commas between them. A long list is cut, so that it fits in a Warning. */
export function listed(items: string[]): string {
  const shown = items.toSorted().slice(0, MAX_LISTED).join(', ');
  return items.length > MAX_LISTED ? `${shown} and ${items.length - MAX_LISTED} more` : shown;
}
