import jsonpatch from 'jsonpatch';

/** `add` also replaces a member of an object, so it is the only operation that we need. */
export interface Operation {
  op: 'add';
  path: string;
  value: unknown;
}

/** Sets the defined `entries` in the object at `path`, making that object when `current`, its present value, is missing. */
export function setEntries(path: string, current: unknown, entries: Record<string, unknown> = {}): Operation[] {
  const defined = Object.entries(entries).filter(([, value]) => value !== undefined);
  if (defined.length === 0) return [];
  if (!current) return [{ op: 'add', path, value: Object.fromEntries(defined) }];
  return defined.map(([key, value]) => ({
    op: 'add',
    path: `${path}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`,
    value,
  }));
}

/**
 * Encodes a patch in base64. The patch is tried on `object` first, because one that fails in the API server would fail
 * the user's request.
 */
export function encodePatch(object: unknown, operations: Operation[]): string {
  jsonpatch.apply_patch(object, operations);
  return Buffer.from(JSON.stringify(operations)).toString('base64');
}
