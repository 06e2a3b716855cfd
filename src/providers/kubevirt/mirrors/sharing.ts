import { isDeepStrictEqual } from 'node:util';
import { selectorOf } from '../../../kube/labels.ts';
import type { Service, StringMap } from '../../../kube/objects.ts';
import { digestOf } from '../../../lib/digest.ts';
import { publishedAddresses } from '../../../plans/service-status.ts';
import { isSharingAnnotation } from '../config/annotation-policy.ts';
import { CLUSTER_NAME_LABEL, type Scope } from '../config/scope.ts';
import type { Route } from '../routes/choose.ts';
import { selectsPods } from '../routes/selector.ts';
import { askedAnnotations } from './desired.ts';

// MetalLB and Cilium let Services share an address when they have the same sharing key and the same back ends. They judge
// back ends by the traffic policy and, for `Local`, by the selector. When one of two Services stops looking like the other,
// the allocator moves it to another address.

/** Another Service in the infra namespace. If it is one of this tenant's mirrors, `service` is the Service that it serves. */
export interface Peer {
  mirror: Service;
  service?: Service;
}

const SUFFIX = /~[\w-]{12}$/;

/** The key under which an infra Service asks to share its address, without our suffix. */
export function sharingKeyOf(mirror: Service): string | undefined {
  return fullKeyOf(mirror)?.replace(SUFFIX, '');
}

/** The sharing key that the tenant or the operator asks for a Service's mirror. */
export function askedSharingKey(service: Service, scope: Scope): string | undefined {
  return sharingAnnotationIn(askedAnnotations(service, scope))?.[1].replace(SUFFIX, '');
}

export function sharingSuffixOf(mirror: Service): string {
  return SUFFIX.exec(fullKeyOf(mirror) ?? '')?.[0] ?? '';
}

/** Whether the Service could share an address only with the selector: because its peers have one, or because Cilium asks for one. */
export function sharesWithSelector(service: Service, peers: Peer[], scope: Scope): boolean {
  const [annotation = ''] = sharingAnnotationIn(askedAnnotations(service, scope)) ?? [];
  // Cilium never lets a `Local` Service without a selector share an address.
  if (annotation.includes('cilium')) return true;
  return withKey(askedSharingKey(service, scope), peers).some(({ mirror }) => isLocal(mirror) && selectsPods(mirror));
}

/**
 * Mirrors that are routed by slices have no selector, so an allocator takes all of them to have the same back ends. To keep
 * its check working, the sharing key of a `Local` one gets a suffix that stands for the Pods which its Service selects.
 */
export function sharingSuffix(
  service: Service,
  mirror: Service | undefined,
  route: Route,
  peers: Peer[],
  scope: Scope,
): string {
  if (!isLocal(service) || route === 'selector') return '';
  const pods = podsDigest(service, scope);
  // A key that is in use without a suffix stays so. A Service with the same Pods must then go without one to join it.
  const key = askedSharingKey(service, scope);
  const hasPlainKey = (one: Service): boolean => isLocal(one) && !selectsPods(one) && fullKeyOf(one) === key;
  const joinsPlainKey = withKey(key, peers).some(
    (peer) => hasPlainKey(peer.mirror) && peer.service && podsDigest(peer.service, scope) === pods,
  );
  return (mirror && hasPlainKey(mirror)) || joinsPlainKey ? '' : `~${pods}`;
}

/** What an allocator compares, apart from the key that the tenant chose. */
export interface Appearance {
  isLocal: boolean;
  selector: StringMap;
  suffix: string;
}

export function appearanceOf(mirror: Service): Appearance {
  return {
    isLocal: isLocal(mirror),
    selector: (isLocal(mirror) && mirror.spec?.selector) || {},
    suffix: sharingSuffixOf(mirror),
  };
}

/** Whether the allocator would move the mirror off an address that it shares, if it came to look like `next`. */
export function wouldLoseAddress(mirror: Service, next: Appearance, peers: Peer[]): boolean {
  if (isDeepStrictEqual(appearanceOf(mirror), next)) return false;
  const addresses = publishedAddresses(mirror);
  const partners = peers.filter((peer) =>
    publishedAddresses(peer.mirror).some((address) => addresses.includes(address)),
  );
  return partners.some((partner) => !isDeepStrictEqual(appearanceOf(partner.mirror), next));
}

function sharingAnnotationIn(annotations: StringMap = {}): [string, string] | undefined {
  return Object.entries(annotations).find(([key, value]) => value && isSharingAnnotation(key));
}

function fullKeyOf({ metadata }: Service): string | undefined {
  return sharingAnnotationIn(metadata.annotations)?.[1];
}

function withKey(key: string | undefined, peers: Peer[]): Peer[] {
  return peers.filter(({ mirror }) => key !== undefined && sharingKeyOf(mirror) === key);
}

function isLocal({ spec }: Service): boolean {
  return spec?.externalTrafficPolicy === 'Local';
}

/** Equal for two Services that select the same Pods. A Service with no selector has endpoints of its own. */
function podsDigest({ metadata, spec }: Service, { namespace, labels }: Scope): string {
  const pods = spec?.selector ? selectorOf(spec.selector).split(',').sort() : metadata.name;
  return digestOf([namespace, labels[CLUSTER_NAME_LABEL], metadata.namespace, pods]);
}
