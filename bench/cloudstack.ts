import { CloudStackDouble, type Call } from '../lab/cloudstack/double.ts';
import { TENANT_GRANTS } from '../lab/grants.ts';
import { TenantLab } from '../lab/lab.ts';
import { taintsOf, UNINITIALIZED_TAINT } from '../lab/objects.ts';
import { eventually } from '../lab/waits.ts';
import { mapInParallel } from '../src/lib/parallel.ts';
import { pause } from '../src/lib/time.ts';
import { PRODUCT, type Bench, type Metric, type Scenario } from './scenario.ts';

const PAGE = 500;
const NODES = 5;
/** Long enough for the sweep of orphans that follows a start. */
const QUIET_MS = 1_500;

/** An account with this many VMs, and the product on it. Counts are of requests that reach the double. */
class Account {
  readonly double: CloudStackDouble;
  readonly #bench: Bench;
  readonly #lab: TenantLab;

  constructor(bench: Bench, lab: TenantLab, double: CloudStackDouble, vms: number) {
    this.#bench = bench;
    this.#lab = lab;
    this.double = double;
    for (let index = 0; index < vms; index++) double.cloud.addVm(`vm-${index}`);
  }

  async deploy(refreshSeconds: number) {
    const config = this.double.config({ 'refresh-seconds': refreshSeconds });
    const options = { webhook: true, tenantUser: TENANT_GRANTS.cloudstack, command: this.#bench.settings.command };
    return this.#lab.deploy('external-cloudstack', config, options);
  }

  metric(what: string, unit: Metric['unit'], max?: number): Metric {
    const title = `CloudStack, ${this.double.cloud.vms.size} VMs: ${what}`;
    return { title, unit, target: max === undefined ? undefined : { max } };
  }

  /** The commands that `work` causes. Polls of jobs are left out: their number is the cloud's speed, not ours. */
  async commands(work: () => Promise<unknown>, quietMs = 400): Promise<string[]> {
    const { calls } = this.double;
    const from = calls.length;
    await work();
    for (let seen = -1; seen !== calls.length; await pause(quietMs)) seen = calls.length;
    return calls.slice(from).flatMap(({ command }) => (command === 'queryAsyncJobResult' ? [] : command));
  }

  async count(what: string, work: () => Promise<unknown>, max?: number): Promise<void> {
    this.#bench.record(this.metric(`calls ${what}`, 'count', max), PRODUCT, (await this.commands(work)).length);
  }
}

async function measure(bench: Bench, lab: TenantLab, account: Account): Promise<void> {
  const { tenant } = lab;
  const { double } = account;
  const { cloud } = double;
  const names = Array.from({ length: bench.size(20) }, (_, index) => `web-${index}`);
  const expose = async (name: string) => (await tenant.expose(name)) && tenant.address(name);
  const join = async (index: number): Promise<void> => {
    const born = await tenant.join(`vm-${cloud.vms.size - 1 - index}`);
    if (taintsOf(born).includes(UNINITIALIZED_TAINT)) throw new Error('a Node was not born initialized');
  };
  const everyRuleHas = (count: number) =>
    eventually(() => cloud.rules.all().every(({ members }) => members.size === count));

  // No period ends during these, so each count is the operation's alone.
  const product = await account.deploy(3600);
  await account.commands(async () => {}, QUIET_MS);
  await account.count(`for ${NODES} Nodes that join`, () => mapInParallel([...Array(NODES).keys()], join), 0);
  await account.commands(() => expose('first'));
  await account.count('for a new Service', () => expose('second'));
  await account.count(
    'for an edit that changes no rule',
    () => tenant.services.patch('second', { metadata: { labels: { a: 'b' } } }),
    0,
  );
  await account.count('for a deleted Service', async () => {
    await tenant.services.delete((await tenant.services.get('second')).metadata);
    await eventually(async () => !(await tenant.services.find('second')));
  });

  cloud.options.jobMs = 200;
  await bench.time(account.metric('1 Service, with jobs of 200 ms', 'ms'), PRODUCT, () => expose('alone'));
  const together = account.metric(`${names.length} Services at once, with jobs of 200 ms`, 'ms');
  await bench.time(together, PRODUCT, () => Promise.all(names.map(expose)));
  cloud.options.jobMs = 5;
  const services = names.length + 2;
  await account.count(
    `for a Node that joins ${services} Services`,
    () => join(NODES).then(() => everyRuleHas(NODES + 1)),
    services,
  );
  bench.recordPeakMemory(account.metric('peak memory', 'MiB', 120), PRODUCT, product.process.pid);
  await product.stop();

  const restart = double.calls.length;
  await account.deploy(0.5);
  const count = (from: number, command: string) =>
    double.calls.slice(from).filter((call) => call.command === command).length;
  await eventually(() => count(restart, 'listLoadBalancerRuleInstances') > services + 1);
  await pause(QUIET_MS);
  bench.record(
    account.metric(`writes for ${services} Services after a restart`, 'count', 0),
    PRODUCT,
    double.writes(restart).length,
  );

  // The VMs and the load balancers are listed on two clocks, so each kind is counted by its own periods.
  const idle = double.calls.length;
  const isOfVms = ({ command }: Call): boolean => command === 'listVirtualMachines';
  const clocks = (): number[][] => [
    periodsOf(double.calls.slice(idle).filter(isOfVms), 'listVirtualMachines'),
    periodsOf(
      double.calls.slice(idle).filter((call) => !isOfVms(call)),
      'listLoadBalancerRules',
    ),
  ];
  await eventually(() => clocks().every((periods) => periods.length >= 3));
  const perPeriod = clocks().reduce((sum, periods) => sum + Math.max(...periods), 0);
  const oneOfEach = Math.ceil(cloud.vms.size / PAGE) + 4;
  bench.record(
    account.metric(`calls in an idle period with ${services} Services`, 'count', oneOfEach),
    PRODUCT,
    perPeriod,
  );
}

/** How many of the calls fall in each whole period. One begins with the first page of an unfiltered `listing`. */
function periodsOf(calls: Call[], listing: string): number[] {
  const starts = calls.flatMap(({ command, parameters: { page, keyword } }, index) =>
    command === listing && page === '1' && !keyword ? index : [],
  );
  return starts.slice(1).map((end, index) => end - (starts[index] ?? 0));
}

export const cloudstackScenarios: Scenario[] = [10, 2000].map((vms) => ({
  name: `cloudstack-${vms}`,
  async run(bench) {
    const lab = await TenantLab.start();
    const double = await CloudStackDouble.start({ publicAddresses: bench.size(20) + 10 });
    try {
      await measure(bench, lab, new Account(bench, lab, double, vms));
    } finally {
      await Promise.all([lab.stop(), double.stop()]);
    }
  },
}));
