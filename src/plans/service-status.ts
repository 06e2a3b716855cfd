import { isDeepStrictEqual } from 'node:util';
import type { Notice } from '../events/notice.ts';
import type { Condition, Ingress, Service } from '../kube/objects.ts';

export const READY_CONDITION = 'underkube.io/Ready';

const MAX_MESSAGE_LENGTH = 8_192;

/** The parts of a Service's status that must change. Each list replaces the Service's present one. */
export interface StatusChange {
  ingress?: Ingress[];
  conditions?: Condition[];
}

export function readyCondition({ status }: Service): Condition | undefined {
  return status?.conditions?.find(({ type }) => type === READY_CONDITION);
}

export function otherConditions({ status }: Service): Condition[] {
  return status?.conditions?.filter(({ type }) => type !== READY_CONDITION) ?? [];
}

export function ingressOf({ status }: Service): Ingress[] {
  return status?.loadBalancer?.ingress ?? [];
}

/** The IP addresses and host names in a Service's status. */
export function publishedAddresses(service: Service): string[] {
  return ingressAddresses(ingressOf(service));
}

export function ingressAddresses(ingress: Ingress[]): string[] {
  return ingress.flatMap(({ ip, hostname }) => ip ?? hostname ?? []);
}

/** Plans the changes that make a Service's status show this ingress and these notices. */
export function planStatus(service: Service, ingress: Ingress[], notices: Notice[], now: Date): StatusChange {
  const change: StatusChange = {};
  if (!isDeepStrictEqual(ingressOf(service).map(comparable), ingress.map(comparable))) change.ingress = ingress;

  const status = ingress.length > 0 ? 'True' : 'False';
  const plain: Notice =
    ingress.length > 0
      ? { reason: 'Provisioned', message: 'The load balancer has an address.' }
      : { reason: 'Pending', message: 'Waiting for the infra to give the load balancer an address.' };
  const { reason } = notices[0] ?? plain;
  const whole = notices.map((notice) => notice.message).join(' ') || plain.message;
  // The cut can split a surrogate pair. The API server would replace the lone half, and the message would never match.
  const message = whole.slice(0, MAX_MESSAGE_LENGTH).replace(/\p{Surrogate}/gu, '');
  const current = readyCondition(service);
  if (current?.status !== status || current.reason !== reason || current.message !== message) {
    const lastTransitionTime = current?.status === status ? current.lastTransitionTime : now.toISOString();
    change.conditions = [
      ...otherConditions(service),
      { type: READY_CONDITION, status, reason, message, lastTransitionTime },
    ];
  }
  return change;
}

/** The API server fills in `ipMode`, and drops empty lists. */
function comparable({ ip, hostname, ipMode, ports = [] }: Ingress): unknown {
  return [ip, hostname, ipMode ?? 'VIP', ports.map(({ port, protocol, error }) => [port, protocol, error])];
}
