import { TerminalError } from '../events/errors.ts';
import type { Service } from '../kube/objects.ts';
import { canonicalCidr, type Family } from '../lib/ip.ts';

export const SOURCE_RANGES_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';

/** For each family, a range that holds no client. */
export const NO_CLIENT: Record<Family, string> = { IPv4: '0.0.0.0/32', IPv6: '::/128' };

export interface SourceRanges {
  /** The canonical CIDRs that may reach the Service, without repeats. An empty list means everyone. */
  ranges: string[];
  /**
   * Set when an entry is no CIDR. `ranges` then admits only the entries that can be read, or no one, so a typo never
   * leaves a Service open. Every cloud applies `ranges` to an existing load balancer, and makes no new one.
   */
  error?: TerminalError;
}

/** Who may reach a Service, by its field or else by the legacy annotation. */
export function sourceRangesOf({ metadata, spec }: Service): SourceRanges {
  const field = spec?.loadBalancerSourceRanges;
  if (field?.length) return parseRanges(field, 'loadBalancerSourceRanges');
  const annotation = metadata.annotations?.[SOURCE_RANGES_ANNOTATION]?.trim();
  return parseRanges(annotation ? annotation.split(',') : [], SOURCE_RANGES_ANNOTATION);
}

/** Reads the entries of one field or annotation, which `setting` names in the error. */
export function parseRanges(entries: string[], setting: string): SourceRanges {
  const ranges = [...new Set(entries.flatMap((entry) => canonicalCidr(entry.trim()) ?? []))];
  const invalid = entries.find((entry) => !canonicalCidr(entry.trim()));
  // In k8s.io/cloud-provider this one range is the default, and stands for every client of both families.
  if (invalid === undefined) return { ranges: ranges.join() === '0.0.0.0/0' ? [] : ranges };
  const message =
    `${setting} holds ${JSON.stringify(invalid)}, which is not a CIDR such as 192.0.2.0/24. ` +
    'Until it is corrected, a load balancer admits only the other entries, and no new one is made.';
  return {
    ranges: ranges.length > 0 ? ranges : [NO_CLIENT.IPv4],
    error: new TerminalError({ reason: 'InvalidSourceRange', message }),
  };
}
