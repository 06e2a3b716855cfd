import type { Notice } from '../../../events/notice.ts';
import type { Service } from '../../../kube/objects.ts';
import { isWithin } from '../../../lib/ip.ts';
import { allowedIn, isPort, type Routing, type ServedPort } from './routing.ts';
import { LOOPBACK } from './specs.ts';

export const PUBLISHED_PORTS_ANNOTATION = 'underkube.io/published-ports';

export interface Mapping extends ServedPort {
  hostPort: number;
}

/**
 * A publisher is a whole proxy for one port, so that it comes and goes without touching any other. It listens on IPv4,
 * where the engine delivers, and sends to the Nodes in the Service's first family.
 */
export function publisherRouting(routing: Routing, served: ServedPort, ranges: string[], gateway?: string): Routing {
  // The engine relays this machine's connections from the network's gateway.
  const relay = gateway && isWithin(LOOPBACK, ranges) ? [`${gateway}/32`] : [];
  const first = routing.listeners.find(({ protocol, port }) => protocol === served.protocol && port === served.port);
  const allowed = allowedIn('IPv4', [...ranges, ...relay]);
  return { ...routing, listeners: [{ ...served, family: 'IPv4', allowed, backends: first?.backends ?? [] }] };
}

/** As in `80/TCP=127.0.0.1:80,53/UDP=127.0.0.1:32768`. */
export function describeMappings(mappings: Mapping[]): string | undefined {
  const parts = mappings.map(({ port, protocol, hostPort }) => `${port}/${protocol}=${LOOPBACK}:${hostPort}`);
  return parts.join(',') || undefined;
}

/** The port of this machine that a Service shows for one of its own. */
export function formerHostPort({ metadata }: Service, { port, protocol }: ServedPort): number | undefined {
  const prefix = `${port}/${protocol}=${LOOPBACK}:`;
  const mapping = metadata.annotations?.[PUBLISHED_PORTS_ANNOTATION]?.split(',').find((part) =>
    part.startsWith(prefix),
  );
  const hostPort = Number(mapping?.slice(prefix.length));
  return isPort(hostPort) ? hostPort : undefined;
}

export function mappingNotices(mappings: Mapping[], ranges: string[], gateway: string | undefined): Notice[] {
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
