import type { Notice } from '../../../events/notice.ts';
import type { Service } from '../../../kube/objects.ts';
import { isWithin } from '../../../lib/ip.ts';
import { allowedRangesIn, isPort, type ProxyPlan, type ServedPort } from './plan.ts';
import { LOOPBACK } from './specs.ts';

export const PUBLISHED_PORTS_ANNOTATION = 'underkube.io/published-ports';

export interface PortMapping extends ServedPort {
  hostPort: number;
}

/**
 * A publisher is a separate proxy that publishes one port on the engine's host, so adding or removing a port disturbs no
 * other. It listens on IPv4, because the engine forwards published ports there. It reaches the Nodes in the Service's first family.
 */
export function planPublisher(plan: ProxyPlan, served: ServedPort, ranges: string[], gateway?: string): ProxyPlan {
  // Connections from the host's loopback address reach the container from the network's gateway address.
  const relay = gateway && isWithin(LOOPBACK, ranges) ? [`${gateway}/32`] : [];
  const first = plan.listeners.find(({ protocol, port }) => protocol === served.protocol && port === served.port);
  const allowed = allowedRangesIn('IPv4', [...ranges, ...relay]);
  return { ...plan, listeners: [{ ...served, family: 'IPv4', allowed, backends: first?.backends ?? [] }] };
}

/** Writes the annotation's value, such as `80/TCP=127.0.0.1:80,53/UDP=127.0.0.1:32768`. */
export function describeMappings(mappings: PortMapping[]): string | undefined {
  const parts = mappings.map(({ port, protocol, hostPort }) => `${port}/${protocol}=${LOOPBACK}:${hostPort}`);
  return parts.join(',') || undefined;
}

/** Reads from a Service's annotation the host port on which one of its ports was last published. */
export function formerHostPort({ metadata }: Service, { port, protocol }: ServedPort): number | undefined {
  const prefix = `${port}/${protocol}=${LOOPBACK}:`;
  const mapping = metadata.annotations?.[PUBLISHED_PORTS_ANNOTATION]?.split(',').find((part) =>
    part.startsWith(prefix),
  );
  const hostPort = Number(mapping?.slice(prefix.length));
  return isPort(hostPort) ? hostPort : undefined;
}

export function mappingNotices(mappings: PortMapping[], ranges: string[], gateway: string | undefined): Notice[] {
  const notices = mappings
    .filter(({ port, hostPort }) => hostPort !== port)
    .map(({ port, protocol, hostPort }): Notice => ({
      reason: 'HostPortConflict',
      message: `${protocol} port ${port} of ${LOOPBACK} was in use or not allowed to the engine, so it is published on ${LOOPBACK}:${hostPort}. Use that, or another port in the Service.`,
    }));
  const isShutOut = ranges.length > 0 && ![LOOPBACK, gateway ?? LOOPBACK].some((ip) => isWithin(ip, ranges));
  if (mappings.length > 0 && isShutOut) {
    const message = `The source ranges leave out this machine, so the published ports refuse it. Add ${LOOPBACK}/32 to let it in.`;
    notices.push({ reason: 'LoopbackNotAllowed', message });
  }
  return notices;
}
