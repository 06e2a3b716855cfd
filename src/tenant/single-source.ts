import type { TenantSource, TenantSpec } from '../cloud/tenant-source.ts';
import { aborted } from '../lib/time.ts';

/** The source of a process whose flags name its one tenant. */
export function singleTenant(spec: TenantSpec): TenantSource {
  return {
    list: async () => [spec],
    async follow(handler, signal) {
      await handler.add(spec);
      await aborted(signal);
    },
  };
}
