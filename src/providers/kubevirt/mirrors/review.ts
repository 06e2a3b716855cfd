import type { Notice } from '../../../events/notice.ts';
import type { Service } from '../../../kube/objects.ts';
import { listed } from '../../../lib/words.ts';
import type { Scope } from '../config/scope.ts';
import { wantedExternalIPs } from './desired.ts';

/**
 * Says which parts of a Service the operator's policy keeps from its mirror. The webhook calls it without a mirror. With
 * one, it leaves out the values that the mirror has all the same, because it inherited them from the Go provider.
 */
export function reviewMirror(service: Service, scope: Scope, mirror?: Service): Notice[] {
  const { infraAnnotations } = scope.config;
  const notices: Notice[] = [];
  const unmet = Object.entries(service.metadata.annotations ?? {})
    .filter(([key, value]) => mirror?.metadata.annotations?.[key] !== value && infraAnnotations[key] !== value)
    .map(([key]) => key);
  const denied = unmet.filter((key) => scope.annotationPolicy(key) === 'denied');
  if (denied.length > 0) {
    const message = `Not copied to the infra load balancer: ${listed(denied)}. Its operator can allow them in loadBalancer.annotations.allow.`;
    notices.push({ reason: 'AnnotationDropped', message });
  }
  const overridden = unmet.filter(
    (key) => Object.hasOwn(infraAnnotations, key) && scope.annotationPolicy(key) === 'copied',
  );
  if (overridden.length > 0) {
    notices.push({
      reason: 'AnnotationDropped',
      message: `The infra's operator sets ${listed(overridden)}, so your value is not used.`,
    });
  }

  const served = [...wantedExternalIPs(service, scope), ...(mirror?.spec?.externalIPs ?? [])];
  const refused = (service.spec?.externalIPs ?? []).filter((ip) => !served.includes(ip));
  if (refused.length > 0) {
    const message = `The externalIPs ${listed(refused)} are not added to the infra load balancer. Its operator can allow them in loadBalancer.allowedExternalIPs.`;
    notices.push({ reason: 'ExternalIPsDropped', message });
  }
  return notices;
}
