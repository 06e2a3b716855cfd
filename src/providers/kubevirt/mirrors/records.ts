import * as z from 'zod/mini';
import type { Service } from '../../../kube/objects.ts';
import { RouteRecord } from '../routes/choose.ts';

// The two annotations in which we keep, on a mirror, what must outlast a restart. Both hold JSON. One that is missing or
// damaged reads as empty, and is then written afresh.

export const MANAGED_ANNOTATION = 'underkube.io/managed';
export const BASELINE_ANNOTATION = 'underkube.io/baseline';

const Managed = z.object({
  /** The keys of the labels and annotations that we set, so that we can remove ours and leave the infra's. */
  labels: z.array(z.string()),
  annotations: z.array(z.string()),
  /** Whether we set `loadBalancerIP`. Some allocators keep their own choice in that field. */
  loadBalancerIP: z.optional(z.boolean()),
  /** The fields whose values the Go provider copied from the Service. Policy does not take these away. */
  inherited: z.optional(z.array(z.string())),
  route: z.optional(RouteRecord),
  /** The tenant's `takeover` when we last wrote this record. */
  takeover: z.optional(z.string()),
});

export type Managed = z.infer<typeof Managed>;

/** Why a field of the mirror is left different from the Service. */
export type HoldCause = 'adopted' | 'overridden';

/** A field that we leave as it is, for as long as the digest of what is asked for it stays the same. */
export interface Hold {
  cause: HoldCause;
  askedDigest: string;
}

/** In the baseline, the name of an overridden field has this prefix, and that of an adopted one has none. */
const OVERRIDDEN = 'infra ';

export function readManaged(mirror: Service): Managed | undefined {
  return readJson(mirror, MANAGED_ANNOTATION, Managed);
}

export function managedText({ labels, annotations, loadBalancerIP, inherited, route, takeover }: Managed): string {
  return JSON.stringify({
    labels: labels.toSorted(),
    annotations: annotations.toSorted(),
    loadBalancerIP: loadBalancerIP || undefined,
    inherited: inherited?.length ? inherited.toSorted() : undefined,
    route,
    takeover,
  });
}

/** The mirror's holds, by field. */
export function readHolds(mirror: Service): Map<string, Hold> {
  const entries = Object.entries(readJson(mirror, BASELINE_ANNOTATION, z.record(z.string(), z.string())) ?? {});
  return new Map(
    entries.map(([key, askedDigest]): [string, Hold] =>
      key.startsWith(OVERRIDDEN)
        ? [key.slice(OVERRIDDEN.length), { cause: 'overridden', askedDigest }]
        : [key, { cause: 'adopted', askedDigest }],
    ),
  );
}

/** The text of the baseline annotation, or undefined when no field is held. */
export function holdsText(holds: Map<string, Hold>): string | undefined {
  const entries = [...holds].map(
    ([field, { cause, askedDigest }]) => [(cause === 'overridden' ? OVERRIDDEN : '') + field, askedDigest] as const,
  );
  return holds.size > 0 ? JSON.stringify(Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)))) : undefined;
}

function readJson<T>({ metadata }: Service, key: string, schema: z.ZodMiniType<T>): T | undefined {
  try {
    return schema.safeParse(JSON.parse(metadata.annotations?.[key] ?? 'null')).data;
  } catch {
    return undefined;
  }
}
