import { isDeepStrictEqual } from 'node:util';
import type { Notice } from '../../../events/notice.ts';
import type { MergePatch } from '../../../kube/api.ts';
import { selectorOf } from '../../../kube/labels.ts';
import type { Service, StringMap } from '../../../kube/objects.ts';
import { listed } from '../../../lib/words.ts';
import { SOURCE_RANGES_ANNOTATION, sourceRangesOf } from '../../../plans/source-ranges.ts';
import { Baseline } from './adoption.ts';
import {
  wantedClass,
  wantedExternalIPs,
  wantedFamilies,
  wantedPorts,
  wantedSourceRanges,
  type MirrorInput,
  type Port,
  type Spec,
} from './desired.ts';
import { difference, ownsLoadBalancerIP, planMetadata } from './metadata.ts';

/**
 * Removing a selector leaves the old Endpoints behind, Kubernetes keeps routing to them, and we may not delete them.
 * Pointing it at a label that nothing has makes Kubernetes empty them itself.
 */
export const PARKED_SELECTOR: StringMap = { 'underkube.io/selects': 'nothing' };

/** One field's change. Edits stand alone, so that one which the infra refuses need not block the others. */
export interface Edit {
  field: string;
  patch: MergePatch<Service>;
}

export interface MirrorPlan {
  /** In the order to apply them. */
  edits: Edit[];
  /** Whether the mirror's selector, after the edits, picks Pods. */
  selectsPods: boolean;
  notices: Notice[];
  /** To report once the edits are made. */
  events: Notice[];
}

/** One field that differs. With `asked`, which its wanted value derives from, the baseline may hold it. */
interface Difference extends Edit {
  asked?: unknown;
}

/** How to bring an existing mirror to what its Service asks, in place. */
export function planMirror(input: MirrorInput, mirror: Service): MirrorPlan {
  const live = mirror.spec ?? {};
  const baseline = new Baseline(mirror);
  const notices: Notice[] = [];
  const differences = [
    typeAndClass(input, live, notices),
    sourceRanges(input, mirror),
    ports(input, live),
    trafficPolicy(input, live),
    sessionAffinity(input, live),
    loadBalancerIP(input, mirror, baseline),
    externalIPs(input, live),
    families(input, live, notices),
    selector(input, live),
  ].filter((one) => one !== undefined);
  const held = differences.filter(({ field, asked }) => asked !== undefined && baseline.holds(field, asked));
  const edits: Edit[] = differences.filter((one) => !held.includes(one)).map(({ field, patch }) => ({ field, patch }));
  const metadata = planMetadata(input, mirror, baseline);
  // First, so that the baseline is on record before anything else changes.
  if (metadata.patch) edits.unshift({ field: 'labels and annotations', patch: { metadata: metadata.patch } });

  const kept = [...held.map(({ field }) => field), ...metadata.held.map((key) => `annotation ${key}`)];
  if (kept.length > 0) notices.push(adoptedDifferences(kept));
  if (metadata.taken.length > 0) {
    const message = `The infra side has set ${listed(metadata.taken)} on the load balancer, so your value is not used.`;
    notices.push({ reason: 'AnnotationDropped', message });
  }
  const edited = (name: string): boolean => edits.some(({ field }) => field === name);
  const events = baseline.adopting ? adoptionEvents(input, metadata.extra, edited('loadBalancerSourceRanges')) : [];
  return { edits, selectsPods: edited('selector') ? input.route === 'selector' : selectsPods(live), notices, events };
}

export function selectsPods({ selector: labels = {} }: Spec): boolean {
  return Object.keys(labels).length > 0 && !isDeepStrictEqual(labels, PARKED_SELECTOR);
}

function typeAndClass({ service, scope }: MirrorInput, live: Spec, notices: Notice[]): Difference | undefined {
  const loadBalancerClass = wantedClass(service, scope);
  if (live.type !== 'LoadBalancer') {
    return { field: 'type', patch: { spec: { type: 'LoadBalancer', loadBalancerClass, externalName: null } } };
  }
  // With no class of our own, the infra may have defaulted one.
  if (loadBalancerClass && loadBalancerClass !== live.loadBalancerClass) notices.push(immutable('class'));
  return undefined;
}

function sourceRanges({ service }: MirrorInput, { spec = {}, metadata }: Service): Difference | undefined {
  const wanted = wantedSourceRanges(service, [...(service.spec?.ipFamilies ?? []), ...(spec.ipFamilies ?? [])]);
  const legacy = metadata.annotations?.[SOURCE_RANGES_ANNOTATION];
  if (legacy === undefined && isDeepStrictEqual(spec.loadBalancerSourceRanges ?? [], wanted)) return undefined;
  return {
    field: 'loadBalancerSourceRanges',
    patch: {
      metadata: { annotations: { [SOURCE_RANGES_ANNOTATION]: null } },
      spec: { loadBalancerSourceRanges: wanted },
    },
    // Ranges apply at once. But a swap of the image must not open to everyone what an operator has closed.
    asked: wanted.length === 0 ? [] : undefined,
  };
}

function ports({ service }: MirrorInput, live: Spec): Difference | undefined {
  const slot = ({ port, protocol }: Port): string => `${port}/${protocol}`;
  const nodePorts = new Map(live.ports?.map((port) => [slot(port), port.nodePort]));
  const wanted = wantedPorts(service).map((port) => ({ ...port, nodePort: nodePorts.get(slot(port)) }));
  const shape = (port: Port): unknown => [slot(port), port.name, port.appProtocol, port.targetPort];
  // A Service must have a port, so one that has none to serve leaves the mirror's as they are.
  if (wanted.length === 0 || isDeepStrictEqual(wanted.map(shape), live.ports?.map(shape))) return undefined;
  return { field: 'ports', patch: { spec: { ports: wanted } } };
}

/** The infra allocates its own health-check port, and drops it, as the policy changes. */
function trafficPolicy({ service }: MirrorInput, live: Spec): Difference | undefined {
  const { externalTrafficPolicy } = service.spec ?? {};
  if (externalTrafficPolicy === live.externalTrafficPolicy) return undefined;
  return { field: 'externalTrafficPolicy', patch: { spec: { externalTrafficPolicy } } };
}

function sessionAffinity({ service }: MirrorInput, live: Spec): Difference | undefined {
  const of = (spec: Spec = {}) => ({
    sessionAffinity: spec.sessionAffinity,
    sessionAffinityConfig: spec.sessionAffinityConfig ?? null,
  });
  if (isDeepStrictEqual(of(service.spec), of(live))) return undefined;
  return { field: 'sessionAffinity', patch: { spec: of(service.spec) } };
}

function loadBalancerIP({ service }: MirrorInput, mirror: Service, baseline: Baseline): Difference | undefined {
  const wanted = service.spec?.loadBalancerIP || null;
  if (wanted === (mirror.spec?.loadBalancerIP || null)) return undefined;
  // At adoption it is held and reported, whoever set it.
  const isInfras =
    !wanted && !ownsLoadBalancerIP(mirror) && !baseline.adopting && !baseline.held('loadBalancerIP', null);
  if (isInfras) return undefined;
  return { field: 'loadBalancerIP', patch: { spec: { loadBalancerIP: wanted } }, asked: wanted };
}

function externalIPs({ service, scope }: MirrorInput, live: Spec): Difference | undefined {
  const wanted = wantedExternalIPs(service, scope);
  if (isDeepStrictEqual(wanted, live.externalIPs ?? [])) return undefined;
  return { field: 'externalIPs', patch: { spec: { externalIPs: wanted } }, asked: service.spec?.externalIPs ?? [] };
}

function families({ service }: MirrorInput, live: Spec, notices: Notice[]): Difference | undefined {
  const { ipFamilyPolicy, ipFamilies } = wantedFamilies(service);
  const [primary] = live.ipFamilies ?? [];
  if (!primary) return undefined;
  if (!ipFamilies.includes(primary)) {
    notices.push(immutable('primary IP family'));
    return undefined;
  }
  if (ipFamilyPolicy === live.ipFamilyPolicy) return undefined;
  // The server adds the second family by itself, but wants to be told to drop it.
  const dropped = ipFamilyPolicy === 'SingleStack' && {
    ipFamilies: [primary],
    clusterIPs: live.clusterIPs?.slice(0, 1),
  };
  return { field: 'ipFamilies', patch: { spec: { ipFamilyPolicy, ...dropped } }, asked: [ipFamilyPolicy, ipFamilies] };
}

function selector({ scope, route }: MirrorInput, live: Spec): Difference | undefined {
  const current = live.selector ?? {};
  const isStandard = isDeepStrictEqual(current, scope.vmSelector);
  if (route === 'selector' ? isStandard : !selectsPods(live)) return undefined;
  const wanted = route === 'selector' ? scope.vmSelector : PARKED_SELECTOR;
  // Going from the standard selector to our own slices reaches the same VMs, so there is nothing to hold.
  const isEquivalent = route === 'slices' && isStandard;
  return {
    field: 'selector',
    patch: { spec: { selector: difference(current, wanted, Object.keys(current)) } },
    asked: isEquivalent
      ? undefined
      : [selectorOf(scope.vmSelector).split(',').sort(), scope.config.loadBalancer.selectorless],
  };
}

function immutable(what: string): Notice {
  return {
    reason: 'ImmutableField',
    message: `The infra load balancer has another ${what}, which cannot change in place. Recreate the Service if you accept a new address.`,
  };
}

function adoptedDifferences(fields: string[]): Notice {
  return {
    reason: 'AdoptedWithDifferences',
    message: `The load balancer was adopted with differences in ${listed(fields)}. Each stays until that field is next edited.`,
  };
}

function adoptionEvents({ service }: MirrorInput, extraAnnotations: string[], rangesApplied: boolean): Notice[] {
  const events: Notice[] = [];
  if (rangesApplied) {
    const message = `The adopted load balancer now admits only ${listed(sourceRangesOf(service).ranges)}, as the Service asks.`;
    events.push({ reason: 'SourceRangesApplied', message });
  }
  if (extraAnnotations.length > 0) {
    const message = `The adopted load balancer keeps annotations that the Service lacks: ${listed(extraAnnotations)}.`;
    events.push({ reason: 'AdoptedWithDifferences', message });
  }
  return events;
}
