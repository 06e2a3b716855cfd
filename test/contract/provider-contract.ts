import { describe, expect, test } from 'vitest';
import { addressesOf, CLEANUP_FINALIZER, SHUTDOWN_TAINT, taintsOf, UNINITIALIZED_TAINT } from '../../lab/objects.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { controllersContract } from './controllers.ts';
import type { OpenHarness } from './harness.ts';
import { sourceRangeContract, unenforceableRangeContract } from './source-ranges.ts';
import { expectHeld, expectInitialized, joined, runningCluster, served } from './steps.ts';

/**
 * What every cloud must do, seen from outside the built product. `open` is called at the start of each test.
 * `enforcesRanges` is false for an infra that has no way to restrict clients.
 */
export function providerContract(cloud: string, open: OpenHarness, { enforcesRanges = true } = {}): void {
  describe(`${cloud}: Nodes`, () => {
    nodeContract(open);
  });
  describe(`${cloud}: Services`, () => {
    serviceContract(open);
  });
  describe(`${cloud}: source ranges`, () => {
    if (enforcesRanges) sourceRangeContract(open);
    else unenforceableRangeContract(open);
  });
  describe(`${cloud}: --controllers`, () => {
    controllersContract(open);
  });
}

function nodeContract(open: OpenHarness): void {
  test('a Node that joins is initialized from its machine', async () => {
    const cloud = await open();
    const machine = await cloud.addMachine('worker-1');
    await cloud.deploy();

    const born = await cloud.tenant.join(machine.name);

    expect(taintsOf(born).includes(UNINITIALIZED_TAINT)).toBe(!cloud.webhook);
    await eventually(async () =>
      expectInitialized(cloud.webhook ? born : await cloud.tenant.nodes.get(machine.name), machine),
    );
  });

  test('a Node that joined before the product started is initialized', async () => {
    const cloud = await open();
    const machine = await cloud.addMachine('worker-1');
    expect(taintsOf(await cloud.tenant.join(machine.name))).toContain(UNINITIALIZED_TAINT);

    await cloud.deploy();

    await eventually(async () => expectInitialized(await cloud.tenant.nodes.get(machine.name), machine));
  });

  test('a halted machine keeps its Node, with the shutdown taint until it is Ready again', async () => {
    const cloud = await open();
    const { tenant } = cloud;
    const { name } = await runningCluster(cloud);
    const { uid } = (await tenant.nodes.get(name)).metadata;

    await cloud.haltMachine(name);
    await tenant.setReady(name, false);
    await eventually(async () => expect(taintsOf(await tenant.nodes.get(name))).toContain(SHUTDOWN_TAINT));

    await cloud.startMachine(name);
    await tenant.setReady(name, true);
    await eventually(async () => expect(taintsOf(await tenant.nodes.get(name))).not.toContain(SHUTDOWN_TAINT));
    expect((await tenant.nodes.get(name)).metadata.uid).toBe(uid);
  });

  test('a Node whose machine is gone is deleted once it is not Ready, and one whose machine runs is kept', async () => {
    const cloud = await open();
    const { tenant } = cloud;
    const doomed = await cloud.addMachine('worker-2');
    const survivor = await runningCluster(cloud);
    await joined(tenant, doomed);
    await tenant.setReady(survivor.name, false);

    await cloud.destroyMachine(doomed.name);
    await consistently(() => tenant.nodes.get(doomed.name), { forMs: 500 });
    await tenant.setReady(doomed.name, false);

    await eventually(async () => expect(await tenant.nodes.find(doomed.name)).toBeUndefined());
    expect(taintsOf(await tenant.nodes.get(survivor.name))).not.toContain(SHUTDOWN_TAINT);
  });

  test('Nodes with a foreign or an empty providerID are left alone', async () => {
    const cloud = await open();
    const { tenant } = cloud;
    const [namesake, witness] = [await cloud.addMachine('worker-2'), await cloud.addMachine('worker-3')];
    await runningCluster(cloud);
    const strangers = [
      await tenant.join(namesake.name, { ready: false, providerID: 'aws:///eu-west-1a/i-0123456789' }),
      await tenant.join('elsewhere', {
        ready: false,
        uninitialized: false,
        providerID: 'gce://project/zone/elsewhere',
      }),
      await tenant.join('bare-metal', { ready: false, uninitialized: false }),
    ];
    expect(taintsOf(strangers[0]!)).toContain(UNINITIALIZED_TAINT);

    // A later Node that is deleted shows that the product has looked at the earlier ones.
    await joined(tenant, witness);
    await cloud.destroyMachine(witness.name);
    await tenant.setReady(witness.name, false);
    await eventually(async () => expect(await tenant.nodes.find(witness.name)).toBeUndefined());

    await consistently(
      async () => {
        for (const node of strangers) expect(await tenant.nodes.get(node.metadata.name)).toEqual(node);
      },
      { forMs: 500 },
    );
  });
}

function serviceContract(open: OpenHarness): void {
  test('a Service gets the address of its load balancer, the finalizer and a true Ready condition', async () => {
    const cloud = await open();
    await runningCluster(cloud);

    const web = await served(cloud, 'web');

    expect(web.service.metadata.finalizers).toContain(CLEANUP_FINALIZER);
    expect(web.service.status?.conditions).toContainEqual(
      expect.objectContaining({ type: 'underkube.io/Ready', status: 'True' }),
    );
    await expectHeld(cloud, [web.held]);
  });

  test('two Services get different addresses', async () => {
    const cloud = await open();
    await runningCluster(cloud);

    const [web, api] = await Promise.all([served(cloud, 'web'), served(cloud, 'api')]);

    expect(web.address).not.toBe(api.address);
    await expectHeld(cloud, [web.held, api.held]);
  });

  test('an edit of ports reaches the load balancer and keeps the address', async () => {
    const cloud = await open();
    await runningCluster(cloud);
    const web = await served(cloud, 'web');

    const ports = [
      { name: 'https', port: 443 },
      { name: 'alternate', port: 8080 },
    ];
    await cloud.tenant.services.patch('web', { spec: { ports } });

    await expectHeld(cloud, [{ ...web.held, ports: [443, 8080] }]);
    expect(await cloud.tenant.address('web')).toBe(web.address);
  });

  test('a restart keeps the address, and applies an edit made meanwhile', async () => {
    const cloud = await open();
    const { product } = await runningCluster(cloud);
    const web = await served(cloud, 'web');

    await product.stop();
    await expectHeld(cloud, [web.held]);
    await cloud.tenant.services.patch('web', { spec: { ports: [{ port: 81 }] } });
    await product.start();

    await expectHeld(cloud, [{ ...web.held, ports: [81] }]);
    expect(await cloud.tenant.address('web')).toBe(web.address);
  });

  test.each([
    { when: 'runs', down: false },
    { when: 'is down', down: true },
  ])('a deletion or a change of type while the product $when removes that load balancer alone', async ({ down }) => {
    const cloud = await open();
    const { services } = cloud.tenant;
    const { product } = await runningCluster(cloud);
    const [kept, deleted] = await Promise.all(['kept', 'deleted', 'retyped'].map((name) => served(cloud, name)));

    if (down) await product.stop();
    await services.delete(deleted!.service.metadata);
    await services.patch('retyped', { spec: { type: 'ClusterIP' } });
    if (down) await product.start();

    await eventually(async () => {
      expect(await services.find('deleted')).toBeUndefined();
      expect((await services.get('retyped')).metadata.finalizers).toBeUndefined();
    });
    // The finalizer may go only after the load balancer has, so this is not waited for.
    expect((await cloud.loadBalancers()).map(({ name }) => name)).toEqual([kept!.held.name]);
    expect(addressesOf(await services.get('retyped'))).toEqual([]);
    expect(await cloud.tenant.address('kept')).toBe(kept!.address);
  });

  test('a Service of a foreign class is ignored', async () => {
    const cloud = await open();
    await runningCluster(cloud);

    const foreign = await cloud.tenant.expose('foreign', { loadBalancerClass: 'example.com/other' });
    const web = await served(cloud, 'web');

    await expectHeld(cloud, [web.held]);
    expect(foreign.metadata.finalizers).toBeUndefined();
    await consistently(async () => expect(await cloud.tenant.services.get('foreign')).toEqual(foreign), { forMs: 500 });
  });

  test('a load balancer whose Service went without its finalizer is collected at start', async () => {
    const cloud = await open();
    const { product } = await runningCluster(cloud);
    const [kept, orphaned] = await Promise.all([served(cloud, 'kept'), served(cloud, 'orphaned')]);
    await product.stop();
    await cloud.tenant.services.delete(orphaned.service.metadata);
    await cloud.tenant.services.patch('orphaned', { metadata: { finalizers: null } });
    expect(await cloud.tenant.services.find('orphaned')).toBeUndefined();
    await expectHeld(cloud, [kept.held, orphaned.held]);

    await product.start();

    await expectHeld(cloud, [kept.held]);
  });
}
