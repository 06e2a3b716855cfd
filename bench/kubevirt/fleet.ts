import type { Machine } from '../../lab/kubevirt-cluster.ts';
import type { Lab } from '../../lab/lab.ts';
import { newNode, taintsOf, UNINITIALIZED_TAINT } from '../../lab/objects.ts';
import type { Draft, Node } from '../../src/kube/objects.ts';
import { NODES } from '../../src/kube/resources.ts';
import { mapInParallel } from '../../src/lib/parallel.ts';
import type { Observer } from '../observer.ts';
import { numbered, type Trial } from './trial.ts';

/** As many as a kubelet reports, which makes a Node about 10 kB. */
const IMAGES = 50;
const MACHINES_PER_HOST = 50;
/** Larger fleets measure Nodes, for which launcher Pods would only slow the setup. */
const MAX_LAUNCHER_PODS = 50;

export interface Worker extends Machine {
  node: Draft<Node>;
}

/** Adds machines on hosts to the infra, and returns each with the Node that its kubelet would register. */
export async function addWorkers({ infra }: Lab, count: number): Promise<Worker[]> {
  const hosts = numbered('host', Math.ceil(count / MACHINES_PER_HOST));
  await mapInParallel(hosts, (host) => infra.addHost(host, { zone: `zone-${hosts.indexOf(host) % 3}`, region: 'lab' }));
  const workers: Worker[] = [];
  await mapInParallel([...numbered('worker', count).entries()], async ([index, name]) => {
    const options = { instanceType: 'u1.large', launcherPod: count <= MAX_LAUNCHER_PODS };
    const machine = await infra.addMachine(name, { ...options, host: hosts[index % hosts.length] });
    workers[index] = { ...machine, node: newNode(name, { images: IMAGES }) };
  });
  return workers;
}

/** Registers Nodes from 16 clients, and resolves when all are initialized; for the floor, when all are created. */
export async function join(trial: Trial, workers: Worker[]): Promise<void> {
  const { tenant } = trial.lab;
  const waits: Promise<unknown>[] = [];
  let initialized: Observer<Node> | undefined;
  await mapInParallel(workers, async ({ name, node }) => {
    const born = await tenant.register(node);
    if (trial.floor || !taintsOf(born).includes(UNINITIALIZED_TAINT)) return;
    // The zone comes in the write that takes the taint away, and metadata alone is much cheaper to watch.
    const query = { labelSelector: 'topology.kubernetes.io/zone', metadataOnly: true };
    initialized ??= trial.observe({ client: tenant.client, resource: NODES, query });
    waits.push(initialized.until(name, Boolean));
  });
  await Promise.all(waits);
}

/** Throws unless every Node is initialized. For after the clock has stopped. */
export async function checkInitialized({ lab, floor }: Trial): Promise<void> {
  if (floor) return;
  for await (const { items } of lab.tenant.nodes.pages()) {
    const missed = items?.find((node) => !node.spec?.providerID || taintsOf(node).includes(UNINITIALIZED_TAINT));
    if (missed) throw new Error(`the Node ${missed.metadata.name} is not initialized`);
  }
}

/** Starts the contender in a cluster of a few Nodes. */
export async function startSmallCluster(trial: Trial, count = 3) {
  const workers = await addWorkers(trial.lab, count);
  const replica = await trial.start();
  await trial.patiently(join(trial, workers));
  return { workers, replica };
}
