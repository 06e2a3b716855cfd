import { expect, onTestFinished, test } from 'vitest';
import { linkTo } from '../../lab/faults/link.ts';
import { leads, SHORT_LEASE } from '../../lab/faults/replicas.ts';
import { INFRA_GRANTS, TENANT_GRANTS } from '../../lab/grants.ts';
import { addressesOf, taintsOf, UNINITIALIZED_TAINT } from '../../lab/objects.ts';
import { useLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { readyCondition } from '../../src/plans/service-status.ts';
import { LEASES } from '../../src/kube/resources.ts';
import { pause } from '../../src/lib/time.ts';

const lab = await useLab();
const { tenant, infra } = lab;

async function throughProxies(options = {}) {
  const [near, far] = [await linkTo(tenant, TENANT_GRANTS.full), await linkTo(infra, INFRA_GRANTS.full)];
  onTestFinished(() => [near, far].forEach((link) => link.close()));
  const product = await lab.deployKubevirt({ ...options, tenantUser: near.user, infraUser: far.user });
  return { product, near, far };
}

const condition = async (name: string) => readyCondition(await tenant.services.get(name));
const lease = () => tenant.client.api(LEASES, 'kube-system').get('cloud-controller-manager');
const isWatch = ({ url }) => url.includes('watch=');

test('with the infra unreachable, requests back off, the process stays up, and Services say why', async () => {
  await infra.addMachine('worker-1');
  const { product, far } = await throughProxies();
  await tenant.expose('old');
  const address = await tenant.address('old');

  const mend = far.proxy.inject('reset');
  await tenant.services.patch('old', { spec: { ports: [{ port: 81 }] } });
  await tenant.expose('new');
  for (const name of ['old', 'new']) {
    await eventually(async () => expect((await condition(name))?.message).toContain('no reply from the infra'));
    await tenant.event(name, 'SyncFailed');
  }
  await pause(3_000);
  const before = far.proxy.requests.length;
  await pause(3_000);

  // The watches and the two Services are each now seconds between tries. Without back-off there would be hundreds.
  expect(far.proxy.requests.length - before).toBeLessThan(30);
  expect(product.process.running).toBe(true);
  expect(addressesOf(await tenant.services.get('old'))).toEqual([address]);
  mend();
  for (const name of ['old', 'new']) await eventually(async () => (await condition(name))?.reason === 'Provisioned');
});

test('a 429 is not asked again before its Retry-After, by a write or by a watch', async () => {
  const { far } = await throughProxies();
  await tenant.expose('first');
  await tenant.address('first');
  const since = performance.now();

  far.proxy.inject('429');
  far.proxy.inject('reset', isWatch)();
  await tenant.expose('second');

  const isCreate = ({ method, url }) => method === 'POST' && url.endsWith('/services');
  const isVmiWatch = (one) => isWatch(one) && one.url.includes('virtualmachineinstances');
  for (const matches of [isCreate, isVmiWatch]) {
    const tries = () => far.proxy.requests.filter((one) => one.at > since && matches(one));
    await eventually(() => tries().length >= 2);
    expect(tries()[1]!.at - tries()[0]!.at).toBeGreaterThan(950);
  }
});

test('a leader that wakes after losing its Lease writes nothing, and leads again when its turn comes', async () => {
  await infra.addMachine('worker-1');
  const { product: first, near, far } = await throughProxies({ flags: SHORT_LEASE });
  await tenant.expose('old');
  await tenant.address('old');
  await tenant.event('old', 'EnsuredLoadBalancer');
  await eventually(() => leads(first.process));
  // It freezes with a reply on its way, and with more work to follow that.
  const unhook = far.proxy.onWrite(() => first.process.signal('SIGSTOP'));
  await tenant.expose('web', { externalTrafficPolicy: 'Local' });
  await eventually(async () => (await infra.services.list()).length === 2);
  const second = await lab.deployKubevirt({ infraUser: INFRA_GRANTS.full });
  unhook();
  await tenant.services.patch('old', { spec: { ports: [{ port: 81 }] } });
  await tenant.join('worker-1');
  const writes = () => [near, far].flatMap(({ proxy }) => proxy.writes()).map(({ method, url }) => `${method} ${url}`);
  const before = writes();

  first.process.signal('SIGCONT');

  await eventually(() => !leads(first.process));
  await consistently(() => expect(writes()).toEqual(before));
  await second.stop();
  await tenant.expose('later');
  await tenant.address('later');
});

test('a Service whose finalizer is stripped while its removal fails loses its mirror before the next sweep', async () => {
  const { product, far } = await throughProxies();
  const { metadata } = await tenant.expose('web');
  await tenant.address('web');
  await eventually(() => far.proxy.requests.filter(({ url }) => /\/services\?.*limit=/.test(url)).length > 1);
  const mend = far.proxy.inject('5xx', ({ method }) => method === 'DELETE');
  await tenant.services.delete(metadata);
  await eventually(async () => (await condition('web'))?.reason === 'SyncFailed');

  await tenant.services.patch('web', { metadata: { finalizers: null } });

  await product.process.logged('removing an orphan');
  mend();
  await eventually(async () => expect(await infra.services.list()).toEqual([]));
});

test('SIGTERM releases the Lease, and a standby takes over without waiting for it to expire', async () => {
  const flags = ['--leader-elect-lease-duration=1h', '--leader-elect-retry-period=100ms'];
  const first = await lab.deployKubevirt({ flags });
  const second = await lab.deployKubevirt({ flags, wait: false });
  const holder = (await lease()).spec?.holderIdentity;
  await eventually(() => second.tenantUser.requests().filter(({ resource }) => resource === 'leases').length > 2);
  expect(leads(second.process)).toBe(false);

  await first.stop();

  await second.process.logged('leading');
  expect((await lease()).spec?.holderIdentity).not.toBe(holder);
  await tenant.expose('web');
  await tenant.address('web');
});

test('when the infra hangs, the webhook admits a Node unchanged within its budget, and the controller catches up', async () => {
  const { product, far } = await throughProxies({ webhook: true });
  const mend = far.proxy.inject('hang');
  await infra.addMachine('worker-1');

  const node = await tenant.join('worker-1');

  expect(taintsOf(node)).toContain(UNINITIALIZED_TAINT);
  expect(node.spec?.providerID).toBeUndefined();
  await product.process.logged('admitted unchanged', { error: 'the lookup took more than 1000 ms' });
  mend();
  await eventually(async () => (await tenant.nodes.get('worker-1')).spec?.providerID === 'kubevirt://worker-1');
});

test('watches that die in silence are given up within a minute, and nothing that they missed is lost', async () => {
  await infra.addMachine('worker-1');
  const { near, far } = await throughProxies();
  await tenant.join('worker-1');
  await tenant.expose('old');
  await tenant.address('old');
  const since = performance.now();
  // These are never ended, so only the product can give the watches up.
  for (const { proxy } of [near, far]) proxy.inject('half-open', ({ at }) => at < since);

  await tenant.expose('web');
  await infra.haltMachine('worker-1');
  await tenant.setReady('worker-1', false);

  await consistently(async () => expect(await condition('web')).toBeUndefined());
  const recovered = async () => {
    expect(addressesOf(await tenant.services.get('web'))).toHaveLength(1);
    expect(taintsOf(await tenant.nodes.get('worker-1'))).toContain('node.cloudprovider.kubernetes.io/shutdown');
  };
  await eventually(recovered, { timeoutMs: 75_000 });
});
