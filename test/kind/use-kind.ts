import { afterAll, beforeEach, expect } from 'vitest';
import { Laptop, type EngineName } from '../../lab/kind/laptop.ts';
import { apiServerOptions, StandInCluster } from '../../lab/kind/stand-in-cluster.ts';
import type { Answer } from '../../lab/kind/traffic.ts';
import { addressesOf, type ServiceOptions } from '../../lab/objects.ts';
import { useTenantLab } from '../../lab/vitest.ts';
import { eventually } from '../../lab/waits.ts';
import { httpsGet } from '../support/https.ts';

export const WORKERS = ['kind-worker', 'kind-worker2'];

export const TCP_AND_UDP = [
  { name: 'tcp', port: 53 },
  { name: 'udp', port: 53, protocol: 'UDP' },
];

const METRICS_PORT = 10_258;

/** The flags with which `metrics()` can read the product's metrics. */
export const SERVE_METRICS = [
  '--bind-address=127.0.0.1',
  `--secure-port=${METRICS_PORT}`,
  '--authorization-always-allow-paths=/metrics',
];

export type Kind = Awaited<ReturnType<typeof useKind>>;

/** An engine and an API server for one test file. Each test finds the cluster "kind" with its containers and no Node. */
export async function useKind(engine: EngineName) {
  const [laptop, { tenant }] = await Promise.all([Laptop.start(engine), useTenantLab({ tenant: apiServerOptions() })]);
  const metricsUrl = `${await laptop.traffic.forwardHttps(METRICS_PORT)}/metrics`;
  let cluster: StandInCluster | undefined;

  beforeEach(({ onTestFailed }) => {
    let logs: string[] = [];
    onTestFailed(() => void process.stderr.write(`${logs.join('\n\n')}\n`));
    return async () => {
      logs = laptop.products.map((product) => product.tail(100));
      await laptop.reset();
    };
  });
  beforeEach(async () => {
    const containers = (await cluster?.containers()) ?? [];
    const running = containers.filter(({ state }) => state === 'running').map(({ name }) => name);
    if (containers.length === 3 && ['kind-control-plane', ...WORKERS].every((name) => running.includes(name))) {
      return cluster!.healAll();
    }
    await cluster?.delete();
    cluster = await StandInCluster.create(laptop, tenant);
    await Promise.all(WORKERS.map((name) => cluster!.addWorker(name)));
  });
  afterAll(() => laptop.stop());

  const launch = async (args: string[] = [], env = {}) => {
    const product = laptop.launch(args, env);
    await product.logged('leading');
    return product;
  };
  return {
    laptop,
    tenant,
    traffic: laptop.traffic,
    get cluster() {
      return cluster!;
    },
    launch,
    /** Registers the Nodes as kind does, and starts the product. */
    async start(args: string[] = [], env = {}) {
      await cluster!.join(cluster!.controlPlane, ...WORKERS);
      return launch(args, env);
    },
    /** Creates a Service, and waits for its addresses. */
    async expose(name: string, options?: ServiceOptions) {
      await tenant.expose(name, options);
      const address = await tenant.address(name);
      const service = await tenant.services.get(name);
      return { service, address, addresses: addressesOf(service) };
    },
    /** The samples of the product's metrics, one in each line. */
    async metrics() {
      return (await httpsGet(metricsUrl)).body.split('\n').filter((line) => line.startsWith('underkube_'));
    },
    async condition(name: string) {
      return (await tenant.services.get(name)).status?.conditions?.find(({ type }) => type === 'underkube.io/Ready');
    },
  };
}

/** Waits until a long run of exchanges reaches these nodes and no other. UDP is hashed, so a short one could miss one. */
export async function expectSpread(exchange: () => Promise<Answer>, nodes: string[]): Promise<void> {
  await eventually(async () => {
    const seen = new Set<string>();
    for (let count = 0; count < 24; count++) seen.add((await exchange()).node);
    expect([...seen].sort()).toEqual(nodes);
  });
}
