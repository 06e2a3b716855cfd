import type { Service } from '../kube/objects.ts';
import { canonicalCidr } from '../lib/ip.ts';
import { Refusal } from '../events/errors.ts';

export const SOURCE_RANGES_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';

/** The CIDRs that may reach a Service, from its field or else the legacy annotation. Empty means everyone. */
export function sourceRangesOf({ metadata, spec }: Service): string[] {
  if (spec?.loadBalancerSourceRanges?.length)
    return parseRanges(spec.loadBalancerSourceRanges, 'loadBalancerSourceRanges');
  const annotation = metadata.annotations?.[SOURCE_RANGES_ANNOTATION]?.trim();
  return annotation ? parseRanges(annotation.split(','), SOURCE_RANGES_ANNOTATION) : [];
}

/** Canonical and without repeats. A range that cannot be read is a Refusal, since dropping it could open the Service. */
export function parseRanges(ranges: string[], setting: string): string[] {
  const parsed = ranges.map((range) => {
    const cidr = canonicalCidr(range.trim());
    if (cidr) return cidr;
    throw new Refusal({
      reason: 'InvalidSourceRange',
      message: `${setting} holds ${JSON.stringify(range)}, which is not a CIDR such as 192.0.2.0/24. Correct it.`,
    });
  });
  return [...new Set(parsed)];
}
