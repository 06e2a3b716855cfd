import type { Finding, ServedServices } from '../../../cloud/diagnostics.ts';
import { loadBalancerName } from '../../../cloud/load-balancers.ts';
import { KubeClient } from '../../../kube/client.ts';
import { keyOf, type Service, type ServicePort } from '../../../kube/objects.ts';
import { SERVICES } from '../../../kube/resources.ts';
import { counted } from '../../../lib/words.ts';
import { OUR_PREFIX } from '../../../plans/service-claim.ts';
import { publishedAddresses } from '../../../plans/service-status.ts';
import { isSharingAnnotation } from '../config/annotation-policy.ts';
import type { Scope } from '../config/scope.ts';
import { readHistory } from '../mirrors/adoption.ts';
import { shownValue, type Difference } from '../mirrors/difference.ts';
import { reviewMirror } from '../mirrors/review.ts';
import { conflictOf, lacksClass, planService, type Observation } from '../mirrors/service-plan.ts';
import { sharingKeyOf } from '../mirrors/sharing.ts';
import { RouteCaches } from '../routes/caches.ts';
import { readRouteFacts } from '../routes/facts.ts';
import type { Infra } from './infra.ts';

/** What the controller would do to one mirror, as lines that start with the Service's name. */
interface MirrorPreview {
  isAdopting: boolean;
  /** The edits after which a client that is served now would not be. */
  harmful: string[];
  harmless: string[];
}

/** Says what the controller would do to the mirrors, by the plan that it follows. */
export async function previewMirrors(
  { client, scope, inventory }: Infra,
  tenant: KubeClient,
  served: ServedServices,
): Promise<Finding[]> {
  // The listing has no selector, because the controller finds a mirror by its name, whichever cluster name it bears.
  const infraServices = await client.api(SERVICES, scope.namespace).list();
  const mirrors = new Map(infraServices.map((mirror) => [mirror.metadata.name, mirror]));
  const services = new Map(served.services.map((service) => [loadBalancerName(service), service]));
  const sharing = infraServices
    .filter((one) => sharingKeyOf(one) !== undefined)
    .map((mirror) => ({ mirror, service: services.get(mirror.metadata.name) }));
  const done = new AbortController();
  const ignore = (): void => {};
  const caches = new RouteCaches(
    { infra: client, tenant },
    scope,
    { mirror: ignore, tenantService: ignore, vmi: ignore },
    done.signal,
  );
  const lost: string[] = [];
  const previews: MirrorPreview[] = [];
  try {
    for (const [name, service] of services) {
      const mirror = mirrors.get(name);
      const addresses = publishedAddresses(service);
      if (!mirror && addresses.length > 0) lost.push(`${keyOf(service.metadata)}: ${addresses.join(', ')}`);
      if (!mirror) continue;
      const facts = await readRouteFacts({ scope, inventory, caches }, service, mirror);
      const peers = sharing.filter((peer) => peer.mirror !== mirror);
      previews.push(
        previewOf({ service, scope, tenantID: served.identity, takeover: served.takeover, facts, peers }, mirror),
      );
    }
  } finally {
    done.abort();
  }
  return [
    ...lostMirrors(lost, scope),
    ...cutOffClients(previews),
    ...(previews.length > 0 ? [otherChanges(previews)] : []),
  ];
}

function previewOf(observed: Observation, mirror: Service): MirrorPreview {
  const named = (line: string): string => `${keyOf(observed.service.metadata)}: ${line}`;
  const conflict = conflictOf(mirror, observed.scope, observed.tenantID);
  if (conflict) return { isAdopting: false, harmful: [], harmless: [named(conflict.message)] };
  const { isAdopting } = readHistory(observed, mirror);
  if (lacksClass(observed, mirror))
    return {
      isAdopting,
      harmful: [],
      harmless: [named('it has no address and no class, so it would be made again with one')],
    };

  const { edits, applied, notices, choice } = planService(observed, mirror);
  const describe = ({ field, read, wanted }: Difference): string => {
    const becomes =
      field === 'selector' && choice.route === 'slices'
        ? "the provider's EndpointSlices"
        : shownValue(wanted, Infinity);
    return named(`${field} ${shownValue(read(mirror), Infinity)} -> ${becomes}`);
  };
  const labels = edits
    .flatMap(({ patch }) => Object.entries(patch.metadata?.labels ?? {}))
    .filter(([key]) => !key.startsWith(OUR_PREFIX));
  return {
    isAdopting,
    harmful: applied.filter((difference) => cutsClientOff(difference, mirror)).map(describe),
    harmless: [
      ...applied.filter((difference) => !cutsClientOff(difference, mirror)).map(describe),
      ...labels.map(([key, value]) =>
        named(`label ${key} ${shownValue(mirror.metadata.labels?.[key])} -> ${shownValue(value)}`),
      ),
      // These notices are shown only before adoption. Afterwards the Service's condition reports them.
      ...(isAdopting
        ? [...notices, ...reviewMirror(observed.service, observed.scope, mirror)].map(({ message }) => named(message))
        : []),
    ],
  };
}

/** Whether an edit takes away a source, a port or an address through which the mirror serves now. */
function cutsClientOff({ field, patch, closesExposure }: Difference, mirror: Service): boolean {
  const { spec = {}, metadata } = mirror;
  if (publishedAddresses(mirror).length === 0 && !spec.externalIPs?.length) return false;
  const keepsPort = ({ port, protocol }: ServicePort): boolean =>
    patch.spec?.ports?.some((one) => one.port === port && one.protocol === protocol) === true;
  if (field === 'ports') return !spec.ports?.every(keepsPort);
  if (field === 'externalIPs') return spec.externalIPs?.some((ip) => !patch.spec?.externalIPs?.includes(ip)) === true;
  if (field === 'loadBalancerIP') return Boolean(patch.spec?.loadBalancerIP);
  const [key] = Object.keys(patch.metadata?.annotations ?? {});
  return (
    closesExposure === true ||
    (key !== undefined && isSharingAnnotation(key) && metadata.annotations?.[key] !== undefined)
  );
}

function lostMirrors(items: string[], { namespace }: Scope): Finding[] {
  if (items.length === 0) return [];
  const detail = `These Services have an address but no mirror in ${namespace}. A new mirror would bring a new address.`;
  const fix =
    'Use the namespace and kubeconfig that their provider used. If another controller serves them, set loadBalancer.enabled to false.';
  return [{ check: 'mirrors', result: 'failed', isHarm: true, detail, items, fix }];
}

function cutOffClients(previews: MirrorPreview[]): Finding[] {
  const items = previews.flatMap(({ harmful }) => harmful);
  if (items.length === 0) return [];
  const detail = 'The controller would make these changes, and clients that are served now would be cut off:';
  const fix =
    'They follow from what each Service asks. Edit the Service to admit those clients, or accept that they lose access.';
  return [{ check: 'clients cut off', result: 'failed', isHarm: true, detail, items, fix }];
}

function otherChanges(previews: MirrorPreview[]): Finding {
  const adopted = previews.filter(({ isAdopting }) => isAdopting).length;
  const check = adopted > 0 ? 'swap from Go' : 'mirrors';
  const lead =
    adopted > 0
      ? `${counted(adopted, 'mirror')} of the Go provider would be adopted in place`
      : `${counted(previews.length, 'mirror')} found`;
  const items = previews.flatMap(({ harmless }) => harmless);
  const nothing = previews.some(({ harmful }) => harmful.length > 0) ? 'nothing else' : 'nothing';
  if (items.length === 0) return { check, result: 'ok', detail: `${lead}, with ${nothing} to change.` };
  const fix = 'These follow from what each Service and the cloud config ask. Edit those first if you do not want them.';
  return { check, result: 'warning', detail: `${lead}, with these changes and differences:`, items, fix };
}
