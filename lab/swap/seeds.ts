import { TENANT_GRANTS } from '../grants.ts';
import type { Lab } from '../lab.ts';
import { EXCEPTIONS } from './facts.ts';
import { HOSTS, POOLS, ROUTINGS } from './scenario.ts';
import { runSeed, type Outcome, type Providers } from './seed.ts';

/** The environment variable that names a build of kubevirt/cloud-provider-kubevirt. */
export const GO_PROVIDER_VARIABLE = 'UNDERKUBE_GO_PROVIDER';

export interface SeedsOptions {
  seeds: number[];
  providers: Providers;
  /** How many seeds run at once. A seed mostly waits on the Go provider's fixed rate limits. */
  lanes: number;
  /** Called as each seed ends, while its lab still holds the providers' logs. */
  onOutcome?: (outcome: Outcome, lab: Lab) => void;
}

/** Runs the seeds in a lab that has a controller manager. Each lane has its own tenant, and all share the infra. */
export async function runSeeds(lab: Lab, { seeds, providers, lanes, onOutcome }: SeedsOptions): Promise<Outcome[]> {
  lab.infra.allocator.configure({ pools: POOLS });
  for (const host of HOSTS) await lab.infra.addHost(host, { zone: `zone-of-${host}`, region: 'lab' });
  const outcomes: Outcome[] = [];
  const waiting = seeds.values();
  const runLane = async (index: number): Promise<void> => {
    const own = index === 0 ? lab : await lab.addTenant();
    const tenantUser = await own.tenant.user(TENANT_GRANTS.admin, { groups: [] });
    for (const seed of waiting) {
      const outcome = await runSeed({ index, lab: own, tenantUser }, seed, providers);
      outcomes.push(outcome);
      onOutcome?.(outcome, own);
      await own.resetTenant();
    }
  };
  await Promise.all(Array.from({ length: Math.min(lanes, seeds.length) }, (_, index) => runLane(index)));
  return outcomes.sort((a, b) => a.seed - b.seed);
}

/** What went wrong in a seed, and all that is needed to understand it. */
export function describeFailure({ seed, scenario, failures, history }: Outcome): string {
  const { routing, hasChartGrants, loadBalancer, machines, services } = scenario;
  return [
    `seed ${seed} FAILED (${routing}, with ${hasChartGrants ? "the chart's" : "the Go provider's"} grants)`,
    ...failures.map((failure) => `  ${failure}`),
    '  It began with:',
    `    loadBalancer: ${JSON.stringify(loadBalancer)}`,
    ...machines.map(({ name, options }) => `    ${name}: ${JSON.stringify(options)}`),
    ...services.map(({ name, options, podNodes }) => `    ${name}: ${JSON.stringify({ ...options, podNodes })}`),
    '  Its edits:',
    ...history.map((edit) => `    ${edit}`),
    `  To run it again: npm run swap -- --seeds ${seed} --logs`,
  ].join('\n');
}

export function tally(outcomes: Outcome[]): string {
  const failed = outcomes.filter(({ failures }) => failures.length > 0);
  const services = outcomes.flatMap(({ scenario }) => scenario.services);
  const local = services.filter(({ options }) => options.externalTrafficPolicy === 'Local');
  const sharing = services.filter(({ options }) =>
    Object.keys(options.annotations ?? {})
      .join()
      .includes('shared-ip'),
  );
  const byRouting = Object.keys(ROUTINGS).map((routing) => {
    const count = (list: Outcome[]): number => list.filter(({ scenario }) => scenario.routing === routing).length;
    return `  ${routing}: ${count(outcomes)} seeds, ${count(failed)} failed`;
  });
  const byException = Object.values(EXCEPTIONS).map((exception) => {
    const count = outcomes.reduce((sum, { exceptions }) => sum + (exceptions.get(exception)?.size ?? 0), 0);
    return `  ${exception}: ${count} Services`;
  });
  return [
    `${outcomes.length - failed.length} seeds passed. Failed: ${failed.map(({ seed }) => seed).join(', ') || 'none'}.`,
    ...byRouting,
    `${services.length} Services, of which ${local.length} were Local and ${sharing.length} asked to share an address.`,
    'Allowed exceptions:',
    ...byException,
  ].join('\n');
}
