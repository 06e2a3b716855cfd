import type { MergePatch } from '../../../kube/api.ts';
import type { Service, StringMap } from '../../../kube/objects.ts';

/** A change to one field of a mirror. Edits stand alone, so that one which the infra refuses need not block the others. */
export interface Edit {
  /** The field's name, or `annotation KEY`. The baseline annotation stores these names. */
  field: string;
  patch: MergePatch<Service>;
  /** The mirror admits clients that the Service does not. Such an edit is never held, yielded or slowed down. */
  closesExposure?: boolean;
}

/** A field in which a mirror differs from what is wanted. */
export interface Difference extends Edit {
  /** Reads the field from any version of the mirror. */
  read: (mirror: Service) => unknown;
  /** The wanted value, in the form that `read` gives. */
  wanted: unknown;
  /** What the tenant and the operator ask for this field. A hold ends when this changes, so its form must stay the same. */
  asked: unknown;
  /** Set when the edit is safe on a mirror that is being adopted, since it can move no address and change no route. */
  appliesAtAdoption?: boolean;
}

/** A field's value, for a message. A long one is cut. */
export function shownValue(value: unknown, maxLength = 200): string {
  const text = Array.isArray(value)
    ? value.join(', ')
    : typeof value === 'object' && value
      ? JSON.stringify(value)
      : value;
  const shown = typeof text === 'string' && text ? text : 'none';
  return shown.length > maxLength ? `${shown.slice(0, maxLength)}...` : shown;
}

/** A merge patch of a map that sets `wanted`, and removes those of `removable` that are not wanted. */
export function mapPatch(
  present: StringMap = {},
  wanted: StringMap,
  removable: string[],
): Record<string, string | null> {
  const gone = removable.filter((key) => Object.hasOwn(present, key) && !Object.hasOwn(wanted, key));
  const changed = Object.entries(wanted).filter(([key, value]) => present[key] !== value);
  return Object.fromEntries([...gone.map((key) => [key, null]), ...changed]);
}
