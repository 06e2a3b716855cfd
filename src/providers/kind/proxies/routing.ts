import type { Notice } from '../../../events/notice.ts';
import type { Service } from '../../../kube/objects.ts';
import { canonicalIp, familyOf, type Family } from '../../../lib/ip.ts';
import { sourceRangesOf } from '../../../plans/source-ranges.ts';
import type { Addresses } from '../engine/containers.ts';

const KUBE_PROXY_HEALTH_PORT = 10256;

export interface ServedPort {
  protocol: 'TCP' | 'UDP';
  port: number;
  nodePort: number;
}

/** One socket of a proxy, and where its traffic goes. */
export interface Listener extends ServedPort {
  family: Family;
  /** The CIDRs that may use it, all of its own family. Undefined lets everyone in, and empty no one. */
  allowed: string[] | undefined;
  backends: string[];
}

/** All that reaches a proxy's configuration: checked numbers, canonical addresses and a flag. No text of a user's. */
export interface Routing {
  listeners: Listener[];
  healthPort: number;
  affinity: boolean;
}

export const isPort = (value: unknown): value is number =>
  Number.isInteger(value) && Number(value) > 0 && Number(value) < 65536;

export function familiesOf({ spec }: Service): Family[] {
  const families = spec?.ipFamilies?.filter((family) => family === 'IPv4' || family === 'IPv6');
  return families?.length ? families : ['IPv4'];
}

export function servedPorts({ spec }: Service): ServedPort[] {
  return (spec?.ports ?? []).flatMap(({ protocol = 'TCP', port, nodePort }) =>
    (protocol === 'TCP' || protocol === 'UDP') && isPort(port) && isPort(nodePort)
      ? [{ protocol, port, nodePort }]
      : [],
  );
}

/** The address that `loadBalancerIP` asks for, if it is one that the Service could have. */
export function requestedAddress({ spec }: Service): Addresses {
  const ip = canonicalIp(spec?.loadBalancerIP ?? '');
  return ip && (spec?.ipFamilies?.includes(familyOf(ip)) ?? true) ? { [familyOf(ip)]: ip } : {};
}

export function routingOf(service: Service, backends: Addresses[]): Routing {
  const { spec } = service;
  const { ranges } = sourceRangesOf(service);
  const healthPort = spec?.externalTrafficPolicy === 'Local' ? spec.healthCheckNodePort : undefined;
  const listeners = familiesOf(service).flatMap((family) =>
    servedPorts(service).map((port) => ({
      ...port,
      family,
      allowed: allowedIn(family, ranges),
      backends: backends.flatMap((addresses) => addresses[family] ?? []),
    })),
  );
  return {
    listeners,
    healthPort: isPort(healthPort) ? healthPort : KUBE_PROXY_HEALTH_PORT,
    affinity: spec?.sessionAffinity === 'ClientIP',
  };
}

/** HAProxy would match an IPv4 client against an IPv6 range such as ::/0. */
export function allowedIn(family: Family, ranges: string[]): Listener['allowed'] {
  return ranges.length > 0 ? ranges.filter((range) => familyOf(range) === family) : undefined;
}

export function socketAddress(ip: string, port: number): string {
  return familyOf(ip) === 'IPv6' ? `[${ip}]:${port}` : `${ip}:${port}`;
}

/** What a Service asks for that these proxies cannot do. */
export function review(service: Service): Notice[] {
  const { ports = [], loadBalancerIP } = service.spec ?? {};
  const notices: Notice[] = [];
  const sctp = ports.filter(({ protocol }) => protocol === 'SCTP').map(({ port }) => port);
  if (sctp.length > 0) {
    const message = `SCTP port ${sctp.join(', ')} is not served: the proxies carry TCP and UDP. Use its node port.`;
    notices.push({ reason: 'PortNotServed', message });
  }
  if (loadBalancerIP && Object.keys(requestedAddress(service)).length === 0) {
    const message = `loadBalancerIP ${JSON.stringify(loadBalancerIP)} is ignored: it is not an address in one of the Service's IP families. Correct it.`;
    notices.push({ reason: 'RequestedAddressUnavailable', message });
  }
  return notices;
}
