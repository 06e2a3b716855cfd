import { KnownError, noticeOf } from '../../../events/errors.ts';
import type { Notice } from '../../../events/notice.ts';
import { isDnsSubdomain } from '../../../kube/names.ts';
import type { Service } from '../../../kube/objects.ts';
import { canonicalIp, familyOf } from '../../../lib/ip.ts';
import { parseRanges, sourceRangesOf, type SourceRanges } from '../../../plans/source-ranges.ts';
import { intersection, rangesOf, type Ranges } from '../client/ranges.ts';

const PREFIX = 'service.beta.kubernetes.io/cloudstack-load-balancer-';
export const PROXY_PROTOCOL = `${PREFIX}proxy-protocol`;
export const HOSTNAME = `${PREFIX}hostname`;
export const SOURCE_CIDRS = `${PREFIX}source-cidrs`;
export const ASSOCIATED_BY_CONTROLLER = `${PREFIX}ip-associated-by-controller`;
const STICKINESS = `${PREFIX}stickiness-method-name`;

export interface Port {
  protocol: 'tcp' | 'udp' | 'tcp-proxy';
  port: number;
  nodePort: number;
}

/** What a Service asks for, in CloudStack's indexKeys. */
export interface Intent {
  ports: Port[];
  algorithm: 'roundrobin' | 'source';
  /** Those who pass every restriction that the Service sets. */
  allowed: Ranges;
  /** The source-cidrs annotation alone, which the Apache provider puts on the rule. */
  ruleRanges: Ranges;
  requestedIp?: string;
  hostname?: string;
  /** What is left out of the above, and why. */
  notices: Notice[];
}

/** Throws a KnownError for a source range that cannot be read. */
export function intentOf(service: Service): Intent {
  const { metadata, spec = {} } = service;
  const annotations = metadata.annotations ?? {};
  const notices: Notice[] = [];
  const [own, onRule] = [sourceRangesOf(service), sourceCidrsOf(annotations[SOURCE_CIDRS])];
  const invalid = own.error ?? onRule.error;
  if (invalid) throw invalid;
  const ruleRanges = rangesOf(onRule.ranges);
  const allowed = intersection(rangesOf(own.ranges), ruleRanges);
  const proxied = annotations[PROXY_PROTOCOL] === 'true';
  const ports = portsOf(service, proxied, notices);
  const hostname = annotations[HOSTNAME]?.trim().toLowerCase() || undefined;
  const hostnameIsValid = !hostname || (isDnsSubdomain(hostname) && !canonicalIp(hostname));
  const ignored = (key: string, why: string): void => {
    notices.push({ reason: 'AnnotationIgnored', message: `${key} is ignored: ${why}.` });
  };
  const families = spec.ipFamilies ?? ['IPv4'];

  if (allowed.length === 0) {
    notices.unshift({
      reason: 'NoSourceAllowed',
      message: `No IPv4 client passes both the Service's source ranges and ${SOURCE_CIDRS}, so it is not exposed. Add an IPv4 range that is in both.`,
    });
  }
  if (!families.includes('IPv4') || spec.ipFamilyPolicy === 'RequireDualStack') {
    notices.push({
      reason: 'IPFamilyNotServed',
      message: 'CloudStack load balancers have IPv4 addresses only. Give the Service the IPv4 family alone.',
    });
  }
  if (!hostnameIsValid) ignored(HOSTNAME, 'it is not a DNS name');
  if (!proxied && (annotations[PROXY_PROTOCOL] ?? 'false') !== 'false')
    ignored(PROXY_PROTOCOL, 'only "true" turns it on');
  if (annotations[STICKINESS]) ignored(STICKINESS, 'use sessionAffinity: ClientIP');
  return {
    ports: allowed.length > 0 && families.includes('IPv4') ? ports : [],
    algorithm: spec.sessionAffinity === 'ClientIP' ? 'source' : 'roundrobin',
    allowed,
    ruleRanges,
    requestedIp: spec.loadBalancerIP?.trim() || undefined,
    hostname: hostnameIsValid ? hostname : undefined,
    notices,
  };
}

/** What will not work as written, as far as the Service alone can tell. */
export function review(service: Service): Notice[] {
  try {
    const { notices, requestedIp } = intentOf(service);
    return [...notices, ...malformedAddress(requestedIp)];
  } catch (error) {
    if (error instanceof KnownError) return sourceRangesOf(service).error ? [] : [noticeOf(error)];
    throw error;
  }
}

export function malformedAddress(ip: string | undefined): Notice[] {
  if (ip === undefined || (canonicalIp(ip) && familyOf(ip) === 'IPv4')) return [];
  return [addressUnavailable(JSON.stringify(ip.slice(0, 64)), 'is not an IPv4 address')];
}

export function addressUnavailable(ip: string, why: string): Notice {
  return { reason: 'RequestedAddressUnavailable', message: `loadBalancerIP ${ip} ${why}. Correct or remove it.` };
}

export function portNotServed({ protocol, port }: { protocol: string; port: number }, why: string): Notice {
  return {
    reason: 'PortNotServed',
    message: `Port ${port}/${transportOf(protocol).toUpperCase()} is not served: ${why}.`,
  };
}

/** The protocol that a firewall sees. */
export function transportOf(protocol: string): string {
  return protocol === 'tcp-proxy' || protocol === 'ssl' ? 'tcp' : protocol;
}

function sourceCidrsOf(annotation = ''): SourceRanges {
  const cidrs = annotation.split(',').filter((cidr) => cidr.trim());
  return parseRanges(cidrs, SOURCE_CIDRS);
}

function portsOf({ spec }: Service, proxied: boolean, notices: Notice[]): Port[] {
  const ports: Port[] = [];
  for (const { protocol = 'TCP', port, nodePort = 0 } of spec?.ports ?? []) {
    const leaveOut = (why: string): void => void notices.push(portNotServed({ protocol, port }, why));
    if (protocol === 'SCTP') leaveOut('CloudStack cannot balance SCTP');
    else if (nodePort || spec?.allocateLoadBalancerNodePorts !== false)
      ports.push({ protocol: protocol === 'UDP' ? 'udp' : proxied ? 'tcp-proxy' : 'tcp', port, nodePort });
  }
  return ports;
}
