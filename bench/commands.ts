import { INFRA_GRANTS } from '../lab/grants.ts';
import { CLUSTER_NAME } from '../lab/kubevirt.ts';
import { Lab, type KubevirtDeployment } from '../lab/lab.ts';
import type { Service } from '../src/kube/objects.ts';
import { mapInParallel } from '../src/lib/parallel.ts';
import { parseConfig } from '../src/providers/kubevirt/config/config.ts';
import { scopeOf } from '../src/providers/kubevirt/config/scope.ts';
import { Inventory } from '../src/providers/kubevirt/infra/inventory.ts';
import { planNewMirror } from '../src/providers/kubevirt/mirrors/service-plan.ts';
import { addWorkers } from './kubevirt/fleet.ts';
import { numbered } from './kubevirt/trial.ts';
import { FLOOR, PRODUCT, type Bench, type Metric, type Scenario } from './scenario.ts';

export const operatorScenarios: Scenario[] = [
  // Here the start of the process is nearly all, and the floor has none.
  { name: 'operator-small', run: (bench) => measure(bench, 10, 3, { max: 1000 }) },
  { name: 'operator-large', onlyByName: true, run: (bench) => measure(bench, bench.size(5000), 3, { ratio: 1.5 }) },
];

const CONTENDERS = [{ name: PRODUCT }, { name: FLOOR }];

/** Half of the objects are Nodes, each with its machine, and half are Services, each with its mirror. */
async function measure(bench: Bench, objects: number, rounds: number, target: Metric['target']): Promise<void> {
  const lab = await Lab.start();
  try {
    const { tenant, infra } = lab;
    const half = Math.ceil(objects / 2);
    infra.allocator.withhold();
    const product = await lab.prepareKubevirt({ infraUser: INFRA_GRANTS.full });
    const services = await populate(lab, half);
    const size = (count: number): string => count.toLocaleString('en-US');
    const compare = (
      title: string,
      args: string[],
      floor: () => Promise<unknown>,
      times = rounds,
      prepare?: () => Promise<void>,
    ) =>
      bench.interleave(times, CONTENDERS, async ({ name }) => {
        await prepare?.();
        const before = requests(product);
        await bench.time({ title, unit: 'ms', target }, name, name === FLOOR ? floor : () => command(lab, bench, args));
        if (name === PRODUCT)
          bench.record(
            { title: `${title}: requests, deletions aside`, unit: 'count' },
            name,
            requests(product) - before,
          );
      });

    await addMirrors(lab, services);
    const collections = [tenant.nodes, tenant.services, infra.vmis, infra.services];
    const listAll = () =>
      Promise.all([...collections.map((api) => api.list()), infra.vms.list({ metadataOnly: true })]);
    for (const name of ['status', 'doctor']) {
      await compare(`${name}: ${size(half)} Nodes and ${size(half)} Services`, [name, ...product.args], listAll);
    }

    const strays = services.map((service) => ({
      ...service,
      metadata: { ...service.metadata, uid: crypto.randomUUID() },
    }));
    await addMirrors(lab, strays);
    const cleanup = ['cleanup', ...product.args.filter((arg) => !arg.startsWith('--kubeconfig'))];
    await compare(`cleanup: listing ${size(2 * half)} mirrors`, cleanup, () => infra.services.list());
    const deleteAll = async () =>
      mapInParallel(await infra.services.list(), ({ metadata }) => infra.services.delete(metadata));
    const refill = async (): Promise<void> => {
      if ((await infra.services.list({ metadataOnly: true })).length === 0)
        await addMirrors(lab, [...services, ...strays]);
    };
    await compare(`cleanup: deleting ${size(2 * half)} mirrors`, [...cleanup, '--yes'], deleteAll, 1, refill);
    if ((await infra.services.list()).length > 0) throw new Error('mirrors are left');
  } finally {
    await lab.stop();
  }
}

async function populate(lab: Lab, count: number): Promise<Service[]> {
  const workers = await addWorkers(lab, count);
  await mapInParallel(workers, ({ node, providerID }) => lab.tenant.register({ ...node, spec: { providerID } }));
  const services: Service[] = [];
  await mapInParallel(numbered('web', count), async (name) => services.push(await lab.tenant.expose(name)));
  return services;
}

async function addMirrors({ tenant, infra }: Lab, services: Service[]): Promise<void> {
  const config = parseConfig(undefined, infra.client.telemetry.log);
  const scope = scopeOf(config, infra.namespace, { name: CLUSTER_NAME, given: true });
  const tenantID = await tenant.identity();
  const grants = { slices: false, podsAndEndpoints: false, tenantSlices: false };
  const facts = {
    backends: new Inventory(infra.client, scope).summary(),
    grants,
    hasGoSlices: false,
    isDrained: false,
  };
  await mapInParallel(services, (service) => {
    const mirror = planNewMirror({ service, scope, tenantID, takeover: undefined, facts, peers: [] });
    if (mirror instanceof Error) throw mirror;
    // A cluster has fewer node ports than this many mirrors would take.
    return infra.services.create({ ...mirror, spec: { ...mirror.spec, allocateLoadBalancerNodePorts: false } });
  });
}

async function command(lab: Lab, bench: Bench, args: string[]): Promise<void> {
  const { code, stdout, stderr } = await lab.launch(args, { command: bench.settings.command }).exited;
  if (code !== 0) throw new Error(`${args[0]} exited with ${code}:\n${stdout.slice(-2000)}${stderr}`);
}

function requests({ tenantUser, infraUser }: KubevirtDeployment): number {
  return [...tenantUser.requests(), ...infraUser.requests()].filter(({ verb }) => verb !== 'delete').length;
}
