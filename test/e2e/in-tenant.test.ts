import { chmodSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { addCertManager, apply, get, issue } from '../../lab/e2e/add-ons.ts';
import { IMAGE, IMAGE_NAME } from '../../lab/e2e/images.ts';
import { addressesOf, CLEANUP_FINALIZER } from '../../lab/objects.ts';
import { Authority } from '../../lab/pki.ts';
import { run } from '../../lab/processes.ts';
import { program } from '../../lab/programs.ts';
import { eventually } from '../../lab/waits.ts';
import { helm } from '../../scripts/chart.ts';
import {
  disruptionDuring,
  initialized,
  joinAndSeeBirth,
  PATIENT,
  providerPods,
  reachable,
  remoteKubeconfig,
  startWebPod,
  useSite,
  WAIT,
  webhookAnswers,
} from './steps.ts';

const site = await useSite();
const { tenant, infra } = site.lab;
const [vm1, vm2] = [await site.addVm('vm-1'), await site.addVm('vm-2')];
const [alice, bob] = [await site.addClient('alice'), await site.addClient('bob')];
const authority = await Authority.create('webhook-ca');
const web = { selector: { app: 'web' }, ports: [{ port: 80, targetPort: 8080 }] };
const localWeb = { ...web, externalTrafficPolicy: 'Local' };
let infraKubeconfig: string;

const upgrade = (values) =>
  helm('upgrade', values, { kubeconfig: tenant.kubeconfig, flags: ['--reuse-values', ...WAIT] });
const leaseHolder = async () =>
  (await get(tenant, 'lease cloud-controller-manager --namespace=kube-system')).spec.holderIdentity;
const vmOf = (pod) => [vm1, vm2].find(({ name }) => name === pod.spec.nodeName)!;
/** The plain manifests' placeholders, replaced as the manual says. */
const filledIn = (text: string) =>
  text.replaceAll('my-namespace', infra.namespace).replaceAll(/(?<=image: "?)underkube:[\w.-]+/g, IMAGE_NAME);

test('one helm install initializes the first Node, which has no address, no CNI and no certificate', async () => {
  await apply(infra, await helm('template', { remote: 'infra' }, { namespace: infra.namespace }));
  infraKubeconfig = readFileSync(await remoteKubeconfig(infra, infra.namespace, 'underkube-token'), 'utf8');
  await vm1.startKubelet('--cloud-provider=external');
  await vm1.startProxy();
  await tenant.kubectl('label node vm-1 node-role.kubernetes.io/control-plane=');
  expect((await tenant.nodes.get('vm-1')).spec.providerID).toBeUndefined();

  const values = { clusterName: 'my-cluster', cloudConfig: { kubeconfig: infraKubeconfig }, image: IMAGE };
  await helm('install', values, { kubeconfig: tenant.kubeconfig, flags: WAIT });

  await eventually(async () => expect(await tenant.nodes.get('vm-1')).toMatchObject(initialized(vm1)), PATIENT);
  const { conditions } = (await tenant.nodes.get('vm-1')).status;
  expect(conditions).toContainEqual(expect.objectContaining({ type: 'Ready', status: 'False' }));
  expect(await providerPods(tenant)).toHaveLength(2);
});

test('a rolling update completes on that single Node', async () => {
  await upgrade({ podAnnotations: { revision: 'second' } });

  const pods = await providerPods(tenant);
  expect(pods.map(({ metadata }) => metadata.annotations.revision)).toEqual(['second', 'second']);
  expect(pods.flatMap(({ status }) => status.containerStatuses.map((each) => each.restartCount))).toEqual([0, 0, 0, 0]);
});

test('once the certificate arrives, with no restart, the second Node is born initialized', async () => {
  const names = async () => (await providerPods(tenant)).map(({ metadata }) => metadata.name);
  const before = await names();
  vm1.installCni();
  await addCertManager(tenant);
  await upgrade({ webhook: { certManager: true } });
  await issue(tenant, 'kube-system', 'underkube-webhook', authority);
  await eventually(() => webhookAnswers(tenant), PATIENT);

  expect(await joinAndSeeBirth(tenant, vm2)).toMatchObject(initialized(vm2));
  expect(await names()).toEqual(before);
});

test("after kubectl expose, a client gets the Pod's page through the external IP", async () => {
  await startWebPod(tenant, 'vm-2');
  await tenant.kubectl('expose pod web --port=80 --target-port=8080 --type=LoadBalancer');

  expect(await alice.get(await reachable(tenant, alice, 'web'))).toMatch(/^web saw /);
});

test('a request that comes before its address is served does not spoil a later one from the same port', async () => {
  // The port is below the ephemeral range, so no other request uses it.
  const [address, sourcePort] = ['198.18.200.1', 20_000];
  await expect(alice.get(address, { sourcePort })).rejects.toMatchObject({ code: 7 });

  await tenant.expose('chosen', { ...web, loadBalancerIP: address });
  expect(await reachable(tenant, alice, 'chosen')).toBe(address);

  expect(await alice.get(address, { sourcePort })).toMatch(/^web saw /);
});

test('a source range lets one client in and keeps another out', async () => {
  await tenant.expose('private', { ...web, loadBalancerSourceRanges: [`${alice.addresses[0]}/32`] });
  const address = await reachable(tenant, alice, 'private');

  await expect(bob.get(address, { seconds: 3 })).rejects.toMatchObject({ code: 28 });
  expect(await bob.get(await tenant.address('web'))).toMatch(/^web saw /);
});

test("with the Local policy and a Pod on one Node of two, no request fails and the Pod sees the client's address", async () => {
  await tenant.expose('local', localWeb);

  const { pages, failures } = await alice.during(await reachable(tenant, alice, 'local'));

  expect(failures).toEqual([]);
  expect(new Set(pages)).toEqual(new Set([`web saw ${alice.addresses[0]}`]));
});

test('TCP and UDP both work over IPv4 and IPv6', async () => {
  const ports = [
    { name: 'tcp', port: 80, targetPort: 8080 },
    { name: 'udp', port: 53, targetPort: 5353, protocol: 'UDP' },
  ];
  await tenant.expose('dual', { ...web, ports, ipFamilyPolicy: 'RequireDualStack' });
  await eventually(async () => expect(addressesOf(await tenant.services.get('dual'))).toHaveLength(2));
  const [v4, v6] = addressesOf(await tenant.services.get('dual'));

  for (const [address, page] of [
    [v4, /^web saw 10\./],
    [v6, /^web saw fd00:/],
  ]) {
    await eventually(async () => expect(await alice.get(address, { seconds: 2 })).toMatch(page), PATIENT);
    await eventually(async () => expect(await alice.ask(address, 53)).toMatch(page), PATIENT);
  }
});

test("under the chart's RBAC, /metrics admits only an account that may read it", async () => {
  await tenant.kubectl('create serviceaccount prometheus');
  const token = async (account: string) => (await tenant.kubectl(`create token ${account}`)).stdout.trim();
  await tenant.grant('system:serviceaccount:default:prometheus', [{ nonResourceURLs: ['/metrics'], verbs: ['get'] }]);
  const scrape = (bearer: string, port: number) =>
    vm1.machine.run('curl', '-ksS', '--fail', '--oauth2-bearer', bearer, `https://${vm1.addresses[0]}:${port}/metrics`);

  for (const port of [10258, 10261]) {
    expect(await scrape(await token('prometheus'), port)).toContain('underkube_api_requests_total');
    await expect(scrape(await token('default'), port)).rejects.toThrow('403');
  }
});

test('no request fails while the leader is killed and another takes over', async () => {
  const address = await tenant.address('local');
  const holder = await leaseHolder();
  // A log line starts with its time.
  const ledSince = (pod) =>
    vmOf(pod)
      .logs(pod.metadata.name)
      .match(/^.*"leading"/gm)
      ?.at(-1) ?? '';
  const [leader] = (await providerPods(tenant)).toSorted((a, b) => ledSince(b).localeCompare(ledSince(a)));

  const disruption = await disruptionDuring(site.lab, alice, address, async () => {
    await vmOf(leader).kill(leader.status.containerStatuses.find(({ name }) => name === 'controller').containerID);
    await eventually(async () => (await leaseHolder()) !== holder, PATIENT);
    // The new leader can serve a Local Service only once it has every cache that it needs for the older Services.
    await tenant.expose('after-kill', localWeb);
    await reachable(tenant, bob, 'after-kill');
  });

  expect(disruption).toEqual({ failures: [], routingChanges: [] });
  expect(await tenant.address('local')).toBe(address);
});

test('no request fails while the chart is upgraded, the addresses stay, and the replicas spread', async () => {
  const address = await tenant.address('web');

  const disruption = await disruptionDuring(site.lab, alice, address, async () => {
    await upgrade({ podAnnotations: { revision: 'third' } });
    await tenant.expose('after-upgrade', localWeb);
    await reachable(tenant, bob, 'after-upgrade');
  });

  expect(disruption).toEqual({ failures: [], routingChanges: [] });
  expect(await tenant.address('web')).toBe(address);
  expect((await providerPods(tenant)).map(({ spec }) => spec.nodeName).toSorted()).toEqual(['vm-1', 'vm-2']);
  await eventually(() => webhookAnswers(tenant));
});

test("after helm uninstall traffic still flows, and the manual's one step frees a Service", async () => {
  const env = { KUBECONFIG: tenant.kubeconfig };
  await run(await program('helm'), ['uninstall', 'underkube', '--namespace=kube-system'], { env });
  await tenant.kubectl('wait pods --for=delete --namespace=kube-system --all --timeout=180s');
  expect(await alice.get(await tenant.address('web'))).toMatch(/^web saw /);
  await tenant.kubectl('delete service after-kill --wait=false');
  expect((await tenant.services.get('after-kill')).metadata.finalizers).toEqual([CLEANUP_FINALIZER]);

  const [, patch] = readFileSync('docs/install.md', 'utf8').match(/-p '(.*deleteFromPrimitiveList.*)'/)!;
  await tenant.kubectl(['patch', 'service', 'after-kill', '-p', patch]);

  expect(await tenant.services.find('after-kill')).toBeUndefined();
});

test('the plain DaemonSet runs on control plane Nodes and serves', async () => {
  const file = site.lab.files.write('kubeconfig', infraKubeconfig);
  await tenant.kubectl(`create secret generic underkube-infra --namespace=kube-system --from-file=${file}`);
  const manifests = filledIn((await tenant.kubectl('kustomize deploy/manifests/in-tenant/tenant-daemonset')).stdout);
  await apply(tenant, manifests);

  await tenant.expose('by-daemonset', web);

  await eventually(() => tenant.address('by-daemonset'), PATIENT);
  expect((await providerPods(tenant)).map(({ spec }) => spec.nodeName)).toEqual(['vm-1']);
  await tenant.kubectl('delete --namespace=kube-system --cascade=foreground -f -', manifests);
});

test("the static Pod serves from files that the image's user can read, and fills in caBundle", async () => {
  await tenant.kubectl('apply --namespace=kube-system -k deploy/manifests/static-pod/tenant');
  const { cert, key } = await authority.issue({ name: 'underkube' });
  const files = {
    'cloud-config': stringify({ kubeconfig: infraKubeconfig }),
    'tenant-kubeconfig': readFileSync((await tenant.user([], { name: 'underkube' })).kubeconfig, 'utf8'),
    'tls.crt': cert,
    'tls.key': key,
    'ca.crt': authority.cert,
  };
  for (const [name, text] of Object.entries(files)) chmodSync(vm2.write(`underkube/${name}`, text), 0o400);
  await run('chown', ['-R', '65532', vm2.path('underkube')]);
  // The machines share /etc.
  const pod = filledIn(readFileSync('deploy/manifests/static-pod/pod.yaml', 'utf8'));
  vm2.write('manifests/underkube.yaml', pod.replace('path: /etc/underkube,', `path: ${vm2.path('underkube')},`));

  await tenant.expose('by-static-pod', web);

  await eventually(() => tenant.address('by-static-pod'), PATIENT);
  await tenant.kubectl('wait pod/underkube-vm-2 --for=create --namespace=kube-system --timeout=180s');
  await eventually(async () => {
    const { webhooks } = await get(tenant, 'mutatingwebhookconfiguration underkube');
    expect(atob(webhooks[0].clientConfig.caBundle)).toContain(authority.cert.trim());
  });
});
