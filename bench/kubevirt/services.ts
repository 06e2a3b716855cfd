import { isDeepStrictEqual } from 'node:util';
import { addressesOf } from '../../lab/objects.ts';
import { eventually } from '../../lab/waits.ts';
import { loadBalancerName } from '../../src/cloud/load-balancers.ts';
import type { Service } from '../../src/kube/objects.ts';
import { ENDPOINT_SLICES, SERVICES } from '../../src/kube/resources.ts';
import { mapInParallel } from '../../src/lib/parallel.ts';
import { pause } from '../../src/lib/time.ts';
import type { Observer } from '../observer.ts';
import type { Bench, Metric } from '../scenario.ts';
import { contenders, forLongTrials } from './contenders.ts';
import { startSmallCluster, type Worker } from './fleet.ts';
import { counted, numbered, Trial, trials, untilSeen, withLab } from './trial.ts';

/** How many times a trial repeats work that is timed alone. */
const SAMPLES = 20;

export function oneService(bench: Bench): Promise<void> {
  const metric: Metric = { title: 'One Service to its external IP', unit: 'ms', target: { ratio: 1.5 } };
  return trials(bench, { rounds: 3 }, async (trial) => {
    await startSmallCluster(trial);
    await trial.timeEach(metric, numbered('web', bench.size(SAMPLES)), (name) => trial.serve([name]));
  });
}

export function smallBurst(bench: Bench): Promise<void> {
  return trials(bench, { rounds: 3 }, (trial) => burst(trial, bench.size(200)));
}

/** Each trial has a new lab, which is quicker than emptying a full one. */
export function largeBurst(bench: Bench, usualSize: number, rounds: number): Promise<void> {
  return bench.interleave(rounds, forLongTrials(contenders(bench)), (contender) =>
    withLab((lab) => Trial.run(bench, lab, contender, {}, (trial) => burst(trial, bench.size(usualSize)))),
  );
}

async function burst(trial: Trial, count: number): Promise<void> {
  const metric: Metric = { title: `Burst of ${counted(count, 'Services')}`, unit: 'ms', target: { ratio: 1.2 } };
  await startSmallCluster(trial);
  await trial.time(metric, () => trial.serve(numbered('web', count)));
}

export function behindPending(bench: Bench): Promise<void> {
  const stuck = numbered('stuck', bench.size(100));
  const title = `A Service behind ${stuck.length} that never get an address`;
  return trials(bench, { rounds: 3 }, async (trial) => {
    const { tenant, infra } = trial.lab;
    await startSmallCluster(trial);
    infra.allocator.withhold(({ spec }) => spec?.ports?.[0]?.port === 9);
    await mapInParallel(stuck, async (name) => {
      const service = await tenant.expose(name, { ports: [{ port: 9 }] });
      await trial.floor?.createMirror(service);
    });
    // A provider whose workers are all stuck never makes the last mirrors, and is timed as it stands.
    const mirrored = async () => (await infra.services.list()).length > stuck.length;
    await eventually(mirrored, { timeoutMs: 30_000 }).catch(() => {});
    await pause(500);
    const names = numbered('web', bench.size(SAMPLES));
    await trial.timeEach({ title, unit: 'ms', target: { ratio: 1.5 } }, names, (name) => trial.serve([name]));
    if (stuck.some((name) => addressesOf(trial.services.cache.get(name)).length > 0)) {
      throw new Error('a Service that was to wait got an address');
    }
  });
}

export function portEdit(bench: Bench): Promise<void> {
  return trials(bench, { rounds: 3 }, async (trial) => {
    const { services, mirrors } = await standingServices(bench, trial);
    await trial.timeEach({ title: 'A port edit to its mirror', unit: 'ms' }, services, async ({ metadata }) => {
      const edited = await trial.lab.tenant.services.patch(metadata.name, { spec: { ports: [{ port: 81 }] } });
      const seen = mirrors.until(loadBalancerName(edited), (mirror) => mirror?.spec?.ports?.[0]?.port === 81);
      await untilSeen(trial.floor?.editPorts(edited), seen);
    });
  });
}

export function deletion(bench: Bench): Promise<void> {
  return trials(bench, { rounds: 3 }, async (trial) => {
    const { services, mirrors } = await standingServices(bench, trial);
    const metric: Metric = { title: 'A deletion, until Service and mirror are gone', unit: 'ms' };
    await trial.timeEach(metric, services, async (service) => {
      await trial.lab.tenant.services.delete(service.metadata);
      const gone = Promise.all([
        trial.services.until(service.metadata.name, (seen) => !seen),
        mirrors.until(loadBalancerName(service), (seen) => !seen),
      ]);
      await untilSeen(trial.floor?.remove(service), gone);
    });
  });
}

/** One of a Service's two Pods moves. The Go provider panics when the only one does. */
export function podMove(bench: Bench): Promise<void> {
  return trials(bench, { rounds: 3, slices: true }, async (trial) => {
    const { tenant, infra } = trial.lab;
    const { workers } = await startSmallCluster(trial);
    const [staying, stops] = [workers.slice(0, 1), workers.slice(1)];
    const metadata = { name: 'local', labels: { 'kubernetes.io/service-name': 'local' } };
    await tenant.slices.create({ metadata, addressType: 'IPv4', ports: [{ port: 80 }], endpoints: [] });
    await trial.patiently(trial.serve(['local'], { externalTrafficPolicy: 'Local' }));
    await trial.floor?.createSlice('local');
    const slices = trial.observe({ client: infra.client, resource: ENDPOINT_SLICES, namespace: infra.namespace });

    const moveTo = async (worker: Worker): Promise<void> => {
      const hosts = [...staying, worker];
      const conditions = { ready: true, serving: true };
      const pods = hosts.map(({ name }, index) => ({
        addresses: [`10.244.0.${index + 1}`],
        nodeName: name,
        conditions,
      }));
      await tenant.slices.patch('local', { endpoints: pods });
      const wanted = hosts.flatMap(({ addresses }) => addresses).sort();
      const seen = slices.untilAll((all) => {
        const endpoints = all.flatMap((slice) => slice.endpoints ?? []);
        return isDeepStrictEqual(endpoints.flatMap(({ addresses }) => addresses).sort(), wanted);
      });
      await untilSeen(trial.floor?.pointSlice('local', wanted), seen);
    };
    for (const worker of stops) await trial.patiently(moveTo(worker));
    const route = Array.from({ length: Math.ceil(bench.size(SAMPLES) / stops.length) }, () => stops).flat();
    await trial.timeEach({ title: 'A Pod move to the infra slice', unit: 'ms' }, route, moveTo);
  });
}

export function requestsPerService(bench: Bench): Promise<void> {
  const names = numbered('web', bench.size(SAMPLES));
  return trials(bench, { rounds: 1, audited: true }, async (trial) => {
    await startSmallCluster(trial);
    await trial.untilQuiet();
    trial.forgetRequests();
    for (const name of names) await trial.patiently(trial.serve([name]));
    await trial.untilQuiet();
    const metric: Metric = { title: 'API requests per Service, Events included', unit: 'count', target: { max: 3 } };
    trial.record(metric, trial.requests().length / names.length);
  });
}

async function standingServices(
  bench: Bench,
  trial: Trial,
): Promise<{ services: Service[]; mirrors: Observer<Service> }> {
  const { client, namespace } = trial.lab.infra;
  const names = numbered('web', bench.size(SAMPLES));
  await startSmallCluster(trial);
  await trial.patiently(trial.serve(names));
  const mirrors = trial.observe({ client, resource: SERVICES, namespace });
  await mirrors.cache.ready();
  await pause(300);
  return { services: names.flatMap((name) => trial.services.cache.get(name) ?? []), mirrors };
}
