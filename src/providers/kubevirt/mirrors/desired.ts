import { loadBalancerName } from '../../../cloud/load-balancers.ts';
import type { Notice } from '../../../events/notice.ts';
import type { Draft, Service, StringMap } from '../../../kube/objects.ts';
import { canonicalIp, familyOf, isWithin } from '../../../lib/ip.ts';
import { listed } from '../../../lib/words.ts';
import { NO_CLIENT, sourceRangesOf } from '../../../plans/source-ranges.ts';
import type { Scope } from '../config/scope.ts';

// A mirror is the infra Service that serves a tenant's Service. This file says what it should be.

export const SERVICE_NAME_LABEL = 'cluster.x-k8s.io/tenant-service-name';
export const SERVICE_NAMESPACE_LABEL = 'cluster.x-k8s.io/tenant-service-namespace';
export const TENANT_ID_LABEL = 'underkube.io/tenant-id';
/** JSON: which labels and annotations we set, and whether `loadBalancerIP`, so that we can remove ours and leave the infra's. */
export const MANAGED_ANNOTATION = 'underkube.io/managed';

export type Spec = NonNullable<Service['spec']>;
export type Port = NonNullable<Spec['ports']>[number];

/** How traffic gets from a mirror to the VMs: by its selector, by our EndpointSlices, or by someone else's. */
export type Route = 'selector' | 'slices' | 'external';

export interface MirrorInput {
  service: Service;
  scope: Scope;
  tenantID: string;
  route: Route;
}

export function newMirror(input: MirrorInput): Draft<Service> {
  const { service, scope, route } = input;
  const { spec = {} } = service;
  const labels = wantedLabels(input);
  const annotations = wantedAnnotations(service, scope);
  const { ipFamilyPolicy, ipFamilies } = wantedFamilies(service);
  return {
    metadata: {
      name: loadBalancerName(service),
      labels,
      annotations: {
        ...annotations,
        [MANAGED_ANNOTATION]: managedRecord(labels, annotations, Boolean(spec.loadBalancerIP)),
      },
    },
    spec: {
      type: 'LoadBalancer',
      loadBalancerClass: wantedClass(service, scope),
      selector: route === 'selector' ? scope.vmSelector : undefined,
      ports: wantedPorts(service),
      externalTrafficPolicy: spec.externalTrafficPolicy,
      sessionAffinity: spec.sessionAffinity,
      sessionAffinityConfig: spec.sessionAffinityConfig,
      loadBalancerIP: spec.loadBalancerIP,
      externalIPs: wantedExternalIPs(service, scope),
      loadBalancerSourceRanges: wantedSourceRanges(service, ipFamilies),
      ipFamilyPolicy,
      // Naming the second family would fail where the infra lacks it. The server adds it where it can.
      ipFamilies: ipFamilyPolicy === 'PreferDualStack' ? ipFamilies.slice(0, 1) : ipFamilies,
    },
  };
}

export function managedRecord(labels: StringMap, annotations: StringMap, loadBalancerIP: boolean): string {
  const keys = (map: StringMap): string[] => Object.keys(map).sort();
  return JSON.stringify({
    labels: keys(labels),
    annotations: keys(annotations),
    ...(loadBalancerIP && { loadBalancerIP }),
  });
}

export function wantedLabels({ service: { metadata }, scope, tenantID }: Omit<MirrorInput, 'route'>): StringMap {
  return {
    [SERVICE_NAME_LABEL]: metadata.name,
    [SERVICE_NAMESPACE_LABEL]: metadata.namespace ?? '',
    ...scope.labels,
    [TENANT_ID_LABEL]: tenantID,
  };
}

export function wantedAnnotations({ metadata }: Service, scope: Scope): StringMap {
  const copied = Object.entries(metadata.annotations ?? {}).filter(([key]) => scope.annotationPolicy(key) === 'copied');
  return { ...Object.fromEntries(copied), ...scope.config.infraAnnotations };
}

/** The VMs are reached on the tenant's node ports, so a port without one cannot be served. */
export function wantedPorts({ spec }: Service): Port[] {
  return (spec?.ports ?? []).flatMap(({ name, protocol, appProtocol, port, nodePort }) =>
    nodePort ? { name, protocol, appProtocol, port, targetPort: nodePort } : [],
  );
}

export function wantedClass({ spec }: Service, { config }: Scope): string | undefined {
  return (spec?.loadBalancerClass && config.loadBalancer.classes[spec.loadBalancerClass]) || undefined;
}

export function wantedExternalIPs({ spec }: Service, { config }: Scope): string[] {
  const isAllowed = (ip: string | undefined): boolean =>
    ip !== undefined && isWithin(ip, config.loadBalancer.allowedExternalIPs);
  return (spec?.externalIPs ?? []).filter((ip) => isAllowed(canonicalIp(ip)));
}

/** A tenant with one family answers on no other, whatever its Service prefers. */
export function wantedFamilies({ spec }: Service): { ipFamilyPolicy: string; ipFamilies: string[] } {
  const { ipFamilies = [], ipFamilyPolicy = 'SingleStack' } = spec ?? {};
  return { ipFamilyPolicy: ipFamilies.length > 1 ? ipFamilyPolicy : 'SingleStack', ipFamilies };
}

export function wantedSourceRanges(service: Service, families: string[]): string[] {
  const { ranges } = sourceRangesOf(service);
  if (ranges.length === 0) return [];
  // kube-proxy leaves a family open when no range is of that family, so such a family gets a range that admits no one.
  const unnamed = (['IPv4', 'IPv6'] as const).filter(
    (family) => families.includes(family) && !ranges.some((range) => familyOf(range) === family),
  );
  return [...ranges, ...unnamed.map((family) => NO_CLIENT[family])];
}

/** What will not reach the mirror. It holds under admission too, where a Service has no node ports yet. */
export function reviewMirror(service: Service, scope: Scope): Notice[] {
  const { spec = {}, metadata } = service;
  const notices: Notice[] = [];

  const { infraAnnotations } = scope.config;
  const annotations = Object.entries(metadata.annotations ?? {});
  const denied = annotations.filter(([key]) => scope.annotationPolicy(key) === 'denied');
  const overridden = annotations.filter(
    ([key, value]) => Object.hasOwn(infraAnnotations, key) && infraAnnotations[key] !== value,
  );
  const keys = (entries: [string, string][]): string => listed(entries.map(([key]) => key));
  if (denied.length > 0) {
    const message = `Not copied to the infra load balancer: ${keys(denied)}. Its operator can allow them in loadBalancer.annotations.allow.`;
    notices.push({ reason: 'AnnotationDropped', message });
  }
  if (overridden.length > 0) {
    notices.push({
      reason: 'AnnotationDropped',
      message: `The infra's operator sets ${keys(overridden)}, so your value is not used.`,
    });
  }

  const allowed = wantedExternalIPs(service, scope);
  const refused = (spec.externalIPs ?? []).filter((ip) => !allowed.includes(ip));
  if (refused.length > 0) {
    const message = `The externalIPs ${listed(refused)} are not added to the infra load balancer. Its operator can allow them in loadBalancer.allowedExternalIPs.`;
    notices.push({ reason: 'ExternalIPsDropped', message });
  }
  return notices;
}
