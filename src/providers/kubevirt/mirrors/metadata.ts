import * as z from 'zod/mini';
import type { Service, StringMap } from '../../../kube/objects.ts';
import { OUR_PREFIX } from '../../../plans/service-claim.ts';
import { SOURCE_RANGES_ANNOTATION } from '../../../plans/source-ranges.ts';
import { BASELINE_ANNOTATION, readRecord, type Baseline } from './adoption.ts';
import { MANAGED_ANNOTATION, managedRecord, wantedAnnotations, wantedLabels, type MirrorInput } from './desired.ts';

type MapPatch = Record<string, string | null>;

export interface MetadataPlan {
  /** Undefined when nothing differs. */
  patch: { labels: MapPatch; annotations: MapPatch } | undefined;
  /** Annotations that differed at adoption: those that someone asks for, and those that only the mirror has. */
  held: string[];
  extra: string[];
  /** Annotations that the tenant asks for, but that the infra side had set first. */
  taken: string[];
}

const Managed = z.object({
  labels: z.array(z.string()),
  annotations: z.array(z.string()),
  loadBalancerIP: z.optional(z.boolean()),
});
const NEVER_ASKED = [null, null];

/** Some allocators keep their choice in `loadBalancerIP`, so it is cleared only when the tenant had asked for one. */
export function ownsLoadBalancerIP(mirror: Service): boolean {
  return readRecord(mirror, MANAGED_ANNOTATION, Managed)?.loadBalancerIP === true;
}

/** Sets and removes what is ours, and leaves what the infra side put there. Call it after the spec's fields are planned. */
export function planMetadata(input: MirrorInput, mirror: Service, baseline: Baseline): MetadataPlan {
  const { service, scope } = input;
  const present = new Map(Object.entries(mirror.metadata.annotations ?? {}));
  const wanted = new Map(Object.entries(wantedAnnotations(service, scope)));
  // With no record, as at adoption, those that match are taken to be copies. Later, matching one does not make it ours.
  const matching = [...wanted.keys()].filter((key) => present.get(key) === wanted.get(key));
  const managed = readRecord(mirror, MANAGED_ANNOTATION, Managed) ?? { labels: [], annotations: matching };
  const wasOurs = new Set(managed.annotations);
  const tenants = new Map(Object.entries(service.metadata.annotations ?? {}));
  const operators = new Map(Object.entries(scope.config.infraAnnotations));
  const plan: MetadataPlan = { patch: undefined, held: [], extra: [], taken: [] };
  const ours = new Map<string, string>();
  const removed: string[] = [];

  for (const key of [...new Set([...wanted.keys(), ...present.keys()])].sort()) {
    if (key.startsWith(OUR_PREFIX) || key === SOURCE_RANGES_ANNOTATION) continue;
    const want = wanted.get(key);
    const field = `annotation ${key}`;
    const asked = [tenants.get(key) ?? null, operators.get(key) ?? null];
    if (want !== present.get(key) && baseline.holds(field, asked)) {
      if (scope.annotationPolicy(key) !== 'ignored')
        (tenants.has(key) || want !== undefined ? plan.held : plan.extra).push(key);
    } else if (want === undefined) {
      // A held one that the Go provider copied goes at its next edit. One that no one had asked for is the infra's.
      if (wasOurs.has(key) || (baseline.held(field) && !baseline.held(field, NEVER_ASKED))) removed.push(key);
    } else if (!present.has(key) || wasOurs.has(key) || operators.has(key) || baseline.held(field)) {
      ours.set(key, want);
    } else if (want !== present.get(key)) {
      plan.taken.push(key);
    }
  }

  return {
    ...plan,
    patch: patchOf(input, mirror, Object.fromEntries(ours), { labels: managed.labels, annotations: removed }, baseline),
  };
}

/** Sets our labels, `ours` and our two records, and takes away what is `removable` and no longer wanted. */
function patchOf(
  input: MirrorInput,
  mirror: Service,
  ours: StringMap,
  removable: { labels: string[]; annotations: string[] },
  baseline: Baseline,
): MetadataPlan['patch'] {
  const labels = wantedLabels(input);
  // The claim stands until the field has really been cleared.
  const setsIP = input.service.spec?.loadBalancerIP || (ownsLoadBalancerIP(mirror) && mirror.spec?.loadBalancerIP);
  const held = baseline.record();
  const annotations = {
    ...ours,
    [MANAGED_ANNOTATION]: managedRecord(labels, ours, Boolean(setsIP)),
    ...(held && { [BASELINE_ANNOTATION]: held }),
  };
  const patch = {
    labels: difference(mirror.metadata.labels, labels, removable.labels),
    annotations: difference(mirror.metadata.annotations, annotations, [...removable.annotations, BASELINE_ANNOTATION]),
  };
  return Object.keys(patch.labels).length + Object.keys(patch.annotations).length > 0 ? patch : undefined;
}

/** A merge patch that sets `wanted`, and removes those of `removable` that are not wanted. */
export function difference(present: StringMap = {}, wanted: StringMap, removable: string[]): MapPatch {
  const gone = removable.filter((key) => Object.hasOwn(present, key) && !Object.hasOwn(wanted, key));
  const changed = Object.entries(wanted).filter(([key, value]) => present[key] !== value);
  return Object.fromEntries([...gone.map((key) => [key, null]), ...changed]);
}
