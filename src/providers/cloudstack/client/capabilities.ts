import * as z from 'zod/mini';
import type { CloudStackApi } from './api.ts';
import { isRefusedWith } from './errors.ts';

/** What this server's load balancer rules can do. */
export interface Capabilities {
  /** The version is absent when the server hides it. */
  version?: string;
  /** A rule can restrict its sources. */
  ruleRanges: boolean;
  /** A rule's sources and protocol can be changed in place. */
  ruleUpdates: boolean;
}

const CapabilitiesReply = z.object({
  capability: z.object({
    cloudstackversion: z.optional(z.string()),
    apilimitmax: z.optional(z.coerce.number()),
    apilimitinterval: z.optional(z.coerce.number()),
  }),
});

/** When the version is unknown, we send source ranges with a rule and check the reply, and we replace a rule to change it. */
export function capabilitiesOf(version: string | undefined): Capabilities {
  const [, major, minor] = /^(\d+)\.(\d+)/.exec(version ?? '') ?? [];
  if (major === undefined) return { ruleRanges: true, ruleUpdates: false };
  const isFrom4 = (least: number): boolean => Number(major) > 4 || (Number(major) === 4 && Number(minor) >= least);
  return { version, ruleRanges: isFrom4(18), ruleUpdates: isFrom4(22) };
}

/** Calls listCapabilities, which an ordinary account may do. It also passes the rate limit in the reply to the connection. */
export async function readCapabilities(api: CloudStackApi): Promise<Capabilities> {
  const { version } = api.connection.config;
  try {
    const { capability } = await api.call('listCapabilities', {}, CapabilitiesReply);
    const { apilimitmax = 0, apilimitinterval = 0 } = capability;
    if (apilimitmax > 0 && apilimitinterval > 0) api.connection.limitTo(apilimitmax / apilimitinterval);
    return capabilitiesOf(version ?? capability.cloudstackversion);
  } catch (error) {
    if (isRefusedWith(error, 401, 432)) return capabilitiesOf(version);
    throw error;
  }
}
