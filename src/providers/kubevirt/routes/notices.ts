import type { Notice } from '../../../events/notice.ts';
import { selectorOf } from '../../../kube/labels.ts';
import { listed } from '../../../lib/words.ts';
import { EXCLUDE_LABEL } from '../../../plans/backends.ts';
import type { Scope } from '../config/scope.ts';
import type { BackendSummary } from '../infra/inventory.ts';
import type { Obstacle, RouteChoice } from './choose.ts';

const REMEDIES: Record<Obstacle, string> = {
  turnedOff: 'Remove enableEPSController: false from the cloud config.',
  networkNeedsSelector:
    "The VMs' network carries only a selector's traffic, so run a Pod on every worker or use the Cluster policy.",
  noSliceGrant: "Grant the provider get, list, watch, create, update and delete on the infra's endpointslices.",
  noTenantGrant: "Grant the provider list and watch on the tenant's endpointslices.",
  noPodGrant:
    "Grant the provider list and watch on the infra's pods, and list, watch, create and update on its endpoints.",
  untrustedAddresses:
    "The guests report addresses that the operator has not vouched for. Add their network's CIDR to loadBalancer.endpointCIDRs.",
  noAddresses: 'The VMs report no address that a slice may hold, so the selector stays until they do.',
  sharesWithSelector: 'The Service asks to share its address, which the allocator allows it only with the selector.',
  customSelector:
    'The load balancer keeps a selector that the infra side gave it. Set loadBalancer.vmSelector to match that.',
  refused: 'The infra refused them.',
  keptRoute:
    'A load balancer keeps the route that it has. To have it chosen again, change externalTrafficPolicy and change it back.',
};

/** A new grant changes no route by itself, so the remedy for these has a second step. */
const MISSING_GRANTS: Obstacle[] = ['noSliceGrant', 'noTenantGrant', 'noPodGrant'];

export const UNTRUSTED_ADDRESSES: Notice = {
  reason: 'UntrustedAddresses',
  message: `Some VMs are left out of the load balancer's EndpointSlices. ${REMEDIES.untrustedAddresses}`,
};

export const NO_ADDRESSES: Notice = {
  reason: 'NoBackends',
  message: 'The VMs that should take traffic report no address. Check their networks and guest agents.',
};

/** What a mirror loses for want of our slices, and what to do about it. `detail` adds the infra's own words. */
export function noSlices(
  { route, record }: RouteChoice,
  obstacle: Obstacle,
  { needsSlices }: BackendSummary,
  detail?: string,
): Notice {
  let loss = 'Traffic also goes to VMs that have no Pod, where it is dropped.';
  if (needsSlices) loss = 'VMs that a selector cannot reach, such as those with no Pod network, get no traffic.';
  if (route !== 'selector') loss = 'The load balancer has no selector, so its back ends do not follow the VMs.';
  const needsNewChoice = record.route === 'selector' && MISSING_GRANTS.includes(obstacle);
  const parts = [
    loss,
    'That needs EndpointSlices in the infra.',
    REMEDIES[obstacle],
    detail,
    needsNewChoice && REMEDIES.keptRoute,
  ];
  return { reason: 'EndpointSlicesUnavailable', message: parts.filter(Boolean).join(' ') };
}

/** `subject` says which VMs were looked for, as in `No VM with a ready Pod`. */
export function noMatchingVm(subject: string, { vmSelector, namespace }: Scope): Notice {
  const message =
    `${subject} in ${namespace} matches ${selectorOf(vmSelector)}, so traffic has nowhere to go. ` +
    "Check --cluster-name and the VMs' labels, or set loadBalancer.vmSelector.";
  return { reason: 'NoBackends', message };
}

export function noRunningVm({ vmSelector, namespace }: Scope): Notice {
  const message = `None of the VMs in ${namespace} that match ${selectorOf(vmSelector)} is running, so traffic has nowhere to go. Start one.`;
  return { reason: 'NoBackends', message };
}

export function exclusionIgnored(nodes: string[]): Notice {
  const message =
    `The load balancer is routed by a selector, which cannot honour the label ${EXCLUDE_LABEL}, so it still sends traffic to ${listed(nodes)}. ` +
    "Ask the infra's operator to take those VMs out of the VM selector.";
  return { reason: 'NodeNotExcluded', message };
}
