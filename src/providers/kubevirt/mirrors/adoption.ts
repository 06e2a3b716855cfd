import type { Notice } from '../../../events/notice.ts';
import type { Service } from '../../../kube/objects.ts';
import { digestOf } from '../../../lib/digest.ts';
import { listed } from '../../../lib/words.ts';
import { sourceRangesOf } from '../../../plans/source-ranges.ts';
import { annotationField, isLeftAlone, isUnasked, UNASKED_DIGEST } from './annotation-differences.ts';
import { TENANT_ID_LABEL, type MirrorInput } from './desired.ts';
import type { Difference } from './difference.ts';
import { MANAGED_ANNOTATION, readHolds, readManaged, type Hold, type Managed } from './records.ts';

// The Go provider copied a Service to its mirror once, and afterwards kept only the ports in step. So a mirror that we adopt
// can differ from its Service, through edits that never arrived or through an operator's fixes. Applying those differences
// could move an address or change a route, so each is held until its field is next edited.

/** What earlier reconciles have recorded on a mirror. */
export interface MirrorHistory {
  /** Whether the Go provider has served the mirror since we last did, or we never have. */
  isAdopting: boolean;
  managed: Managed;
  /** The fields that are left different from the Service. */
  holds: Map<string, Hold>;
  /** The fields whose values the Go provider copied from the Service. */
  inherited: Set<string>;
}

export function readHistory(
  { service, scope, takeover }: Pick<MirrorInput, 'service' | 'scope' | 'takeover'>,
  mirror: Service,
): MirrorHistory {
  const { labels, annotations = {} } = mirror.metadata;
  const recorded = readManaged(mirror);
  const holds = readHolds(mirror);
  const isGos = labels?.[TENANT_ID_LABEL] === undefined && annotations[MANAGED_ANNOTATION] === undefined;
  const isAdopting = isGos || (takeover !== undefined && recorded !== undefined && recorded.takeover !== takeover);
  const common = Object.keys(service.metadata.annotations ?? {}).filter(
    (key) => Object.hasOwn(annotations, key) && !isLeftAlone(key, scope),
  );
  // Without a record, an annotation that equals the Service's is taken to be our copy. With one, being equal proves nothing.
  const copies = common.filter((key) => annotations[key] === service.metadata.annotations?.[key]);
  const managed = recorded ?? { labels: [], annotations: copies };
  // The first release recorded no inheritance, but held every inherited value that policy denies.
  const held = [...holds].filter(([, { cause, askedDigest }]) => cause === 'adopted' && askedDigest !== UNASKED_DIGEST);
  const inherited = isGos
    ? [...common.map(annotationField), 'externalIPs']
    : (managed.inherited ?? (managed.route ? [] : held.map(([field]) => field)));
  return { isAdopting, managed, holds, inherited: new Set(inherited) };
}

/** The fields that still count as inherited: those that the mirror has, and that the tenant has not removed. */
export function remainingInheritance(
  { metadata, spec }: Service,
  mirror: Service,
  { inherited }: MirrorHistory,
): string[] {
  const keys = Object.keys(metadata.annotations ?? {}).filter((key) =>
    Object.hasOwn(mirror.metadata.annotations ?? {}, key),
  );
  const sharesExternalIP = spec?.externalIPs?.some((ip) => mirror.spec?.externalIPs?.includes(ip));
  return [...keys.map(annotationField), ...(sharesExternalIP ? ['externalIPs'] : [])].filter((field) =>
    inherited.has(field),
  );
}

/** The step that adopts a mirror: it holds every difference whose edit could do harm. */
export function adoptionHolds(differences: Difference[]): Map<string, Hold> {
  const held = differences.filter(({ appliesAtAdoption }) => !appliesAtAdoption);
  return new Map(held.map(({ field, asked }) => [field, { cause: 'adopted', askedDigest: digestOf(asked) }]));
}

/** What the tenant hears once, when its load balancer is adopted. */
export function adoptionEvents(service: Service, applied: Difference[], held: Difference[]): Notice[] {
  const events: Notice[] = [];
  if (applied.some(({ closesExposure }) => closesExposure)) {
    const message = `The adopted load balancer now admits only ${listed(sourceRangesOf(service).ranges)}, as the Service asks.`;
    events.push({ reason: 'SourceRangesApplied', message });
  }
  const extra = held.filter(isUnasked).map(({ field }) => field);
  if (extra.length > 0) {
    events.push({
      reason: 'AdoptedWithDifferences',
      message: `The adopted load balancer keeps what the Service lacks: ${listed(extra)}.`,
    });
  }
  return events;
}
