import type { Service, StringMap } from '../../../kube/objects.ts';
import { digestOf } from '../../../lib/digest.ts';
import type { Scope } from '../config/scope.ts';
import type { MirrorHistory } from './adoption.ts';
import { wantedAnnotations, type MirrorInput } from './desired.ts';
import type { Difference } from './difference.ts';

export interface AnnotationComparison {
  differences: Difference[];
  /** The keys that we set, and so may change or remove later. */
  managed: string[];
  /** The keys that the tenant asks for, but that the infra side had set first. */
  taken: string[];
}

export function annotationField(key: string): string {
  return `annotation ${key}`;
}

/** Whether a key is a record that belongs to one object alone, or one of the source ranges, which travel in the field. */
export function isLeftAlone(key: string, scope: Scope): boolean {
  return scope.annotationPolicy(key) === 'ignored' && !Object.hasOwn(scope.config.infraAnnotations, key);
}

/** Compares a mirror's annotations with those that the tenant and the operator ask for. The infra's own are left alone. */
export function compareAnnotations(input: MirrorInput, mirror: Service, history: MirrorHistory): AnnotationComparison {
  const { service, scope } = input;
  const mapOf = (annotations: StringMap = {}): Map<string, string> => new Map(Object.entries(annotations));
  const [present, wanted] = [mapOf(mirror.metadata.annotations), mapOf(wantedAnnotations(input))];
  const [ofTenant, ofOperator] = [mapOf(service.metadata.annotations), mapOf(scope.config.infraAnnotations)];
  const comparison: AnnotationComparison = { differences: [], managed: [], taken: [] };

  for (const key of [...new Set([...wanted.keys(), ...present.keys()])].sort()) {
    if (isLeftAlone(key, scope)) continue;
    const field = annotationField(key);
    const [has, wants] = [present.get(key), wanted.get(key)];
    const isInherited = history.inherited.has(field);
    // An annotation that we inherited from the Go provider stays on the mirror until the tenant removes it from the
    // Service, even when policy denies it. It keeps its inherited value, since the tenant may not choose a new one.
    if (wants === undefined && isInherited && ofTenant.has(key)) continue;

    const asked = [ofTenant.get(key) ?? null, ofOperator.get(key) ?? null];
    const hold = history.holds.get(field);
    const wasSetByUs = history.managed.annotations.includes(key) || isInherited;
    // An annotation that only the adopted mirror had may be a stale copy, so the tenant may set it, but we never remove it.
    const maySet = wasSetByUs || has === undefined || ofOperator.has(key) || hold !== undefined || history.isAdopting;
    const mayRemove = wasSetByUs || history.isAdopting || hold?.askedDigest === digestOf(asked);
    if (wants !== undefined && maySet) comparison.managed.push(key);
    if (has === wants) continue;
    if (wants === undefined ? mayRemove : maySet) {
      const read = ({ metadata }: Service): string | undefined => mapOf(metadata.annotations).get(key);
      comparison.differences.push({
        field,
        read,
        wanted: wants,
        asked,
        patch: { metadata: { annotations: { [key]: wants ?? null } } },
      });
    } else if (wants !== undefined) {
      comparison.taken.push(key);
    }
  }
  return comparison;
}

/** Whether a difference is an annotation that neither the tenant nor the operator asks for. */
export function isUnasked({ field, asked }: Difference): boolean {
  return field.startsWith(annotationField('')) && digestOf(asked) === UNASKED_DIGEST;
}

export const UNASKED_DIGEST = digestOf([null, null]);
