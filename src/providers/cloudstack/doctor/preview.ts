import { KnownError } from '../../../events/errors.ts';
import type { Notice } from '../../../events/notice.ts';
import type { Service } from '../../../kube/objects.ts';
import { reviewService } from '../../../plans/service-review.ts';
import { planAddress, whyUnavailable } from '../addresses/plan.ts';
import type { CloudStackApi } from '../client/api.ts';
import { desiredLoadBalancer, review } from '../desired/desired.ts';
import { planFirewall } from '../firewall/plan.ts';
import { needsAdoption, readAdoptionPlan } from '../load-balancers/adoption.ts';
import type { CloudStackContext } from '../load-balancers/context.ts';
import type { Backends, MemberTargets } from '../machines/backends.ts';
import { planMembers, readMembers } from '../rules/members.ts';
import { planRules, trafficChange, whyNoRules, type RuleStep } from '../rules/plan.ts';
import { readAddress, withOwnedFirewall, type AddressState } from '../state/address-state.ts';
import { readJournal } from '../state/journal.ts';
import type { AccountListing } from '../state/listing.ts';
import { loadBalancerRef } from '../state/ownership.ts';
import { planInputFor, type LoadBalancerInput } from '../state/plan-input.ts';

export interface AdoptionPreview {
  ip: string;
  changes: string[];
  /** Why the address would stay with the account when the Service is deleted. */
  whyAddressKept?: string;
}

/**
 * Says what adopting a Service's load balancer would change, by calling the controller's own plans. It returns undefined
 * for a Service that has no load balancer of a Go provider. `identity` is the tenant's.
 */
export async function previewAdoption(
  context: CloudStackContext,
  { listing, backends, identity }: { listing: AccountListing; backends: Backends; identity: string },
  service: Service,
): Promise<AdoptionPreview | undefined> {
  const owner = loadBalancerRef(service, context.cluster, identity);
  const states = listing.addressStates(owner.name);
  const state = states.find(needsAdoption);
  if (!state) return undefined;
  const entries = readJournal(service, context.connection.config.secretKey);
  const { whyAddressKept, firewall } = await readAdoptionPlan(context, owner, service, state, entries);
  const preview = { ip: state.address.ipaddress, whyAddressKept };
  try {
    const server = await context.serverInfo.snapshot();
    const loadBalancer = { owner, desired: desiredLoadBalancer(service), backends, server };
    const plan = planAddress(loadBalancer, service, states, entries);
    const changes = [
      ...(plan.action === 'move' ? await describeMove(context.api, loadBalancer, plan.ip) : []),
      ...reviewService(service, { review }).map(describeNotice),
      ...(await describeAddress(context.api, loadBalancer, withOwnedFirewall(state, owner, firewall))),
    ];
    return { ...preview, changes: [...new Set(changes)] };
  } catch (error) {
    if (error instanceof KnownError) return { ...preview, changes: [`stop, and ${describeNotice(error)}`] };
    throw error;
  }
}

async function describeMove(api: CloudStackApi, loadBalancer: LoadBalancerInput, ip: string): Promise<string[]> {
  const input = await planInputFor(loadBalancer);
  const unavailable = whyUnavailable(ip, await readAddress(api, ip, { orUnused: true }), input.network);
  const obstacles = whyNoRules(input) ?? (unavailable && [unavailable]);
  return obstacles?.map(describeNotice) ?? [`move to the requested ${ip}`];
}

async function describeAddress(
  api: CloudStackApi,
  loadBalancer: LoadBalancerInput,
  state: AddressState,
): Promise<string[]> {
  const input = await planInputFor(loadBalancer, state);
  const { obsolete, steps, notices } = planRules(input, state);
  const ports = steps.map(({ wanted }) => wanted);
  const { open, close, reopen } = planFirewall(input, state.firewall, ports);
  const changes = [
    ...obsolete.map(({ publicport }) => `delete the rule for port ${publicport}`),
    ...notices.map(describeNotice),
    ...steps.flatMap(describeStep),
    ...close.map(({ startport, cidrlist }) => `delete the firewall rule for ${cidrlist.join()} on port ${startport}`),
    ...[...open, ...reopen].map(({ port, cidr }) => `admit ${cidr} on port ${port}`),
  ];
  const targets = loadBalancer.backends.in(input.network);
  for (const step of steps) changes.push(...(await describeMembers(api, step, targets)));
  return changes;
}

function describeStep(step: RuleStep): string[] {
  const { port, algorithm } = step.wanted;
  if (step.action === 'create') return [`create a rule for port ${port}`];
  if (step.action === 'replace') return [`replace the rule for port ${port}, as ${step.why}`];
  const why = trafficChange(step.wanted, step.rule) ?? (algorithm !== step.rule.algorithm && 'its algorithm changes');
  return why ? [`update the rule for port ${port}, as ${why}`] : [];
}

async function describeMembers(api: CloudStackApi, step: RuleStep, targets: MemberTargets): Promise<string[]> {
  if (step.action === 'create') return [];
  // A rule that is replaced starts without members, so it cannot keep the undecided ones.
  const undecided = step.action === 'replace' ? [] : targets.undecided;
  const { add, remove } = planMembers(await readMembers(api, step.rule.id), { ids: targets.ids, undecided });
  if (add.length + remove.length === 0) return [];
  return [`add ${add.length} and remove ${remove.length} members on port ${step.wanted.port}`];
}

function describeNotice({ message }: Notice): string {
  return `report "${message}"`;
}
