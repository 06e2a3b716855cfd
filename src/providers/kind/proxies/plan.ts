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
export interface ProxyListener extends ServedPort {
  family: Family;
  /** The CIDRs that may connect, all in the listener's family. Undefined admits everyone, and an empty list admits no one. */
  allowed: string[] | undefined;
  backends: string[];
}

/** The input of a proxy's configuration file. It holds only checked numbers and canonical addresses, so a Service cannot inject text. */
export interface ProxyPlan {
  listeners: ProxyListener[];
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

/** The address that `loadBalancerIP` asks for. It is undefined unless that is an IP address in one of the Service's families. */
export function requestedAddress({ spec }: Service): string | undefined {
  const ip = canonicalIp(spec?.loadBalancerIP ?? '');
  return ip && (spec?.ipFamilies?.includes(familyOf(ip)) ?? true) ? ip : undefined;
}

export function planProxy(service: Service, backends: Addresses[]): ProxyPlan {
  const { spec } = service;
  const { ranges } = sourceRangesOf(service);
  const healthPort = spec?.externalTrafficPolicy === 'Local' ? spec.healthCheckNodePort : undefined;
  const listeners = familiesOf(service).flatMap((family) =>
    servedPorts(service).map((port) => ({
      ...port,
      family,
      allowed: allowedRangesIn(family, ranges),
      backends: backends.flatMap((addresses) => addresses[family] ?? []),
    })),
  );
  return {
    listeners,
    healthPort: isPort(healthPort) ? healthPort : KUBE_PROXY_HEALTH_PORT,
    affinity: spec?.sessionAffinity === 'ClientIP',
  };
}

/** Keeps only the ranges of one family, because HAProxy would match an IPv4 client against an IPv6 range such as ::/0. */
export function allowedRangesIn(family: Family, ranges: string[]): ProxyListener['allowed'] {
  return ranges.length > 0 ? ranges.filter((range) => familyOf(range) === family) : undefined;
}

export function socketAddress(ip: string, port: number): string {
  return familyOf(ip) === 'IPv6' ? `[${ip}]:${port}` : `${ip}:${port}`;
}

export function hasUdp({ listeners }: ProxyPlan): boolean {
  return listeners.some(({ protocol }) => protocol === 'UDP');
}
