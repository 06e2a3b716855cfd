import { loadBalancerName } from '../../../cloud/load-balancers.ts';
import type { Draft, Service, ServicePort, StringMap } from '../../../kube/objects.ts';
import { canonicalIp, familyOf, isWithin } from '../../../lib/ip.ts';
import { NO_CLIENT, sourceRangesOf } from '../../../plans/source-ranges.ts';
import { isSharingAnnotation } from '../config/annotation-policy.ts';
import type { Scope } from '../config/scope.ts';
import type { RouteChoice } from '../routes/choose.ts';
import { PARKED_SELECTOR } from '../routes/selector.ts';
import { MANAGED_ANNOTATION, managedText } from './records.ts';

// A mirror is the infra Service that serves a tenant's Service. This file says what it should be.

export const SERVICE_NAME_LABEL = 'cluster.x-k8s.io/tenant-service-name';
export const SERVICE_NAMESPACE_LABEL = 'cluster.x-k8s.io/tenant-service-namespace';
/** Holds the tenant's identity. The Go provider's mirrors lack it. */
export const TENANT_ID_LABEL = 'underkube.io/tenant-id';

/** All that decides what a mirror should be. */
export interface MirrorInput {
  service: Service;
  scope: Scope;
  tenantID: string;
  /** Identifies the last time that underkube took the tenant over from another provider, if that is known. */
  takeover: string | undefined;
  route: Pick<RouteChoice, 'record' | 'selector'>;
  /** What to append to the Service's key for sharing an address. */
  sharingSuffix: string;
}

export function newMirror(input: MirrorInput): Draft<Service> {
  const { service, scope, route, takeover } = input;
  const { spec = {} } = service;
  const labels = wantedLabels(input);
  const annotations = wantedAnnotations(input);
  const { ipFamilyPolicy, ipFamilies } = wantedFamilies(service);
  const keys = { labels: Object.keys(labels), annotations: Object.keys(annotations) };
  const managed = managedText({ ...keys, loadBalancerIP: Boolean(spec.loadBalancerIP), route: route.record, takeover });
  return {
    metadata: {
      name: loadBalancerName(service),
      labels,
      annotations: {
        ...annotations,
        [MANAGED_ANNOTATION]: managed,
      },
    },
    spec: {
      type: 'LoadBalancer',
      loadBalancerClass: wantedClass(service, scope),
      selector: wantedSelector(input),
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

export function wantedLabels({ service: { metadata }, scope, tenantID }: MirrorInput): StringMap {
  return {
    [SERVICE_NAME_LABEL]: metadata.name,
    [SERVICE_NAMESPACE_LABEL]: metadata.namespace ?? '',
    ...scope.labels,
    [TENANT_ID_LABEL]: tenantID,
  };
}

/** The Service's annotations that policy lets through, and over them the operator's. */
export function askedAnnotations({ metadata }: Service, scope: Scope): StringMap {
  const copied = Object.entries(metadata.annotations ?? {}).filter(([key]) => scope.annotationPolicy(key) === 'copied');
  return { ...Object.fromEntries(copied), ...scope.config.infraAnnotations };
}

/** The asked annotations, with the suffix on a sharing key. */
export function wantedAnnotations({ service, scope, sharingSuffix }: MirrorInput): StringMap {
  const asked = Object.entries(askedAnnotations(service, scope));
  return Object.fromEntries(
    asked.map(([key, value]) => [key, value && isSharingAnnotation(key) ? value + sharingSuffix : value]),
  );
}

export function wantedSelector({ scope, route }: MirrorInput): StringMap | undefined {
  return { vms: scope.vmSelector, parked: PARKED_SELECTOR, none: undefined }[route.selector];
}

/** The VMs are reached on the tenant's node ports, so a port without one cannot be served. */
export function wantedPorts({ spec }: Service): ServicePort[] {
  return (spec?.ports ?? []).flatMap(({ name, protocol, appProtocol, port, nodePort }) =>
    nodePort ? { name, protocol, appProtocol, port, targetPort: nodePort } : [],
  );
}

export function wantedClass({ spec }: Service, { config }: Scope): string | undefined {
  const { classes, defaultClass } = config.loadBalancer;
  return (spec?.loadBalancerClass ? classes[spec.loadBalancerClass] : defaultClass) || undefined;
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
