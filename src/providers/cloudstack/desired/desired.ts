import { noticeOf, TerminalError } from '../../../events/errors.ts';
import type { Notice } from '../../../events/notice.ts';
import { isDnsSubdomain } from '../../../kube/names.ts';
import type { Service, StringMap } from '../../../kube/objects.ts';
import { canonicalIp, familyOf } from '../../../lib/ip.ts';
import { whyNoLoadBalancer } from '../../../plans/service-review.ts';
import { NO_CLIENT, parseRanges, sourceRangesOf } from '../../../plans/source-ranges.ts';
import { intersection, ipv4Ranges, type Ranges } from '../client/ranges.ts';
import { addressUnavailable, portNotServed } from './notices.ts';

const PREFIX = 'service.beta.kubernetes.io/cloudstack-load-balancer-';
const PROXY_PROTOCOL = `${PREFIX}proxy-protocol`;
const HOSTNAME = `${PREFIX}hostname`;
const SOURCE_CIDRS = `${PREFIX}source-cidrs`;
const STICKINESS = `${PREFIX}stickiness-method-name`;
export const ASSOCIATED_BY_CONTROLLER = `${PREFIX}ip-associated-by-controller`;

const NO_SOURCE_ALLOWED: Notice = {
  reason: 'NoSourceAllowed',
  message: `No IPv4 client passes both the Service's source ranges and ${SOURCE_CIDRS}, so it is not exposed. Add an IPv4 range that is in both.`,
};
const IPV4_ONLY: Notice = {
  reason: 'IPFamilyNotServed',
  message: 'CloudStack load balancers have IPv4 addresses only. Give the Service the IPv4 family alone.',
};

export interface DesiredPort {
  protocol: 'tcp' | 'udp' | 'tcp-proxy';
  port: number;
  nodePort: number;
}

/** What a Service asks for, in CloudStack's terms. */
export interface DesiredLoadBalancer {
  ports: DesiredPort[];
  algorithm: 'roundrobin' | 'source';
  /** The clients that pass every restriction that the Service sets. */
  allowed: Ranges;
  /** The ranges of the source-cidrs annotation alone, which the Apache provider puts on the load balancer rule. */
  ruleRanges: Ranges;
  requestedIp?: string;
  hostname?: string;
  /** The parts of the Service that will not work on CloudStack. Those that fail on every cloud are not repeated here. */
  notices: Notice[];
  /** Set when the Service, as it is written, must not get a new address. An address that it has stays. */
  error?: TerminalError;
}

export function desiredLoadBalancer(service: Service): DesiredLoadBalancer {
  const { metadata, spec = {} } = service;
  const annotations = metadata.annotations ?? {};
  const { allowed, ruleRanges, annotationError } = desiredSources(service);
  const { ports, portNotices } = desiredPorts(service);
  const hostname = annotations[HOSTNAME]?.trim().toLowerCase();
  const requestedIp = spec.loadBalancerIP?.trim() || undefined;
  const hasIpv4 = spec.ipFamilies?.includes('IPv4') ?? true;

  const invalidRange = annotationError ? [noticeOf(annotationError)] : [];
  const noSource = allowed.length === 0 ? [NO_SOURCE_ALLOWED] : [];
  const malformedIp = reviewRequestedIp(requestedIp);
  const [cause] = [
    ...invalidRange,
    ...noSource,
    ...(ports.length === 0 ? portNotices : []),
    ...(hasIpv4 ? [] : [IPV4_ONLY]),
    ...malformedIp,
  ];
  return {
    ports: allowed.length > 0 && hasIpv4 ? ports : [],
    algorithm: spec.sessionAffinity === 'ClientIP' ? 'source' : 'roundrobin',
    allowed,
    ruleRanges,
    requestedIp,
    hostname: hostname && isHostname(hostname) ? hostname : undefined,
    notices: [
      ...invalidRange,
      ...noSource,
      ...portNotices,
      ...(hasIpv4 && spec.ipFamilyPolicy !== 'RequireDualStack' ? [] : [IPV4_ONLY]),
      ...reviewAnnotations(annotations, hostname),
      ...malformedIp,
    ],
    error: whyNoLoadBalancer(service) ?? (cause && new TerminalError(cause)),
  };
}

/** Says what will not work on CloudStack, as far as the Service alone can tell. */
export function review(service: Service): Notice[] {
  return desiredLoadBalancer(service).notices;
}

function desiredSources(service: Service): { allowed: Ranges; ruleRanges: Ranges; annotationError?: TerminalError } {
  const entries = (service.metadata.annotations?.[SOURCE_CIDRS] ?? '').split(',').filter((cidr) => cidr.trim());
  const [standard, annotation] = [sourceRangesOf(service), parseRanges(entries, SOURCE_CIDRS)];
  const ruleRanges = ipv4Ranges(annotation.ranges);
  const allowed = intersection(ipv4Ranges(standard.ranges), ruleRanges);
  if (!standard.error && !annotation.error) return { allowed, ruleRanges };
  // Empty ranges would delete the rules and withdraw the address. After a typo the rules stay, and admit no client.
  const orNoClient = (ranges: Ranges): Ranges => (ranges.length > 0 ? ranges : [NO_CLIENT.IPv4]);
  return { allowed: orNoClient(allowed), ruleRanges: orNoClient(ruleRanges), annotationError: annotation.error };
}

function desiredPorts({ metadata, spec }: Service): { ports: DesiredPort[]; portNotices: Notice[] } {
  const tcp = metadata.annotations?.[PROXY_PROTOCOL] === 'true' ? 'tcp-proxy' : 'tcp';
  const ports: DesiredPort[] = [];
  const portNotices: Notice[] = [];
  for (const { protocol = 'TCP', port, nodePort = 0 } of spec?.ports ?? []) {
    if (protocol === 'SCTP') portNotices.push(portNotServed({ protocol, port }, 'CloudStack cannot balance SCTP'));
    else if (nodePort || spec?.allocateLoadBalancerNodePorts !== false)
      ports.push({ protocol: protocol === 'UDP' ? 'udp' : tcp, port, nodePort });
  }
  return { ports, portNotices };
}

function reviewRequestedIp(ip: string | undefined): Notice[] {
  if (ip === undefined || (canonicalIp(ip) && familyOf(ip) === 'IPv4')) return [];
  return [addressUnavailable(JSON.stringify(ip.slice(0, 64)), 'is not an IPv4 address')];
}

function reviewAnnotations(annotations: StringMap, hostname: string | undefined): Notice[] {
  const ignored = (key: string, why: string): Notice[] => [
    { reason: 'AnnotationIgnored', message: `${key} is ignored: ${why}.` },
  ];
  const proxyIsValid = ['true', 'false'].includes(annotations[PROXY_PROTOCOL] ?? 'false');
  return [
    ...(hostname && !isHostname(hostname) ? ignored(HOSTNAME, 'it is not a DNS name') : []),
    ...(proxyIsValid ? [] : ignored(PROXY_PROTOCOL, 'only "true" turns it on')),
    ...(annotations[STICKINESS] ? ignored(STICKINESS, 'use sessionAffinity: ClientIP') : []),
  ];
}

function isHostname(name: string): boolean {
  return isDnsSubdomain(name) && !canonicalIp(name);
}
