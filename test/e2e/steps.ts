import { afterAll, beforeEach, expect } from 'vitest';
import { apply, get } from '../../lab/e2e/add-ons.ts';
import { IMAGE_NAME } from '../../lab/e2e/images.ts';
import { watchRouting } from '../../lab/e2e/routing-changes.ts';
import { Site } from '../../lab/e2e/site.ts';
import { newNode, UNINITIALIZED_TAINT } from '../../lab/objects.ts';
import { eventually } from '../../lab/waits.ts';

export const PATIENT = { timeoutMs: 180_000 };
export const WAIT = ['--wait', '--timeout=240s'];

/** One site for a file whose tests are the steps of a story: after one fails, the rest are skipped. */
export async function useSite() {
  const site = new Site();
  afterAll(() => site.stop());
  await site.start();
  let failed = false;
  beforeEach(({ onTestFailed, skip }) => {
    skip(failed, 'an earlier step failed');
    onTestFailed(async () => {
      failed = true;
      await site.report();
    });
  });
  return site;
}

const WEB_SERVER = `
  const page = (client) => process.env.HOSTNAME + ' saw ' + client.replace('::ffff:', '');
  http.createServer((request, response) => response.end(page(request.socket.remoteAddress))).listen(8080);
  const udp = dgram.createSocket('udp6', (_, { port, address }) => udp.send(page(address), port, address)).bind(5353);`;

/** A Pod named `web` that answers TCP and UDP with its name and the client's address. The scheduler must place it. */
export async function startWebPod(tenant, node: string) {
  const container = {
    name: 'web',
    image: IMAGE_NAME,
    command: ['node', '-e', WEB_SERVER],
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, failureThreshold: 60 },
  };
  await apply(tenant, {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'web', labels: { app: 'web' } },
    spec: { containers: [container], nodeSelector: { 'kubernetes.io/hostname': node } },
  });
  await tenant.kubectl('wait pod/web --for=condition=Ready --timeout=180s');
}

/** Whether the API server gets an answer from the webhook, by a dry run that stores nothing. */
export async function webhookAnswers(tenant) {
  const node = {
    ...newNode('vm-1'),
    metadata: { name: 'probe', labels: { 'node.kubernetes.io/instance-id': 'vm-1' } },
  };
  return (await tenant.post('/api/v1/nodes?dryRun=All', node)).spec.providerID === 'kubevirt://vm-1';
}

/** Starts a VM's kubelet, and returns its Node as it was first stored. */
export async function joinAndSeeBirth(tenant, vm) {
  const { metadata } = JSON.parse((await tenant.kubectl('get --raw /api/v1/nodes')).stdout);
  vm.installCni();
  await vm.startKubelet('--cloud-provider=external');
  await vm.startProxy();
  const query = `watch=1&timeoutSeconds=1&resourceVersion=${metadata.resourceVersion}&fieldSelector=metadata.name=${vm.name}`;
  const first = await eventually(async () =>
    JSON.parse((await tenant.kubectl(`get --raw /api/v1/nodes?${query}`)).stdout.split('\n')[0]),
  );
  expect(first.type).toBe('ADDED');
  return first.object;
}

export function initialized(vm) {
  const taints = expect.not.arrayContaining([expect.objectContaining({ key: UNINITIALIZED_TAINT })]);
  return {
    metadata: { labels: { 'topology.kubernetes.io/zone': 'zone-a' } },
    spec: { providerID: `kubevirt://${vm.name}`, taints },
    status: { addresses: expect.arrayContaining([{ type: 'InternalIP', address: vm.addresses[0] }]) },
  };
}

/** The provider's Pods, without those on their way out. */
export async function providerPods(cluster, namespace = 'kube-system') {
  const { items } = await get(cluster, `pods --namespace=${namespace} --selector=app.kubernetes.io/name=underkube`);
  return items.filter(({ metadata }) => !metadata.deletionTimestamp);
}

/** Waits until a Service is served through its external address, on every path, and returns that address. */
export async function reachable(tenant, client, name: string) {
  const address = await tenant.address(name);
  await eventually(async () => {
    for (let count = 0; count < 20; count++) await client.get(address, { seconds: 2 });
  }, PATIENT);
  return address;
}

/**
 * Requests the page at `address` while `work` runs, and returns the requests that failed and the changes that were made
 * to the routing of existing Services in either cluster. A failure with no change points at the lab, not at underkube.
 */
export async function disruptionDuring({ tenant, infra }, client, address: string, work: () => Promise<unknown>) {
  const watching = new AbortController();
  try {
    const routingChanges = await watchRouting([tenant, infra], watching.signal);
    const { failures } = await client.during(address, work);
    return { failures, routingChanges: await routingChanges() };
  } finally {
    watching.abort();
  }
}

/** The kubeconfig of an account that the chart made with `remote`, by the manual's commands. Returns its path. */
export async function remoteKubeconfig(cluster, namespace: string, secret: string) {
  const object = `secret/${secret} --namespace=${namespace}`;
  await cluster.kubectl(`wait ${object} --for=jsonpath={.data.token} --timeout=180s`);
  const { stdout } = await cluster.kubectl(`get ${object} -o go-template-file=deploy/kubeconfig.template`);
  const file = cluster.server.files.write('kubeconfig', stdout);
  await cluster.kubectl(`--kubeconfig=${file} config set-cluster default --server=${cluster.server.url}`);
  return file;
}
