import { TerminalError } from '../../../events/errors.ts';
import type { Notice } from '../../../events/notice.ts';
import type { Service } from '../../../kube/objects.ts';
import { whyNoLoadBalancer } from '../../../plans/service-review.ts';
import { requestedAddress, servedPorts } from '../proxies/plan.ts';

/** Says which parts of a Service the proxies cannot serve. */
export function reviewForProxies(service: Service): Notice[] {
  return [sctpNotServed(service), invalidAddress(service)].filter((notice) => notice !== undefined);
}

/** Why no proxy should be made for a Service that has none. */
export function whyNoProxy(service: Service): TerminalError | undefined {
  const notice = invalidAddress(service) ?? (servedPorts(service).length === 0 ? sctpNotServed(service) : undefined);
  return whyNoLoadBalancer(service) ?? (notice && new TerminalError(notice));
}

function sctpNotServed({ spec }: Service): Notice | undefined {
  const ports = spec?.ports?.filter(({ protocol }) => protocol === 'SCTP').map(({ port }) => port);
  if (!ports?.length) return undefined;
  const message = `SCTP port ${ports.join(', ')} is not served: the proxies carry TCP and UDP. Use its node port.`;
  return { reason: 'PortNotServed', message };
}

function invalidAddress(service: Service): Notice | undefined {
  const text = service.spec?.loadBalancerIP;
  if (!text || requestedAddress(service)) return undefined;
  const message = `loadBalancerIP ${JSON.stringify(text)} is not an address in one of the Service's IP families. Correct or remove it.`;
  return { reason: 'RequestedAddressUnavailable', message };
}
