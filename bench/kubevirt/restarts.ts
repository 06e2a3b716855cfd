import { randomInt } from 'node:crypto';
import { isWrite } from '../../lab/audit-log.ts';
import { loadBalancerName } from '../../src/cloud/load-balancers.ts';
import { pause } from '../../src/lib/time.ts';
import type { Bench, Metric } from '../scenario.ts';
import { contenders } from './contenders.ts';
import { addWorkers, join } from './fleet.ts';
import { counted, numbered, Trial, trials, withLab } from './trial.ts';

export function start(bench: Bench): Promise<void> {
  return trials(bench, { rounds: 5, kinds: ['webhook', 'controller', 'peer'] }, async (trial) => {
    await addWorkers(trial.lab, 3);
    await trial.lab.tenant.expose('web');
    await startUntilAddress(trial, 'web', { title: 'Start to first external IP', unit: 'ms', target: { max: 600 } });
  });
}

/** The webhook that the API server calls is the leader's, so it goes too. */
export function failover(bench: Bench, signal: 'SIGTERM' | 'SIGKILL', rounds: number): Promise<void> {
  return trials(bench, { rounds, kinds: ['webhook', 'peer'] }, async (trial) => {
    await addWorkers(trial.lab, 3);
    const leader = await trial.start();
    await (await trial.prepare()).start({ wait: false });
    // Time for the standby to start, and then a random point in its cycle of asking for the Lease.
    await pause(2000 + randomInt(2000));
    await trial.time({ title: `Failover after ${signal}, to the next external IP`, unit: 'ms' }, async () => {
      leader?.process.signal(signal);
      await leader?.process.exited;
      await trial.serve(['web']);
    });
  });
}

/** A restart among many Nodes and Services, and then what one more Service costs there. */
export function largeCluster(bench: Bench): Promise<void> {
  return withLab(async (lab) => {
    const workers = await addWorkers(lab, bench.size(5000));
    const standing = numbered('standing', bench.size(2000));
    const size = `${counted(workers.length, 'Nodes')} and ${counted(standing.length, 'Services')}`;
    const [product] = contenders(bench, 'webhook');
    if (!product) return;
    await Trial.run(bench, lab, product, { audited: true }, async (trial) => {
      await trial.start();
      await trial.patiently(join(trial, workers));
      await trial.patiently(trial.serve(standing));
      await trial.untilQuiet();
    });

    await bench.interleave(2, contenders(bench, 'webhook', 'floor'), async (contender) => {
      const names = numbered('web', bench.size(20));
      await Trial.run(bench, lab, contender, { audited: true }, async (trial) => {
        if (!trial.floor) await restart(trial, size);
        const metric: Metric = { title: `One Service among ${size}`, unit: 'ms', target: { ratio: 1.5 } };
        await trial.timeEach(metric, names, (name) => trial.serve([name]));
        for (const name of trial.floor ? names : ['probe', ...names]) await trial.patiently(trial.remove(name));
      });
    });
  });
}

async function restart(trial: Trial, size: string): Promise<void> {
  const probe = await trial.lab.tenant.expose('probe');
  trial.forgetRequests();
  const replica = await startUntilAddress(trial, 'probe', {
    title: `Restart on ${size}, to a new external IP`,
    unit: 'ms',
  });
  await pause(3000);
  await trial.untilQuiet();
  // The names of its Events start with its UID.
  const probeNames = ['probe', loadBalancerName(probe), probe.metadata.uid];
  const aboutProbe = (name = '') => probeNames.some((prefix) => name.startsWith(prefix));
  const writes = trial.requests().filter((request) => isWrite(request) && !aboutProbe(request.name));
  for (const { verb, uri, name } of writes.slice(0, 5)) console.error(`  the restart wrote: ${verb} ${uri} ${name}`);
  trial.record({ title: 'Writes by that restart', unit: 'count', target: { max: 0 } }, writes.length);
  trial.recordPeakMemory({ title: 'Peak memory of that restart', unit: 'MiB' }, replica);
  await trial.register(replica);
}

async function startUntilAddress(trial: Trial, service: string, metric: Metric) {
  const replica = await trial.prepare();
  await trial.time(metric, async () => {
    await replica.start({ wait: false });
    await trial.addressed(service);
  });
  return replica;
}
