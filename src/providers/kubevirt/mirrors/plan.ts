import type { Notice } from '../../../events/notice.ts';
import type { Service, StringMap } from '../../../kube/objects.ts';
import { digestOf } from '../../../lib/digest.ts';
import { listed } from '../../../lib/words.ts';
import { adoptionEvents, adoptionHolds, remainingInheritance, type MirrorHistory } from './adoption.ts';
import { compareAnnotations, isLeftAlone, isUnasked } from './annotation-differences.ts';
import { wantedLabels, type MirrorInput } from './desired.ts';
import { mapPatch, shownValue, type Difference, type Edit } from './difference.ts';
import {
  BASELINE_ANNOTATION,
  holdsText,
  MANAGED_ANNOTATION,
  managedText,
  type Hold,
  type HoldCause,
} from './records.ts';
import { isPutBack, isRepair, type RepairMemory } from './repairs.ts';
import { immutableDifferences, specDifferences } from './spec-differences.ts';

export interface MirrorPlan {
  /** In the order to make them. The first is the edit of our own labels and records, if those differ. */
  edits: Edit[];
  /** The differences that the edits remove. */
  applied: Difference[];
  /** The differences that stay. */
  held: Difference[];
  notices: Notice[];
  /** These are reported once the edits are made. */
  events: Notice[];
}

export interface PlanOptions {
  memory?: RepairMemory;
  /** Fields that must not change now, whatever is asked. */
  frozen?: string[];
}

/** Plans how to bring an existing mirror to what its Service asks, in place. It is pure. */
export function planMirror(
  input: MirrorInput,
  mirror: Service,
  history: MirrorHistory,
  { memory, frozen = [] }: PlanOptions = {},
): MirrorPlan {
  const annotations = compareAnnotations(input, mirror, history);
  const differences = [...specDifferences(input, mirror, history), ...annotations.differences].filter(
    ({ field }) => !frozen.includes(field),
  );
  const earlier = history.isAdopting ? adoptionHolds(differences) : history.holds;
  const holds = new Map<string, Hold>();
  for (const difference of differences.filter(({ closesExposure }) => !closesExposure)) {
    const askedDigest = digestOf(difference.asked);
    const hold = earlier.get(difference.field);
    if (hold?.askedDigest === askedDigest) holds.set(difference.field, hold);
    else if (isPutBack(difference, mirror, memory)) holds.set(difference.field, { cause: 'overridden', askedDigest });
  }
  const held = differences.filter(({ field }) => holds.has(field));
  const applied = differences.filter(({ field }) => !holds.has(field));
  const heldAs = (cause: HoldCause): Difference[] => held.filter(({ field }) => holds.get(field)?.cause === cause);
  const repairs = applied.filter((difference) => isRepair(difference, mirror, memory));

  return {
    edits: [...recordsEdit(input, mirror, history, annotations.managed, holds), ...applied],
    applied,
    held,
    notices: [
      ...immutableDifferences(input, mirror).map(immutableField),
      ...describe(heldAs('overridden'), mirror, overriddenByInfra),
      ...describe(
        heldAs('adopted').filter((difference) => !isUnasked(difference)),
        mirror,
        adoptedWithDifferences,
      ),
      ...(annotations.taken.length > 0 ? [takenByInfra(annotations.taken)] : []),
    ],
    events: history.isAdopting ? adoptionEvents(input.service, applied, held) : describe(repairs, mirror, repaired),
  };
}

/** Sets our labels and our two records. It is made first, so that a hold is on record before anything else changes. */
function recordsEdit(
  input: MirrorInput,
  mirror: Service,
  history: MirrorHistory,
  annotationKeys: string[],
  holds: Map<string, Hold>,
): Edit[] {
  const { service, route, takeover } = input;
  const { managed } = history;
  const labels = wantedLabels(input);
  const present = mirror.metadata.annotations ?? {};
  const baseline = holdsText(holds);
  const records = {
    [MANAGED_ANNOTATION]: managedText({
      labels: Object.keys(labels),
      // An annotation or address that we set stays on record until it is seen to be gone, in case the infra refuses that edit.
      annotations: [
        ...new Set([...annotationKeys, ...managed.annotations.filter((key) => isBeingRemoved(key, input, present))]),
      ],
      loadBalancerIP: Boolean(service.spec?.loadBalancerIP || (managed.loadBalancerIP && mirror.spec?.loadBalancerIP)),
      inherited: remainingInheritance(service, mirror, history),
      route: route.record,
      takeover: takeover ?? managed.takeover,
    }),
    ...(baseline && { [BASELINE_ANNOTATION]: baseline }),
  };
  const metadata = {
    labels: mapPatch(mirror.metadata.labels, labels, managed.labels),
    annotations: mapPatch(present, records, [BASELINE_ANNOTATION]),
  };
  const isNeeded = Object.keys(metadata.labels).length + Object.keys(metadata.annotations).length > 0;
  return isNeeded ? [{ field: 'labels', patch: { metadata } }] : [];
}

function isBeingRemoved(key: string, { scope }: MirrorInput, present: StringMap): boolean {
  return Object.hasOwn(present, key) && !isLeftAlone(key, scope);
}

/** One notice that names each field with both of its values, or none if there is no field. */
function describe(differences: Difference[], mirror: Service, noticeOf: (fields: string) => Notice): Notice[] {
  const fields = differences.map(
    ({ field, read, wanted }) => `${field} (${shownValue(read(mirror))} instead of ${shownValue(wanted)})`,
  );
  return fields.length > 0 ? [noticeOf(listed(fields))] : [];
}

function adoptedWithDifferences(fields: string): Notice {
  return {
    reason: 'AdoptedWithDifferences',
    message: `The adopted load balancer differs from the Service in ${fields}. Each difference stays until that field is next edited.`,
  };
}

function overriddenByInfra(fields: string): Notice {
  return {
    reason: 'OverriddenByInfra',
    message: `The infra side insists on its own ${fields}. That stays until the field is next edited. Ask the infra's operator why.`,
  };
}

function repaired(fields: string): Notice {
  return {
    reason: 'MirrorRepaired',
    message: `The infra side had changed the load balancer's ${fields}. The change was undone.`,
  };
}

function takenByInfra(keys: string[]): Notice {
  return {
    reason: 'AnnotationDropped',
    message: `The infra side has set ${listed(keys)} on the load balancer, so your value is not used.`,
  };
}

function immutableField(what: string): Notice {
  return {
    reason: 'ImmutableField',
    message: `The infra load balancer has another ${what}, which cannot change in place. Recreate the Service if you accept a new address.`,
  };
}
