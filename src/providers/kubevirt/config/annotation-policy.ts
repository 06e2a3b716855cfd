import { OUR_PREFIX } from '../../../plans/service-claim.ts';
import { SOURCE_RANGES_ANNOTATION } from '../../../plans/source-ranges.ts';
import type { Config } from './config.ts';

/**
 * Records that a tool keeps on one object. They mean nothing on another, or would make the tool claim it. Some controllers
 * run in both clusters, and keep their own value of such a key on each copy.
 */
export const BOOKKEEPING = [
  `${OUR_PREFIX}*`,
  // Tools that deploy a Service.
  'kubectl.kubernetes.io/*',
  'helm.sh/*',
  'meta.helm.sh/*',
  'argocd.argoproj.io/*',
  '*.toolkit.fluxcd.io/*',
  'kapp.k14s.io/*',
  'config.k8s.io/owning-inventory',
  'objectset.rio.cattle.io/*',
  'resources.gardener.cloud/*',
  // Controllers that note what they have done with a Service.
  '*/ip-allocated-from-pool',
  'field.cattle.io/*',
  'kube-vip.io/vipHost',
  'purelb.io/allocated-*',
  'purelb.io/announcing-*',
  'cloud.google.com/neg-status',
  'loadbalancer.openstack.org/load-balancer-address',
  'service.*.openshift.io/serving-cert-signed-by',
];

/** The annotations in which MetalLB, PureLB and Cilium take the key for sharing an address. */
const SHARING = anyOf(['*/allow-shared-ip', 'lbipam.cilium.io/sharing-key', 'io.cilium/lb-ipam-sharing-key']);

/** These make something in the infra act with the infra's authority: publish names, share an address, issue a certificate. */
export const DENIED_BY_DEFAULT = [
  'external-dns.alpha.kubernetes.io/*',
  'external-dns.kubernetes.io/*',
  '*/allow-shared-ip',
  'lbipam.cilium.io/sharing-*',
  'io.cilium/lb-ipam-sharing-*',
  'service.cilium.io/global',
  'io.cilium/global-service',
  'service.alpha.openshift.io/*',
  'service.beta.openshift.io/*',
  'tailscale.com/*',
];

export function isSharingAnnotation(key: string): boolean {
  return SHARING.test(key);
}

/** What happens to a tenant's annotation. The tenant is told of one that is `denied`, and not of one that is `ignored`. */
export type AnnotationPolicy = (key: string) => 'copied' | 'ignored' | 'denied';

export function annotationPolicy({ allow, deny }: Config['loadBalancer']['annotations']): AnnotationPolicy {
  // The legacy source ranges travel in the field, which is all that kube-proxy reads.
  const ignored = anyOf([...BOOKKEEPING, SOURCE_RANGES_ANNOTATION]);
  const denied = anyOf([...DENIED_BY_DEFAULT, ...deny]);
  const allowed = anyOf(allow);
  return (key) => {
    if (ignored.test(key)) return 'ignored';
    return denied.test(key) && !allowed.test(key) ? 'denied' : 'copied';
  };
}

/** Patterns hold only a key's characters and `*`, so the dot is all that needs escaping. */
function anyOf(patterns: string[]): RegExp {
  return new RegExp(
    `^(${patterns.map((pattern) => pattern.replaceAll('.', '\\.').replace(/\*+/g, '.*')).join('|')})$`,
    'i',
  );
}
