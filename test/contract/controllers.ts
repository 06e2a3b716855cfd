import { expect, test } from 'vitest';
import { taintsOf, UNINITIALIZED_TAINT } from '../../lab/objects.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import type { OpenHarness } from './harness.ts';
import { expectHeld, joined, runningCluster, served } from './steps.ts';

export function controllersContract(open: OpenHarness): void {
  test('service alone serves Services, and neither initializes nor deletes a Node', async () => {
    const cloud = await open();
    const { tenant } = cloud;
    const [newcomer, doomed] = [await cloud.addMachine('worker-2'), await cloud.addMachine('worker-3')];
    const { product } = await runningCluster(cloud);
    await joined(tenant, doomed);
    await product.stop();
    await cloud.destroyMachine(doomed.name);
    const machineless = await tenant.setReady(doomed.name, false);

    await cloud.deploy(['--controllers=service']);

    const born = await tenant.join(newcomer.name);
    expect(taintsOf(born)).toContain(UNINITIALIZED_TAINT);
    const web = await served(cloud, 'web');
    await expectHeld(cloud, [web.held]);
    await eventually(() => cloud.admits(web.address, cloud.clients[0]));
    await consistently(
      async () => {
        for (const node of [born, machineless]) expect(await tenant.nodes.get(node.metadata.name)).toEqual(node);
      },
      { forMs: 500 },
    );
  });

  test('the Node controllers alone initialize and delete Nodes, and leave Services alone', async () => {
    const cloud = await open();
    const { tenant } = cloud;
    const [survivor, doomed] = [await cloud.addMachine('worker-1'), await cloud.addMachine('worker-2')];
    await cloud.deploy(['--controllers=cloud-node,cloud-node-lifecycle']);

    const web = await tenant.expose('web');
    await joined(tenant, survivor);
    await joined(tenant, doomed);
    await cloud.destroyMachine(doomed.name);
    await tenant.setReady(doomed.name, false);
    await eventually(async () => expect(await tenant.nodes.find(doomed.name)).toBeUndefined());

    // The webhook would have added these as the Service was created.
    expect([web.metadata.finalizers, web.metadata.annotations]).toEqual([undefined, undefined]);
    await consistently(async () => expect(await tenant.services.get('web')).toEqual(web), { forMs: 500 });
    expect(await cloud.loadBalancers()).toEqual([]);
  });

  test('a repeated flag adds to the earlier one', async () => {
    const cloud = await open();
    const machine = await cloud.addMachine('worker-1');

    await cloud.deploy(['--controllers=cloud-node', '--controllers=service']);

    await joined(cloud.tenant, machine);
    const { held } = await served(cloud, 'web');
    expect(await cloud.loadBalancers()).toMatchObject([{ name: held.name }]);
  });
}
