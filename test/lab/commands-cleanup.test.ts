import { expect, test, vi } from 'vitest';
import { allow } from '../../lab/grants.ts';
import { freePort } from '../../lab/ports.ts';
import { useLab } from '../../lab/vitest.ts';
import { eventually } from '../../lab/waits.ts';
import { loadBalancerName } from '../../src/cloud/load-balancers.ts';
import type { Cloud } from '../../src/cloud/provider.ts';
import { cleanUp } from '../../src/commands/cleanup/cleanup.ts';
import { infraOnly, operatorCommands, strayMirror } from '../support/commands.ts';

const lab = await useLab();
const { tenant, infra } = lab;
const { cleanup } = operatorCommands((args) => lab.launch(args));

/** The least that the command needs. */
const GRANTS = allow('list delete', 'services', true);

async function prepare(infraUser = GRANTS) {
  const { args, infraUser: user } = await lab.prepareKubevirt({ infraUser });
  return { args: infraOnly(args), user };
}

async function standing() {
  const all = await infra.services.list();
  return all.map(({ metadata }) => metadata.labels?.['cluster.x-k8s.io/tenant-service-name'] ?? metadata.name).sort();
}

async function heldMirror() {
  const { name } = (await strayMirror(lab, 'held', 'one')).metadata;
  await infra.services.patch(name, { metadata: { finalizers: ['example.com/allocator'] } });
  return {
    deleting: () =>
      eventually(async () => expect((await infra.services.get(name)).metadata.deletionTimestamp).toBeDefined()),
    release: () => infra.services.patch(name, { metadata: { finalizers: null } }),
  };
}

test("it lists by default, deletes with --yes, spares all that is not provably this cluster's, and can be run again", async () => {
  const product = await lab.deployKubevirt();
  await tenant.expose('web');
  const address = await tenant.address('web');
  await product.stop();
  await strayMirror(lab, 'go');
  await strayMirror(lab, 'unrelated', 'another-id', 'other-cluster');
  const labels = { 'cluster.x-k8s.io/cluster-name': 'my-cluster' };
  await infra.services.create({
    metadata: { name: 'my-cluster-lb', labels },
    spec: { type: 'LoadBalancer', ports: [{ port: 6443 }] },
  });
  const { args, user } = await prepare();

  const { code, stdout } = await lab.launch(['cleanup', ...args]).exited;
  expect(code).toBe(0);
  expect(stdout).toMatch(new RegExp(`default/web +${address} +${await tenant.identity()} +to remove$`, 'm'));
  expect(stdout).toContain('2 objects: 1 to remove, 1 kept. Nothing was deleted: add --yes to do it.');
  expect(user.writes()).toEqual([]);

  expect(await cleanup(...args, '--yes')).toMatchObject({
    code: 0,
    states: { 'default/web': 'removed', 'default/go': 'kept' },
  });
  expect(await standing()).toEqual(['go', 'my-cluster-lb', 'unrelated']);

  expect(await cleanup(...args, '--yes', '--include-unstamped')).toMatchObject({
    code: 0,
    states: { 'default/go': 'removed' },
  });
  expect(await cleanup(...args, '--yes', '--include-unstamped')).toMatchObject({ code: 0, objects: [] });
  expect(await standing()).toEqual(['my-cluster-lb', 'unrelated']);
});

test('a name that covers two tenants is refused until one is chosen', async () => {
  await Promise.all([strayMirror(lab, 'first', 'one'), strayMirror(lab, 'second', 'two'), strayMirror(lab, 'go')]);
  const { args } = await prepare();

  const refused = await cleanup(...args, '--yes', '--include-unstamped');
  expect([refused.code, refused.refusal]).toEqual([1, expect.stringMatching(/2 tenants: .*--tenant-id/)]);
  expect((await cleanup(...args, '--yes', '--tenant-id=neither')).code).toBe(0);
  expect(await standing()).toEqual(['first', 'go', 'second']);

  expect((await cleanup(...args, '--yes', '--tenant-id=two')).code).toBe(0);
  expect(await standing()).toEqual(['first', 'go']);
});

test('with a missing, empty or overridden name, or another mistake in its flags, it exits 2 and asks the infra nothing', async () => {
  const { args, user } = await prepare();
  const overriding = await lab.prepareKubevirt({
    infraUser: user,
    config: { infraLabels: { 'cluster.x-k8s.io/cluster-name': 'prod' } },
  });
  const unnamed = args.filter((arg) => !arg.startsWith('--cluster-name'));
  const cases: [string[], string][] = [
    [unnamed, '--cluster-name: required'],
    [[...args, '--cluster-name='], '--cluster-name: required'],
    [[...args, '--cluster-name=a,b!=c'], '--cluster-name: expected'],
    [[...args, '--tenant-id='], '--tenant-id: expected'],
    [[...args, '--include-machines'], 'needs infraID'],
    [[...args, `--kubeconfig=${lab.files.path('mistyped')}`], '--kubeconfig: '],
    [infraOnly(overriding.args), 'is for the cluster prod, not my-cluster'],
  ];

  for (const [given, problem] of cases) {
    const { code, stderr } = await lab.launch(['cleanup', ...given, '--yes']).exited;
    expect([code, stderr]).toEqual([2, expect.stringContaining(problem)]);
  }
  expect(user.requests()).toEqual([]);
});

test("with the controller's flags pasted, what a living tenant uses is kept, and removed once it no longer answers", async () => {
  const product = await lab.deployKubevirt();
  await tenant.expose('web');
  await tenant.address('web');
  await product.stop();
  await strayMirror(lab, 'orphan', await tenant.identity());
  const expired = lab.files.write('expired', tenant.server.kubeconfigText({ token: 'no-longer-valid' }));

  const unsure = await lab.launch(['cleanup', ...product.args, `--kubeconfig=${expired}`, '--yes']).exited;
  expect([unsure.code, unsure.stderr]).toEqual([1, expect.stringContaining('the tenant may still be there')]);
  const untrusting = await tenant.user(allow('list', 'services'), { ca: infra.server.authority.cert });
  expect(
    await lab.launch(['cleanup', ...product.args, `--kubeconfig=${untrusting.kubeconfig}`, '--yes']).exited,
  ).toMatchObject({ code: 1, stdout: '' });
  expect((await cleanup(...product.args, '--yes')).states).toEqual({
    'default/web': 'kept',
    'default/orphan': 'removed',
  });

  const gone = await cleanup(...product.args, `--master=https://127.0.0.1:${await freePort()}`, '--yes');
  expect([gone.states, gone.stderr]).toEqual([
    { 'default/web': 'removed' },
    expect.stringContaining('taken to be gone'),
  ]);
});

test('it waits for finalizers and shows progress, and leaves what appears meanwhile', async () => {
  const held = await heldMirror();
  const { args, user } = await prepare();

  const running = lab.launch(['cleanup', ...args, '--yes']);
  await held.deleting();
  await strayMirror(lab, 'newcomer', 'one');
  await running.until(() => running.stderr.includes('Removed 0 of 1 object'));
  expect(running.running).toBe(true);
  await held.release();

  expect(await running.exited).toMatchObject({ code: 0, stdout: expect.stringContaining('1 object: 1 removed.') });
  expect(await standing()).toEqual(['newcomer']);
  expect(user.writes()).toHaveLength(1);
});

test('when its time runs out or it is interrupted, it says what is left and exits 1', async () => {
  const held = await heldMirror();
  await strayMirror(lab, 'free', 'one');
  const { args } = await prepare();

  const running = lab.launch(['cleanup', ...args, '--yes']);
  await held.deleting();
  await eventually(async () => expect(await standing()).toEqual(['held']));
  running.signal('SIGINT');
  expect(await running.exited).toMatchObject({ code: 1, stdout: expect.stringContaining('1 removed, 1 not removed') });

  const late = await cleanup(...args, '--yes', '--timeout=500ms');
  expect(late).toMatchObject({
    code: 1,
    objects: [{ state: 'not removed', reason: expect.stringContaining('finalizer') }],
  });
});

test('a refused deletion is reported without waiting out the timeout', async () => {
  await strayMirror(lab, 'web', 'one');
  const { args } = await prepare(allow('list', 'services', true));

  expect(await cleanup(...args, '--yes')).toMatchObject({
    code: 1,
    objects: [{ state: 'not removed', reason: expect.stringContaining('forbidden') }],
  });
});

test('a Service that is made while the infra is being listed keeps its load balancer', async () => {
  const remove = vi.fn(async () => true);
  const list = async () => {
    const name = loadBalancerName(await tenant.expose('late'));
    return [{ name, description: name, tenant: 'one', addresses: [], remove }];
  };
  const cloud = { name: 'slow', scope: 'here', loadBalancers: { list } } as unknown as Cloud;
  const options = { yes: true, includeUnstamped: false, includeMachines: false, timeoutMs: 1000 };

  const { objects } = await cleanUp({ cloud, tenant: tenant.client }, options, () => {}, new AbortController().signal);

  expect([objects.map(({ state }) => state), remove.mock.calls]).toEqual([['kept'], []]);
});
