import { hasCode } from '../../../kube/api-error.ts';
import type { Service } from '../../../kube/objects.ts';
import type { Scope } from '../config/scope.ts';
import { Inventory, type BackendSummary } from '../infra/inventory.ts';
import { RouteCaches } from './caches.ts';
import type { RouteGrants } from './choose.ts';
import { selectsPods } from './selector.ts';
import { readyEndpoints, writerOf } from './slice-plan.ts';

/** What the choice of a route needs to know beyond the Service, its mirror and the cloud config. */
export interface RouteFacts {
  backends: BackendSummary;
  grants: RouteGrants;
  hasGoSlices: boolean;
  isDrained: boolean;
}

const NO_GRANTS: RouteGrants = { slices: false, podsAndEndpoints: false, tenantSlices: false };

/**
 * Reads the facts for one mirror's route, for the controller and for `doctor`. `hasRested` says that the selector has been
 * parked for long enough that Kubernetes has seen it. A mirror that only ever needs the selector costs no request.
 */
export async function readRouteFacts(
  { scope, inventory, caches }: { scope: Scope; inventory: Inventory; caches: RouteCaches },
  service: Service,
  mirror: Service | undefined,
  { hasRested = false } = {},
): Promise<RouteFacts> {
  const { selectorless, enableEPSController } = scope.config.loadBalancer;
  // A role that may not read VMs can still serve by selector. Any other failure leaves the route as it is.
  await inventory.ready().catch((error: unknown) => {
    if (!hasCode(error, 403, 404)) throw error;
  });
  const backends = inventory.summary();
  const lacksSelector = mirror !== undefined && !selectsPods(mirror);
  const isLocal = service.spec?.externalTrafficPolicy === 'Local';
  const mayUseSlices = selectorless ? enableEPSController : isLocal || backends.needsSlices || lacksSelector;
  const grants = mayUseSlices ? await caches.grants() : NO_GRANTS;
  const slices = (lacksSelector ? (await caches.slices.open())?.lookup(mirror.metadata.name) : undefined) ?? [];
  return {
    backends,
    grants,
    hasGoSlices: slices.some((slice) => writerOf(slice) === 'go'),
    isDrained:
      hasRested && !slices.some((slice) => writerOf(slice) === 'kubernetes' && readyEndpoints(slice).length > 0),
  };
}
