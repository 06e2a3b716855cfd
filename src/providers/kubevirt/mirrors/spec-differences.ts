import { isDeepStrictEqual } from 'node:util';
import { selectorOf } from '../../../kube/labels.ts';
import type { Service, ServicePort, StringMap } from '../../../kube/objects.ts';
import { canonicalCidr, containsCidr, familyOf } from '../../../lib/ip.ts';
import { publishedAddresses } from '../../../plans/service-status.ts';
import { NO_CLIENT, SOURCE_RANGES_ANNOTATION, sourceRangesOf } from '../../../plans/source-ranges.ts';
import type { Scope } from '../config/scope.ts';
import { selectsPods } from '../routes/selector.ts';
import type { MirrorHistory } from './adoption.ts';
import {
  wantedClass,
  wantedExternalIPs,
  wantedFamilies,
  wantedPorts,
  wantedSelector,
  wantedSourceRanges,
  type MirrorInput,
} from './desired.ts';
import { mapPatch, type Difference } from './difference.ts';

/** The fields of a mirror's spec that differ from what its Service asks. Source ranges come first, and ports after them. */
export function specDifferences(input: MirrorInput, mirror: Service, history: MirrorHistory): Difference[] {
  const { service } = input;
  return [
    sourceRanges(service, mirror),
    type(input),
    ports(service, mirror),
    trafficPolicy(service),
    sessionAffinity(service),
    loadBalancerIP(service, history),
    externalIPs(input, mirror, history),
    ipFamilies(service, mirror),
    selector(input, mirror),
  ].filter((field): field is Difference => field !== undefined && !isDeepStrictEqual(field.read(mirror), field.wanted));
}

/** The fields that differ and that Kubernetes does not let us change. */
export function immutableDifferences({ service, scope }: MirrorInput, { spec = {} }: Service): string[] {
  // A mirror that is older than `defaultClass` keeps serving without it, which is no concern of the tenant's.
  const loadBalancerClass = service.spec?.loadBalancerClass && wantedClass(service, scope);
  const [primary] = spec.ipFamilies ?? [];
  return [
    ...(spec.type === 'LoadBalancer' && loadBalancerClass && loadBalancerClass !== spec.loadBalancerClass
      ? ['class']
      : []),
    ...(primary && !wantedFamilies(service).ipFamilies.includes(primary) ? ['primary IP family'] : []),
  ];
}

function type({ service, scope }: MirrorInput): Difference {
  const spec = { type: 'LoadBalancer', loadBalancerClass: wantedClass(service, scope), externalName: null };
  return {
    field: 'type',
    read: (mirror) => mirror.spec?.type,
    wanted: spec.type,
    asked: null,
    patch: { spec },
    appliesAtAdoption: true,
  };
}

function sourceRanges(service: Service, mirror: Service): Difference {
  const families = mirror.spec?.ipFamilies ?? [];
  const wanted = wantedSourceRanges(service, [...(service.spec?.ipFamilies ?? []), ...families]);
  const enforced = mirror.spec?.loadBalancerSourceRanges ?? [];
  // kube-proxy reads only the field, and leaves open a family that no range is of.
  const isOpen = families.some((family) => !enforced.some((range) => familyOf(range) === family));
  const isAsked = (range: string): boolean =>
    wanted.some((cidr) => containsCidr(cidr, canonicalCidr(range.trim()) ?? '0.0.0.0/0'));
  const admitsMore =
    isOpen ||
    enforced.length === 0 ||
    !enforced.filter((range) => !Object.values(NO_CLIENT).includes(range)).every(isAsked);
  // The Go provider copied the legacy annotation. Some allocators read it, but only while the field is empty.
  const read = (one: Service): string[] =>
    one.spec?.loadBalancerSourceRanges ?? (wanted.length === 0 ? sourceRangesOf(one).ranges : []);
  const metadata = wanted.length === 0 ? { annotations: { [SOURCE_RANGES_ANNOTATION]: null } } : undefined;
  return {
    field: 'loadBalancerSourceRanges',
    read,
    wanted,
    asked: wanted,
    patch: { metadata, spec: { loadBalancerSourceRanges: wanted } },
    closesExposure: wanted.length > 0 && admitsMore,
    // A swap of the image must not open what an operator has closed. Ranges that only grow by this edit are held.
    appliesAtAdoption: wanted.length > 0 && admitsMore,
  };
}

function ports(service: Service, mirror: Service): Difference | undefined {
  const slot = ({ port, protocol }: ServicePort): string => `${port}/${protocol}`;
  const shown = ({ name, port, protocol, appProtocol, targetPort }: ServicePort): string =>
    `${name ? `${name} ` : ''}${port}:${targetPort}/${protocol}${appProtocol ? ` (${appProtocol})` : ''}`;
  const nodePorts = new Map(mirror.spec?.ports?.map((port) => [slot(port), port.nodePort]));
  const list = wantedPorts(service).map((port) => ({ ...port, nodePort: nodePorts.get(slot(port)) }));
  // A Service must have a port, so one that has none to serve leaves the mirror's as they are.
  if (list.length === 0) return undefined;
  const wanted = list.map(shown);
  return {
    field: 'ports',
    read: ({ spec }) => spec?.ports?.map(shown),
    wanted,
    asked: wanted,
    patch: { spec: { ports: list } },
    appliesAtAdoption: true,
  };
}

/** The infra allocates its own health-check port, and drops it, as the policy changes. */
function trafficPolicy(service: Service): Difference {
  const wanted = service.spec?.externalTrafficPolicy;
  const patch = { spec: { externalTrafficPolicy: wanted } };
  return {
    field: 'externalTrafficPolicy',
    read: ({ spec }) => spec?.externalTrafficPolicy,
    wanted,
    asked: wanted,
    patch,
  };
}

function sessionAffinity(service: Service): Difference {
  const read = ({ spec }: Service): string | undefined =>
    spec?.sessionAffinityConfig
      ? `${spec.sessionAffinity} for ${spec.sessionAffinityConfig.clientIP?.timeoutSeconds} s`
      : spec?.sessionAffinity;
  const spec = {
    sessionAffinity: service.spec?.sessionAffinity,
    sessionAffinityConfig: service.spec?.sessionAffinityConfig ?? null,
  };
  return {
    field: 'sessionAffinity',
    read,
    wanted: read(service),
    asked: read(service),
    patch: { spec },
    appliesAtAdoption: true,
  };
}

function loadBalancerIP(service: Service, { isAdopting, managed, holds }: MirrorHistory): Difference | undefined {
  const wanted = service.spec?.loadBalancerIP || null;
  // kube-vip keeps its allocation in this field, so a value that we did not set stays while the Service asks for none.
  if (!wanted && !managed.loadBalancerIP && !isAdopting && !holds.has('loadBalancerIP')) return undefined;
  return {
    field: 'loadBalancerIP',
    read: ({ spec }) => spec?.loadBalancerIP || null,
    wanted,
    asked: wanted,
    patch: { spec: { loadBalancerIP: wanted } },
  };
}

function externalIPs({ service, scope }: MirrorInput, mirror: Service, { inherited }: MirrorHistory): Difference {
  const asked = service.spec?.externalIPs ?? [];
  // OpenShift's allocator also writes the address that it has given into this field.
  const allocated = publishedAddresses(mirror);
  const stays = (ip: string): boolean => allocated.includes(ip) || (inherited.has('externalIPs') && asked.includes(ip));
  const wanted = [
    ...new Set([...wantedExternalIPs(service, scope), ...(mirror.spec?.externalIPs ?? []).filter(stays)]),
  ].sort();
  return {
    field: 'externalIPs',
    read: ({ spec }) => spec?.externalIPs?.toSorted() ?? [],
    wanted,
    asked,
    patch: { spec: { externalIPs: wanted } },
  };
}

function ipFamilies(service: Service, { spec: live = {} }: Service): Difference | undefined {
  const { ipFamilyPolicy, ipFamilies: families } = wantedFamilies(service);
  const [primary] = live.ipFamilies ?? [];
  if (!primary || !families.includes(primary)) return undefined;
  // The API server adds the second family by itself, but must be told to drop it.
  const dropped = ipFamilyPolicy === 'SingleStack' && {
    ipFamilies: [primary],
    clusterIPs: live.clusterIPs?.slice(0, 1),
  };
  const patch = { spec: { ipFamilyPolicy, ...dropped } };
  return {
    field: 'ipFamilies',
    read: ({ spec }) => spec?.ipFamilyPolicy,
    wanted: ipFamilyPolicy,
    asked: [ipFamilyPolicy, families],
    patch,
  };
}

function selector(input: MirrorInput, mirror: Service): Difference {
  const { scope, route } = input;
  const current = mirror.spec?.selector ?? {};
  const labels = wantedSelector(input);
  const terms = (map: StringMap = {}): string[] => selectorOf(map).split(',').filter(Boolean).sort();
  return {
    field: 'selector',
    read: ({ spec }) => terms(spec?.selector),
    wanted: terms(labels),
    asked: route.selector === 'vms' ? askedSelector(scope) : route.record,
    patch: { spec: { selector: labels ? mapPatch(current, labels, Object.keys(current)) : null } },
    // `chooseRoute` has judged any change of route already. Only a selector that is someone's own needs holding here.
    appliesAtAdoption: !selectsPods(mirror) || route.selector !== 'vms',
  };
}

/** What a hold on a mirror's own selector depends on. */
export function askedSelector({ vmSelector, config }: Scope): unknown {
  return [selectorOf(vmSelector).split(',').sort(), config.loadBalancer.selectorless];
}
