import { isDeepStrictEqual } from 'node:util';
import { TerminalError } from '../../../events/errors.ts';
import type { Notice } from '../../../events/notice.ts';
import type { Draft, Service } from '../../../kube/objects.ts';
import { digestOf } from '../../../lib/digest.ts';
import { whyNoLoadBalancer } from '../../../plans/service-review.ts';
import { ingressOf } from '../../../plans/service-status.ts';
import { CLUSTER_NAME_LABEL, type Scope } from '../config/scope.ts';
import { chooseRoute, currentRecord, type ExistingRoute, type RouteChoice, type RouteInput } from '../routes/choose.ts';
import type { RouteFacts } from '../routes/facts.ts';
import { isParked, selectsPods } from '../routes/selector.ts';
import { readHistory, type MirrorHistory } from './adoption.ts';
import { newMirror, TENANT_ID_LABEL, wantedClass, wantedSelector, type MirrorInput } from './desired.ts';
import { planMirror, type MirrorPlan } from './plan.ts';
import type { RepairMemory } from './repairs.ts';
import {
  appearanceOf,
  sharesWithSelector,
  sharingKeyOf,
  sharingSuffix,
  sharingSuffixOf,
  wouldLoseAddress,
  type Peer,
} from './sharing.ts';
import { askedSelector } from './spec-differences.ts';

// The whole decision about one Service, from the objects that were observed. The controller carries it out, and `doctor`
// prints it.

/** All that is observed for one Service. */
export interface Observation extends Pick<MirrorInput, 'service' | 'scope' | 'tenantID' | 'takeover'> {
  facts: RouteFacts;
  /** The other infra Services that have a sharing key. */
  peers: Peer[];
  memory?: RepairMemory;
  slicesAreRefused?: boolean;
}

export interface ServicePlan extends MirrorPlan {
  input: MirrorInput;
  choice: RouteChoice;
  /** Whether Kubernetes routes the mirror by its selector once the edits are made. */
  selectsPods: boolean;
  /** Whether the edits change what an allocator compares, for a mirror that has a sharing key. */
  affectsSharing: boolean;
}

const SHARED_ADDRESS: Notice = {
  reason: 'SharedAddressKept',
  message:
    "The load balancer's traffic policy and route stay as they are, because the infra would move it off the address that it shares. " +
    'To accept a new address, remove the sharing annotation from the Service.',
};

const SELECTOR_KEPT: Notice = {
  reason: 'AdoptedWithDifferences',
  message:
    'The adopted load balancer keeps its selector, although the cloud config says selectorless. It loses it when the traffic policy or the routing settings change.',
};

/** The mirror to create for a Service that has none, or why there should be none. */
export function planNewMirror(observed: Observation): Draft<Service> | TerminalError {
  const { service, scope, peers } = observed;
  const route = chooseRoute(routeInput(observed, undefined));
  return (
    whyNoLoadBalancer(service) ??
    newMirror({ ...observed, route, sharingSuffix: sharingSuffix(service, undefined, route.route, peers, scope) })
  );
}

/** A mirror that is named for our Service's UID is ours, unless both its cluster name and its tenant ID say otherwise. */
export function conflictOf(
  { metadata: { name, labels = {} } }: Service,
  scope: Scope,
  tenantID: string,
): TerminalError | undefined {
  const differs = (key: string, ours: string | undefined): boolean => labels[key] !== undefined && labels[key] !== ours;
  if (!differs(CLUSTER_NAME_LABEL, scope.labels[CLUSTER_NAME_LABEL]) || !differs(TENANT_ID_LABEL, tenantID))
    return undefined;
  const message = `The infra Service ${name} belongs to another cluster. Recreate this Service to give it another name.`;
  return new TerminalError({ reason: 'MirrorConflict', message });
}

/** Whether the mirror waits for an allocator that ignores it for want of a class. Only a new mirror can be given one. */
export function lacksClass({ service, scope }: Pick<Observation, 'service' | 'scope'>, mirror: Service): boolean {
  const isServing =
    ingressOf(mirror).length > 0 || ingressOf(service).length > 0 || Boolean(mirror.spec?.externalIPs?.length);
  return !isServing && !mirror.spec?.loadBalancerClass && wantedClass(service, scope) !== undefined;
}

/** Plans the route and the edits of a mirror that exists and is ours. */
export function planService(observed: Observation, mirror: Service): ServicePlan {
  const { service, scope, peers, memory } = observed;
  const history = readHistory(observed, mirror);
  const routing = routeInput(observed, existingRoute(observed, mirror, history));
  const planWith = (choice: RouteChoice, suffix: string, frozen?: string[]): ServicePlan => {
    const input = { ...observed, route: choice, sharingSuffix: suffix };
    const plan = planMirror(input, mirror, history, { memory, frozen });
    const editsSelector = plan.applied.some(({ field }) => field === 'selector');
    const keepsSelector = choice.record.route === 'selector' && scope.config.loadBalancer.selectorless && !frozen;
    return {
      ...plan,
      notices: [...(frozen ? [SHARED_ADDRESS] : []), ...plan.notices, ...(keepsSelector ? [SELECTOR_KEPT] : [])],
      input,
      choice,
      selectsPods: editsSelector ? choice.selector === 'vms' : selectsPods(mirror),
      affectsSharing: false,
    };
  };

  const choice = chooseRoute(routing);
  const plan = planWith(choice, sharingSuffix(service, mirror, choice.route, peers, scope));
  // A tenant who changes or removes the sharing key asks to leave the shared address.
  const key = sharingKeyOf(mirror);
  const after = mirrorAfter(plan, mirror);
  if (key === undefined || sharingKeyOf(after) !== key) return plan;
  const next = appearanceOf(after);
  if (!wouldLoseAddress(mirror, next, peers))
    return { ...plan, affectsSharing: !isDeepStrictEqual(next, appearanceOf(mirror)) };
  const record = currentRecord(routing) ?? choice.record;
  const route = selectsPods(mirror) ? 'selector' : record.route;
  // What keeps our slices from serving still counts, unlike the reasons for a route that the mirror does not take.
  const obstacle = route === 'slices' && choice.record.route === 'slices' ? choice.obstacle : undefined;
  return planWith({ ...choice, route, record, obstacle }, sharingSuffixOf(mirror), [
    'externalTrafficPolicy',
    'selector',
  ]);
}

function routeInput(
  { service, scope, facts, peers, slicesAreRefused = false }: Observation,
  existing: ExistingRoute | undefined,
): RouteInput {
  return {
    policy: service.spec?.externalTrafficPolicy ?? 'Cluster',
    config: scope.config.loadBalancer,
    backends: facts.backends,
    grants: facts.grants,
    sharesWithSelector: sharesWithSelector(service, peers, scope),
    slicesAreRefused,
    existing,
  };
}

function existingRoute(
  { scope, facts }: Observation,
  mirror: Service,
  { isAdopting, managed, holds }: MirrorHistory,
): ExistingRoute {
  let selector: ExistingRoute['selector'] = isParked(mirror) ? 'parked' : 'none';
  if (selectsPods(mirror)) {
    const isHeld = isAdopting || holds.get('selector')?.askedDigest === digestOf(askedSelector(scope));
    selector = isHeld && !isDeepStrictEqual(mirror.spec?.selector, scope.vmSelector) ? 'custom' : 'vms';
  }
  // Edits that were made while the Go provider served are no reason to change a route, so an older record is dropped.
  const record = isAdopting ? undefined : managed.route;
  const hadOurSlices = managed.route?.route === 'slices' && !managed.route.fromGo;
  return { selector, record, isAdopting, hadOurSlices, hasGoSlices: facts.hasGoSlices, isDrained: facts.isDrained };
}

/** The fields of the mirror that an allocator compares, as they are once the plan's edits are made. */
function mirrorAfter({ applied, input }: ServicePlan, mirror: Service): Service {
  const isEdited = (name: string): boolean => applied.some(({ field }) => field === name);
  const annotations = { ...mirror.metadata.annotations };
  for (const [key, value] of applied.flatMap(({ patch }) => Object.entries(patch.metadata?.annotations ?? {})))
    annotations[key] = value ?? '';
  const spec = {
    externalTrafficPolicy: (isEdited('externalTrafficPolicy') ? input.service : mirror).spec?.externalTrafficPolicy,
    selector: isEdited('selector') ? wantedSelector(input) : mirror.spec?.selector,
  };
  return { metadata: { ...mirror.metadata, annotations }, spec };
}
