import type { LoadBalancers } from '../cloud/load-balancers.ts';
import type { Cloud } from '../cloud/provider.ts';
import type { Service, StringMap } from '../kube/objects.ts';
import { readyCondition } from './service-status.ts';

export const OUR_PREFIX = 'underkube.io/';
export const PROVIDER_ANNOTATION = 'underkube.io/provider';
export const SCOPE_ANNOTATION = 'underkube.io/scope';
export const CLEANUP_FINALIZER = 'service.kubernetes.io/load-balancer-cleanup';

/** The annotations and the finalizer that a Service still lacks before we may make a load balancer for it. */
export interface Claim {
  annotations: StringMap;
  /** The Service's complete new list of finalizers, since a merge patch replaces a list. */
  finalizers?: string[];
}

export function wantsLoadBalancer({ spec, metadata }: Service, loadBalancers: LoadBalancers): boolean {
  if (spec?.type !== 'LoadBalancer' || metadata.deletionTimestamp) return false;
  return !spec.loadBalancerClass || loadBalancers.servesClass(spec.loadBalancerClass);
}

/** Whether a Service no longer wants a load balancer that we, or a Go provider before us, may have made for it. */
export function needsRelease(
  service: Service,
  { scope, loadBalancers }: Pick<Cloud, 'scope' | 'loadBalancers'>,
): boolean {
  const { spec, metadata } = service;
  if (spec?.type !== 'LoadBalancer' || metadata.deletionTimestamp) return hasOurMarks(service);
  // A Service of a class that we do not serve has been handed to another controller, unless an underkube that serves
  // another scope has claimed it.
  const isOurScope = (metadata.annotations?.[SCOPE_ANNOTATION] ?? scope) === scope;
  return !wantsLoadBalancer(service, loadBalancers) && isOurScope && hasOurMarks(service);
}

/** Whether a Service has an annotation, condition or finalizer that says we may have made a load balancer for it. */
export function hasOurMarks(service: Service): boolean {
  const { spec, metadata } = service;
  if (metadata.annotations?.[PROVIDER_ANNOTATION] || readyCondition(service)) return true;
  // The controller of a foreign class may use the same finalizer.
  return !spec?.loadBalancerClass && metadata.finalizers?.includes(CLEANUP_FINALIZER) === true;
}

/** What to add to a Service to claim it, or undefined when it has everything. The webhook and the controller both apply it. */
export function planClaim({ metadata }: Service, cloud: Pick<Cloud, 'name' | 'scope'>): Claim | undefined {
  const wanted = { [PROVIDER_ANNOTATION]: cloud.name, [SCOPE_ANNOTATION]: cloud.scope };
  const missing = Object.entries(wanted).filter(([key, value]) => metadata.annotations?.[key] !== value);
  const annotations = Object.fromEntries(missing);
  const finalizers = metadata.finalizers ?? [];
  if (!finalizers.includes(CLEANUP_FINALIZER)) return { annotations, finalizers: [...finalizers, CLEANUP_FINALIZER] };
  return missing.length > 0 ? { annotations } : undefined;
}
