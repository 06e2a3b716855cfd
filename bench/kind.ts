import { Laptop } from '../lab/kind/laptop.ts';
import { apiServerOptions, StandInCluster } from '../lab/kind/stand-in-cluster.ts';
import { TenantLab } from '../lab/lab.ts';
import { addressesOf } from '../lab/objects.ts';
import { eventually } from '../lab/waits.ts';
import { haproxyConfig } from '../src/providers/kind/proxies/haproxy.ts';
import { CONFIG_PATH, mainProxy } from '../src/providers/kind/proxies/specs.ts';
import { OFFICIAL_IMAGES } from '../src/providers/kind/config.ts';
import type { Service } from '../src/kube/objects.ts';
import { SERVICES } from '../src/kube/resources.ts';
import { pause } from '../src/lib/time.ts';
import { numbered } from './kubevirt/trial.ts';
import { Observer } from './observer.ts';
import { FLOOR, PRODUCT, type Bench, type Metric, type Scenario } from './scenario.ts';

/** They need root, for the engine's network namespace. */
export const kindScenarios: Scenario[] = [
  { name: 'kind-one-service', onlyByName: true, run: oneService },
  { name: 'kind-parallel', onlyByName: true, run: parallelServices },
  { name: 'kind-backend-change', onlyByName: true, run: backendChange },
];

const WORKERS = ['kind-worker', 'kind-worker2'] as const;

interface Stage {
  laptop: Laptop;
  cluster: StandInCluster;
  services: Observer<Service>;
}

function oneService(bench: Bench): Promise<void> {
  const title = 'kind: one Service to its first byte';
  return compare(bench, { title, unit: 'ms', target: { ratio: 1.5 } }, ['web'], 15);
}

function parallelServices(bench: Bench): Promise<void> {
  const names = numbered('web', bench.size(20));
  return compare(bench, { title: `kind: ${names.length} Services at once to their first bytes`, unit: 'ms' }, names, 3);
}

function backendChange(bench: Bench): Promise<void> {
  const metric: Metric = { title: 'kind: a new back end to its first byte', unit: 'ms', target: { max: 1000 } };
  return withStage(bench, async (stage) => {
    const { laptop, cluster } = stage;
    const [, node] = WORKERS;
    const address = await serve(stage, 'web');
    const reachesNode = async () => {
      const answers = [await laptop.traffic.tcp(address, 80), await laptop.traffic.tcp(address, 80)];
      return answers.some((answer) => answer.node === node);
    };
    await bench.interleave(15, [{ name: PRODUCT }], async () => {
      await cluster.exclude(node, true);
      await eventually(async () => !(await reachesNode()));
      await pause(200);
      await bench.time(metric, PRODUCT, async () => {
        await cluster.exclude(node, false);
        for (let tries = 0; !(await reachesNode()); tries++) {
          if (tries === 10_000) throw new Error(`${node} never got a connection`);
          await pause(5);
        }
      });
    });
  });
}

function compare(bench: Bench, metric: Metric, names: string[], rounds: number): Promise<void> {
  return withStage(bench, (stage) =>
    bench.interleave(rounds, [{ name: PRODUCT }, { name: FLOOR }], async ({ name: contender }) => {
      if (contender === FLOOR) return bench.record(metric, FLOOR, await engineTime(stage.laptop, names));
      await bench.time(metric, PRODUCT, () => Promise.all(names.map((name) => serve(stage, name))));
      await stage.cluster.tenant.deleteAll(
        '/api/v1/namespaces/default/services?fieldSelector=metadata.name!=kubernetes',
      );
      await Promise.all(names.map((name) => stage.services.until(name, (service) => !service)));
    }),
  );
}

/** From creating a Service to the first answer through its address, which it returns. */
async function serve({ laptop, cluster, services }: Stage, name: string): Promise<string> {
  await cluster.tenant.expose(name);
  await services.until(name, (service) => addressesOf(service).length > 0);
  const [address = ''] = addressesOf(services.cache.get(name));
  await laptop.traffic.tcp(address, 80);
  return address;
}

/** How long the engine takes to create and start the same containers. Copying their configuration in is not counted. */
async function engineTime({ engine }: Laptop, names: string[]): Promise<number> {
  const proxies = names.map((name) =>
    mainProxy({ metadata: { name, labels: {} }, images: OFFICIAL_IMAGES, network: 'kind' }, {}),
  );
  const config = haproxyConfig({ listeners: [], healthPort: 1, affinity: false });
  const creating = performance.now();
  const ids = await Promise.all(proxies.map(({ name, spec }) => engine.create(name, spec)));
  const createMs = performance.now() - creating;
  await Promise.all(ids.map((id) => engine.writeFile(id, CONFIG_PATH, config)));
  const starting = performance.now();
  await Promise.all(ids.map((id) => engine.start(id)));
  const startMs = performance.now() - starting;
  await Promise.all(ids.map((id) => engine.remove(id)));
  return createMs + startMs;
}

async function withStage(bench: Bench, work: (stage: Stage) => Promise<void>): Promise<void> {
  const laptop = await Laptop.start('docker');
  const watching = new AbortController();
  let lab: TenantLab | undefined;
  try {
    lab = await TenantLab.start({ tenant: apiServerOptions() });
    const cluster = await StandInCluster.create(laptop, lab.tenant);
    for (const name of WORKERS) await cluster.addWorker(name);
    await cluster.join(...WORKERS);
    await laptop.launch([], {}, bench.settings.command).logged('leading');
    const services = new Observer(
      { client: lab.tenant.client, resource: SERVICES, namespace: 'default' },
      watching.signal,
    );
    await work({ laptop, cluster, services });
  } finally {
    watching.abort();
    await Promise.all([laptop.stop(), lab?.stop()]);
  }
}
