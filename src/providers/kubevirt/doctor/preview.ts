import type { Finding } from '../../../cloud/diagnostics.ts';
import { loadBalancerName } from '../../../cloud/load-balancers.ts';
import { noticeOf } from '../../../events/errors.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { selectorOf } from '../../../kube/labels.ts';
import { keyOf, type Service } from '../../../kube/objects.ts';
import { SERVICES } from '../../../kube/resources.ts';
import { counted } from '../../../lib/words.ts';
import { OUR_PREFIX } from '../../../plans/service-claim.ts';
import { addressesOf, ingressOf } from '../../../plans/service-status.ts';
import type { Scope } from '../config/scope.ts';
import { TENANT_ID_LABEL, type MirrorInput, type Port, type Route } from '../mirrors/desired.ts';
import { planMirror, type Edit } from '../mirrors/plan.ts';

/** What the controller would do to the mirrors that stand, by the plan that it would follow. */
export async function previewMirrors(
  { client, scope }: { client: KubeClient; scope: Scope },
  { services, identity }: { services: Service[]; identity: string },
  routeOf: (isLocal: boolean) => Route,
): Promise<Finding[]> {
  // With no selector: the controller finds a mirror by its name, whichever cluster name the Go provider gave it.
  const listed = await client.api(SERVICES, scope.namespace).list();
  const mirrors = new Map(listed.map((mirror) => [mirror.metadata.name, mirror]));
  const lost: string[] = [];
  const changes: string[] = [];
  let [found, unstamped] = [0, 0];
  for (const service of services) {
    const key = keyOf(service.metadata);
    const mirror = mirrors.get(loadBalancerName(service));
    const addresses = addressesOf(ingressOf(service));
    if (!mirror && addresses.length > 0) lost.push(`${key}: ${addresses.join(', ')}`);
    if (!mirror) continue;
    found++;
    if (!isStamped(mirror)) unstamped++;
    const route = routeOf(service.spec?.externalTrafficPolicy === 'Local');
    changes.push(
      ...describePlan({ service, scope, tenantID: identity, route }, mirror).map((line) => `${key}: ${line}`),
    );
  }
  return [...lostMirrors(lost, scope), ...(found > 0 ? [verdict(found, unstamped, changes)] : [])];
}

function isStamped({ metadata }: Service): boolean {
  return metadata.labels?.[TENANT_ID_LABEL] !== undefined;
}

function lostMirrors(items: string[], { namespace }: Scope): Finding[] {
  if (items.length === 0) return [];
  const detail = `These Services have an address but no mirror in ${namespace}. A new mirror would bring a new address.`;
  const fix =
    'Use the namespace and kubeconfig that their provider used. If another controller serves them, set loadBalancer.enabled to false.';
  return [{ check: 'mirrors', result: 'failed', detail, items, fix }];
}

function verdict(found: number, unstamped: number, items: string[]): Finding {
  const check = unstamped > 0 ? 'swap from Go' : 'mirrors';
  const lead =
    unstamped > 0
      ? `${counted(unstamped, 'mirror')} of the Go provider would be adopted in place and stamped`
      : `${counted(found, 'mirror')} found`;
  if (items.length === 0) return { check, result: 'ok', detail: `${lead}, with nothing to change.` };
  const fix = 'These follow from what each Service and the cloud config ask. Edit those first if you do not want them.';
  return { check, result: 'warning', detail: `${lead}, with these changes:`, items, fix };
}

/** A line for each change, other than to our own records, and for each difference that would be kept. */
function describePlan(input: MirrorInput, mirror: Service): string[] {
  try {
    const { edits, notices } = planMirror(input, mirror);
    // Once a mirror is ours, its Service's condition holds these.
    const kept = isStamped(mirror)
      ? []
      : notices.map(({ message }) => message.replace('was adopted', 'would be adopted'));
    return [...edits.flatMap((edit) => describeEdit(edit, mirror, input)), ...kept];
  } catch (error) {
    return [noticeOf(error).message];
  }
}

function describeEdit(
  { field, patch }: Edit,
  { metadata, spec = {} }: Service,
  { route, scope }: MirrorInput,
): string[] {
  const change = (what: string, from: unknown, to: unknown): string => `${what} ${shown(from)} -> ${shown(to)}`;
  if (field === 'selector') {
    const to = { selector: selectorOf(scope.vmSelector), slices: "the provider's EndpointSlices", external: undefined };
    return [change(field, selectorOf(spec.selector ?? {}), to[route])];
  }
  if (field === 'ports') return [change(field, spec.ports?.map(shownPort), patch.spec?.ports?.map(shownPort))];
  const entries = (prefix: string, live: object = {}, wanted?: object | null): string[] => {
    const before = new Map<string, unknown>(Object.entries(live));
    return Object.entries(wanted ?? {})
      .filter(([key, value]) => !key.startsWith(OUR_PREFIX) && shown(before.get(key)) !== shown(value))
      .map(([key, value]) => change(prefix + key, before.get(key), value));
  };
  return [
    ...entries('', spec, patch.spec),
    ...entries('label ', metadata.labels, patch.metadata?.labels),
    ...entries('annotation ', metadata.annotations, patch.metadata?.annotations),
  ];
}

function shownPort({ name, port, protocol, appProtocol, targetPort }: Port): string {
  return `${name ? `${name} ` : ''}${port}:${targetPort}/${protocol}${appProtocol ? ` (${appProtocol})` : ''}`;
}

function shown(value: unknown): string {
  if (value === undefined || value === null) return 'none';
  if (Array.isArray(value)) return value.join(', ') || 'none';
  return typeof value === 'string' ? value || 'none' : JSON.stringify(value);
}
