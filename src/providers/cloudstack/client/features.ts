import * as z from 'zod/mini';
import type { Api } from './api.ts';
import { isRefusedWith } from './errors.ts';

/** What this server's load balancer rules can do. */
export interface Features {
  /** Absent when the server hides it. */
  version?: string;
  /** A rule can restrict its sources. */
  ruleRanges: boolean;
  /** A rule's sources and protocol can be changed in place. */
  ruleUpdates: boolean;
}

const Capabilities = z.object({
  capability: z.object({
    cloudstackversion: z.optional(z.string()),
    apilimitmax: z.optional(z.coerce.number()),
    apilimitinterval: z.optional(z.coerce.number()),
  }),
});

/** With no version, restrictions are tried and their result is checked, and nothing is trusted to change in place. */
export function featuresOf(version: string | undefined): Features {
  const [, major, minor] = /^(\d+)\.(\d+)/.exec(version ?? '') ?? [];
  if (major === undefined) return { ruleRanges: true, ruleUpdates: false };
  const isFrom4 = (least: number): boolean => Number(major) > 4 || (Number(major) === 4 && Number(minor) >= least);
  return { version, ruleRanges: isFrom4(18), ruleUpdates: isFrom4(22) };
}

/** Asks in the way that an ordinary account may, and has the connection keep to the rate limit that it hears of. */
export async function readFeatures(api: Api): Promise<Features> {
  const { version } = api.connection.config;
  try {
    const { capability } = await api.call('listCapabilities', {}, Capabilities);
    const { apilimitmax = 0, apilimitinterval = 0 } = capability;
    if (apilimitmax > 0 && apilimitinterval > 0) api.connection.limitTo(apilimitmax / apilimitinterval);
    return featuresOf(version ?? capability.cloudstackversion);
  } catch (error) {
    if (isRefusedWith(error, 401, 432)) return featuresOf(version);
    throw error;
  }
}
