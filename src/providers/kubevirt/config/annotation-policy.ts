import { OUR_PREFIX } from '../../../plans/service-claim.ts';
import { SOURCE_RANGES_ANNOTATION } from '../../../plans/source-ranges.ts';
import type { Config } from './config.ts';

/** Records that tools keep on one object. They mean nothing on another, or would make a tool claim it. */
export const BOOKKEEPING = [
  `${OUR_PREFIX}*`,
  'kubectl.kubernetes.io/*',
  'helm.sh/*',
  'meta.helm.sh/*',
  'argocd.argoproj.io/*',
  '*/ip-allocated-from-pool',
];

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

/** `ignored` is dropped in silence; a tenant is told of one that is `denied`. */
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
