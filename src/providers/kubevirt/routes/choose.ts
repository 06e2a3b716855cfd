import * as z from 'zod/mini';
import { digestOf } from '../../../lib/digest.ts';
import type { Config } from '../config/config.ts';
import type { BackendSummary } from '../infra/inventory.ts';

// A mirror's route is how traffic gets from it to the VMs. Allocators and CNIs read a mirror's selector and endpoints in
// ways that we cannot see, so a route is chosen once and recorded on the mirror. It is chosen again only when the tenant
// changes the traffic policy, when the operator changes the routing settings, or when it reaches none of the VMs.

export const RouteRecord = z.object({
  /** By the mirror's selector, by our EndpointSlices, or by someone else's. */
  route: z.enum(['selector', 'slices', 'external']),
  /** The Service's traffic policy, and a digest of the routing settings, when the route was chosen. */
  policy: z.string(),
  settings: z.string(),
  /** The Go provider wrote this mirror's slices. Like those, ours hold the VMs with a Pod under either traffic policy. */
  fromGo: z.optional(z.boolean()),
  /** The mirror came to us with the parked selector, which allocators may have compared since. */
  staysParked: z.optional(z.boolean()),
});

export type RouteRecord = z.infer<typeof RouteRecord>;
export type Route = RouteRecord['route'];

/** What RBAC lets us do. */
export interface RouteGrants {
  /** Write the infra's EndpointSlices. */
  slices: boolean;
  /** Read the launcher Pods and write the infra's v1 Endpoints. */
  podsAndEndpoints: boolean;
  /** Read the tenant's EndpointSlices, which say where its Pods run. */
  tenantSlices: boolean;
}

/** Why a mirror that would be better off with our slices does not have them. */
export type Obstacle =
  | 'turnedOff'
  | 'networkNeedsSelector'
  | 'noSliceGrant'
  | 'noTenantGrant'
  | 'noPodGrant'
  | 'untrustedAddresses'
  | 'noAddresses'
  | 'sharesWithSelector'
  | 'customSelector'
  | 'refused'
  | 'keptRoute';

/** What the choice needs to know of a mirror that exists. */
export interface ExistingRoute {
  /** `custom` is a selector that the infra side set, and that we leave as it is. */
  selector: 'vms' | 'custom' | 'parked' | 'none';
  /** Absent on a mirror that is being adopted, or that an earlier release wrote. */
  record: RouteRecord | undefined;
  isAdopting: boolean;
  hasGoSlices: boolean;
  /** Whether we gave it our own slices before the Go provider took the tenant back. */
  hadOurSlices: boolean;
  /** Whether Kubernetes has emptied its own endpoints for the parked selector. */
  isDrained: boolean;
}

export interface RouteInput {
  policy: string;
  config: Pick<Config['loadBalancer'], 'selectorless' | 'enableEPSController' | 'endpointCIDRs'>;
  backends: BackendSummary;
  grants: RouteGrants;
  /** Whether the Service asks to share an address that it can share only with a selector. */
  sharesWithSelector: boolean;
  /** Whether the infra has just refused our slices, although RBAC allows them. */
  slicesAreRefused: boolean;
  existing: ExistingRoute | undefined;
}

export interface RouteChoice {
  /** The route to use now. While our slices cannot serve, it is the selector although the record says slices. */
  route: Route;
  record: RouteRecord;
  /** The selector that the mirror should have next. */
  selector: 'vms' | 'parked' | 'none';
  obstacle?: Obstacle;
}

/** Chooses a mirror's route. It is pure, and both the controller and `doctor` call it. */
export function chooseRoute(input: RouteInput): RouteChoice {
  const best = bestRoute(input);
  const kept = currentRecord(input);
  const record = kept && !isChosenAgain(kept, best.route, input) ? kept : newRecord(best.route, input);
  if (record.route === 'selector') {
    return {
      route: 'selector',
      record,
      selector: 'vms',
      obstacle: best.route === 'selector' ? best.obstacle : 'keptRoute',
    };
  }
  const obstacle = record.route === 'slices' ? whySlicesCannotServe(input) : undefined;
  const mayFallBack = obstacle === 'noAddresses' || !(input.config.selectorless || record.fromGo);
  if (obstacle && mayFallBack) return { route: 'selector', record, selector: 'vms', obstacle };
  return { route: record.route, record, selector: stepAwayFromSelector(record, input), obstacle };
}

/** The record that an existing mirror has, or else one that describes the route that it is found with. */
export function currentRecord(input: RouteInput): RouteRecord | undefined {
  const { existing, config, grants } = input;
  if (!existing || existing.record) return existing?.record;
  const { selector, isAdopting, hasGoSlices, hadOurSlices } = existing;
  if (selector === 'vms' || selector === 'custom') {
    // An earlier release took the selector away under `selectorless`, so the operator has only now turned that on.
    const record = newRecord('selector', input);
    return config.selectorless && !isAdopting && selector === 'vms' ? { ...record, settings: '' } : record;
  }
  if (selector === 'parked' || !isAdopting || (hadOurSlices && !hasGoSlices)) {
    const record = newRecord(config.selectorless && !config.enableEPSController ? 'external' : 'slices', input);
    if (!config.selectorless && config.enableEPSController === false) return { ...record, settings: '' };
    return selector === 'parked' && !config.selectorless ? { ...record, staysParked: true } : record;
  }
  const takesOver = config.enableEPSController ?? (hasGoSlices && grants.slices && !config.selectorless);
  return takesOver ? { ...newRecord('slices', input), fromGo: true } : newRecord('external', input);
}

/** The route for a new mirror. */
function bestRoute(input: RouteInput): { route: Route; obstacle?: Obstacle } {
  const { policy, config, backends } = input;
  if (config.selectorless) return { route: config.enableEPSController ? 'slices' : 'external' };
  if (policy !== 'Local' && !backends.needsSlices) return { route: 'selector' };
  const obstacle = whyNotSlices(input);
  return obstacle ? { route: 'selector', obstacle } : { route: 'slices' };
}

function whyNotSlices({ config, backends, grants, sharesWithSelector, existing }: RouteInput): Obstacle | undefined {
  const { enableEPSController } = config;
  if (enableEPSController === false) return 'turnedOff';
  if (existing?.selector === 'custom') return 'customSelector';
  if (backends.needsSelector && !enableEPSController) return 'networkNeedsSelector';
  if (!grants.slices) return 'noSliceGrant';
  if (backends.needsSlices) return undefined;
  if (!grants.tenantSlices) return 'noTenantGrant';
  if (sharesWithSelector) return 'sharesWithSelector';
  if (grants.podsAndEndpoints) return undefined;
  // Without the launcher Pods, our slices would differ from the selector's. The operator has to ask for that.
  if (!enableEPSController) return 'noPodGrant';
  return backends.hasUntrusted ? 'untrustedAddresses' : undefined;
}

function isChosenAgain(record: RouteRecord, best: Route, input: RouteInput): boolean {
  const { policy, config, backends } = input;
  if (record.policy !== policy || record.settings !== settingsDigest(config)) return true;
  // A route that reaches no VM carries no traffic. That happens when a Service is older than the cluster's first worker.
  if (record.route === 'selector') {
    return (
      best === 'slices' &&
      !config.selectorless &&
      !backends.selectorReachesSome &&
      backends.hasEndpoints &&
      backends.needsSlices
    );
  }
  const isByDefault = record.route === 'slices' && !config.selectorless && !config.enableEPSController;
  return isByDefault && backends.needsSelector && !backends.needsSlices;
}

function whySlicesCannotServe({
  config,
  backends,
  grants,
  slicesAreRefused,
  existing,
}: RouteInput): Obstacle | undefined {
  if (!grants.slices) return 'noSliceGrant';
  if (slicesAreRefused) return 'refused';
  // A selector that may be working is not given up for slices that would hold no address.
  const hasAddresses =
    backends.hasEndpoints || (grants.podsAndEndpoints && !config.enableEPSController && !backends.needsSlices);
  return existing?.selector === 'vms' && backends.selectorReachesSome && !hasAddresses ? 'noAddresses' : undefined;
}

/**
 * Kubernetes leaves a Service's endpoints in place when its selector is removed, and keeps routing to them. Unless we can
 * overwrite them ourselves, the selector is first parked on a label that no Pod has, which makes Kubernetes empty them.
 */
function stepAwayFromSelector(record: RouteRecord, { config, grants, existing }: RouteInput): 'parked' | 'none' {
  if (!existing || existing.selector === 'none') return 'none';
  if (existing.selector === 'parked') return existing.isDrained && !record.staysParked ? 'none' : 'parked';
  const overwritesEndpoints = record.route === 'slices' && grants.podsAndEndpoints && !config.enableEPSController;
  return overwritesEndpoints ? 'none' : 'parked';
}

function newRecord(route: Route, { policy, config }: RouteInput): RouteRecord {
  return { route, policy, settings: settingsDigest(config) };
}

function settingsDigest({ selectorless, enableEPSController, endpointCIDRs }: RouteInput['config']): string {
  return digestOf([selectorless, enableEPSController, endpointCIDRs.toSorted()]);
}
