import { keyOf, type Service } from '../../../kube/objects.ts';
import { loadBalancerName } from '../../../cloud/load-balancers.ts';
import { KnownError } from '../../../events/errors.ts';
import type { Api } from '../client/api.ts';
import type { Backends } from '../rules/backends.ts';
import type { Environment } from '../client/environment.ts';
import { intentOf } from '../load-balancers/desired.ts';
import { readMembers, without } from '../rules/members.ts';
import { tagsOf, type Owner } from '../state/ownership.ts';
import { awaitsAdoption, inheritedFirewall, networkOf, whyNotInherited } from '../addresses/plan.ts';
import { planFirewall } from '../firewall/plan.ts';
import { planRules, trafficChange, type Goal, type RuleStep } from '../rules/plan.ts';
import { offers } from '../client/resources.ts';
import { readNeighbours, type Site } from '../state/read-state.ts';
import type { Survey } from '../state/listing.ts';

export interface Vantage {
  api: Api;
  environment: Environment;
  survey: Survey;
  backends: Backends;
}

export interface Preview {
  ip: string;
  changes: string[];
  /** Why the address would not become ours to release. */
  whyKept?: string;
}

/** What taking over a Go provider's load balancer would do, from the plans that would do it. Undefined if it has none. */
export async function previewAdoption(vantage: Vantage, service: Service): Promise<Preview | undefined> {
  const owner = { name: loadBalancerName(service), cluster: '', tenant: '', service: keyOf(service.metadata) };
  const site = vantage.survey.sitesOf(owner.name).find(awaitsAdoption);
  if (!site) return undefined;
  const whyKept = whyNotInherited(service, site.address, await readNeighbours(vantage.api, owner, site.address));
  const changes = await changesTo(vantage, service, owner, site).catch((error: unknown) => {
    if (error instanceof KnownError) return [`stop, and report "${error.message}"`];
    throw error;
  });
  return { ip: site.address.ipaddress, changes, whyKept };
}

async function changesTo(
  { api, environment, backends }: Vantage,
  service: Service,
  owner: Owner,
  site: Site,
): Promise<string[]> {
  const intent = intentOf(service);
  const network = await environment.network(networkOf(site, backends));
  const changes = plannedChanges({ owner, intent, network, features: await environment.features() }, site);
  const { requestedIp = site.address.ipaddress } = intent;
  if (requestedIp !== site.address.ipaddress) changes.unshift(`move to the requested ${requestedIp}`);
  const { ids } = backends.in(network);
  for (const { id, publicport } of site.rules) {
    const members = await readMembers(api, id);
    const [more, fewer] = [without(ids, members).length, without(members, ids).length];
    if (more + fewer > 0) changes.push(`add ${more} and remove ${fewer} members on port ${publicport}`);
  }
  return changes;
}

function plannedChanges(goal: Goal, site: Site): string[] {
  const { owner, intent, network } = goal;
  const inherited = inheritedFirewall(site);
  const firewall = site.firewall.map((rule) => (inherited.includes(rule) ? { ...rule, tags: tagsOf(owner) } : rule));
  const { obsolete, steps, notices } = planRules(goal, { ...site, firewall });
  const ports = offers(network, 'Firewall') ? steps.map(({ wanted }) => wanted) : [];
  const { open, close } = planFirewall(owner, firewall, ports, intent.allowed);
  return [
    ...obsolete.map(({ publicport }) => `delete the rule for port ${publicport}`),
    ...[...notices, ...intent.notices].map(({ message }) => `report "${message}"`),
    ...steps.flatMap(describe),
    ...close.map(({ startport, cidrlist }) => `delete the firewall rule for ${cidrlist.join()} on port ${startport}`),
    ...open.map(({ port, cidr }) => `admit ${cidr} on port ${port}`),
  ];
}

function describe(step: RuleStep): string[] {
  const { port, algorithm } = step.wanted;
  if (step.action === 'create') return [`create a rule for port ${port}`];
  if (step.action === 'replace') return [`replace the rule for port ${port}, as ${step.why}`];
  const why = trafficChange(step.wanted, step.rule) ?? (algorithm !== step.rule.algorithm && 'its algorithm changes');
  return why ? [`update the rule for port ${port}, as ${why}`] : [];
}
