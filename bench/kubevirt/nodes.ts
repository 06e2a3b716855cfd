import { connect } from '../../lab/api-server.ts';
import { newService } from '../../lab/objects.ts';
import { pause } from '../../src/lib/time.ts';
import type { Bench, Metric } from '../scenario.ts';
import { percentile } from '../statistics.ts';
import { contenders, forLongTrials } from './contenders.ts';
import { addWorkers, checkInitialized, join, startSmallCluster } from './fleet.ts';
import { counted, numbered, Trial, trials, withLab } from './trial.ts';

const IDLE_SECONDS = 10;

export function nodesJoin(bench: Bench, usualSize: number, rounds: number, memory?: Metric['target']): Promise<void> {
  return withLab(async (lab) => {
    const workers = await addWorkers(lab, bench.size(usualSize));
    const nodes = counted(workers.length, 'Nodes');
    const all = contenders(bench);
    await bench.interleave(rounds, workers.length > 1000 ? forLongTrials(all) : all, async (contender) => {
      await lab.tenant.reset();
      for (const { metadata } of await lab.infra.services.list()) await lab.infra.services.delete(metadata);
      await Trial.run(bench, lab, contender, {}, async (trial) => {
        const replica = await trial.start();
        await trial.time({ title: `${nodes} join`, unit: 'ms', target: { ratio: 1.6 } }, () => join(trial, workers));
        await checkInitialized(trial);
        trial.recordPeakMemory({ title: `Peak memory, ${nodes}`, unit: 'MiB', target: memory }, replica);
      });
    });
  });
}

export function smallMemory(bench: Bench): Promise<void> {
  return trials(bench, { rounds: 3, kinds: ['webhook', 'controller', 'peer'] }, async (trial) => {
    const { replica } = await startSmallCluster(trial, 10);
    await trial.patiently(trial.serve(numbered('web', 10)));
    await pause(1000);
    trial.recordPeakMemory({ title: 'Peak memory, 10 Nodes', unit: 'MiB', target: { max: 75 } }, replica);
  });
}

export async function idleRequests(bench: Bench): Promise<void> {
  for (const count of [10, bench.size(1000)]) {
    await trials(bench, { rounds: 1, audited: true, kinds: ['webhook', 'peer'] }, async (trial) => {
      await startSmallCluster(trial, count);
      await trial.untilQuiet();
      trial.forgetRequests();
      await pause(IDLE_SECONDS * 1000);
      const title = `Infra requests in ${IDLE_SECONDS} idle seconds, ${counted(count, 'Nodes')}`;
      trial.record({ title, unit: 'count', target: { max: 0 } }, trial.requests([trial.infraUser]).length);
    });
  }
}

/** As the API server sees it: a review at a time over one kept-alive connection, from the first that the process gets. */
export function webhookLatency(bench: Bench): Promise<void> {
  return trials(bench, { rounds: 3, kinds: ['webhook'] }, async (trial) => {
    const { lab } = trial;
    const workers = await addWorkers(lab, bench.size(200));
    const { webhook } = (await trial.start()) ?? {};
    if (!webhook) throw new Error('the product has no webhook');
    const text = lab.tenant.server.kubeconfigText(
      { token: 'unused' },
      { server: webhook.url, ca: webhook.authority.cert },
    );
    const client = connect('webhook', lab.files.write('kubeconfig', text));
    const objects = {
      Node: workers.map(({ node }) => node),
      Service: workers.map(({ name }) => newService(name, { namespace: 'default' })),
    };
    for (const [kind, each] of Object.entries(objects)) {
      const resource = `${kind.toLowerCase()}s`;
      const about = { kind: { group: '', version: 'v1', kind }, resource: { group: '', version: 'v1', resource } };
      const samples: number[] = [];
      for (const object of [...each, ...each, ...each]) {
        const { name, namespace } = object.metadata;
        const request = { uid: crypto.randomUUID(), ...about, operation: 'CREATE', name, namespace, object };
        const body = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request };
        const started = performance.now();
        const call = { method: 'POST', path: `/mutate/${resource}`, body } as const;
        const { response } = await client.transport.send<{ response: { patch?: string } }>(call);
        samples.push(performance.now() - started);
        if (!response.patch) throw new Error(`the webhook did not patch the ${kind} ${name}`);
      }
      for (const percent of [50, 99]) {
        trial.record({ title: `Webhook p${percent}, a ${kind}`, unit: 'ms' }, percentile(samples, percent));
      }
    }
    client.close();
  });
}
