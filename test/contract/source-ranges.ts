import { expect, test } from 'vitest';
import { addressesOf } from '../../lab/objects.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import type { CloudHarness, OpenHarness } from './harness.ts';
import { runningCluster, served } from './steps.ts';

const LEGACY_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';

/** The API server takes an octet with a leading zero. We refuse it, because some programs read such an octet as octal. */
const UNREADABLE = '010.0.0.0/8';

export function sourceRangeContract(open: OpenHarness): void {
  test('they hold on a new load balancer, and follow an edit, the legacy annotation and their removal', async () => {
    const cloud = await open();
    const { services } = cloud.tenant;
    const [first, second] = cloud.clients;
    await runningCluster(cloud);

    const { address } = await served(cloud, 'web', { loadBalancerSourceRanges: [`${first}/32`] });
    expect(await cloud.admits(address, second)).toBe(false);
    await expectAdmitted(cloud, address, [first]);

    await services.patch('web', { spec: { loadBalancerSourceRanges: [`${second}/32`] } });
    await expectAdmitted(cloud, address, [second]);

    await services.patch('web', {
      metadata: { annotations: { [LEGACY_ANNOTATION]: `${first}/32` } },
      spec: { loadBalancerSourceRanges: null },
    });
    await expectAdmitted(cloud, address, [first]);

    await services.patch('web', { metadata: { annotations: { [LEGACY_ANNOTATION]: null } } });
    await expectAdmitted(cloud, address, [first, second]);
    expect(await cloud.tenant.address('web')).toBe(address);
  });

  test('an unreadable entry makes no new load balancer until it is corrected', async () => {
    const cloud = await open();
    const { tenant } = cloud;
    const [first] = cloud.clients;
    await runningCluster(cloud);

    await tenant.expose('web', { loadBalancerSourceRanges: [`${first}/32`, UNREADABLE] });

    expect((await tenant.event('web', 'InvalidSourceRange')).message).toContain(UNREADABLE);
    await expectCondition(cloud, 'False', 'InvalidSourceRange');
    await consistently(async () => expect(await cloud.loadBalancers()).toEqual([]), { forMs: 500 });
    expect(addressesOf(await tenant.services.get('web'))).toEqual([]);

    await tenant.services.patch('web', { spec: { loadBalancerSourceRanges: [`${first}/32`] } });
    await expectAdmitted(cloud, await tenant.address('web'), [first]);
    await expectCondition(cloud, 'True', 'Provisioned');
  });

  test('with an unreadable entry, an existing load balancer keeps its address and admits only the other entries', async () => {
    const cloud = await open();
    const { tenant } = cloud;
    const [first, second] = cloud.clients;
    await runningCluster(cloud);
    const { address, held } = await served(cloud, 'web');
    await expectAdmitted(cloud, address, [first, second]);

    await tenant.services.patch('web', { spec: { loadBalancerSourceRanges: [UNREADABLE, `${first}/32`] } });
    await expectAdmitted(cloud, address, [first]);
    await expectCondition(cloud, 'True', 'InvalidSourceRange');

    await tenant.services.patch('web', { spec: { loadBalancerSourceRanges: [UNREADABLE] } });
    await expectAdmitted(cloud, address, []);
    expect(addressesOf(await tenant.services.get('web'))[0]).toBe(address);
    expect(await cloud.loadBalancers()).toMatchObject([
      { name: held.name, addresses: expect.arrayContaining([address]) },
    ]);

    await tenant.services.patch('web', { spec: { loadBalancerSourceRanges: [`${second}/32`] } });
    await expectAdmitted(cloud, address, [second]);
    await expectCondition(cloud, 'True', 'Provisioned');
  });
}

export function unenforceableRangeContract(open: OpenHarness): void {
  test.each([
    { entry: 'a range', range: '192.0.2.0/24' },
    { entry: 'an unreadable entry', range: UNREADABLE },
  ])('$entry that cannot be enforced makes no load balancer until it is removed', async ({ range }) => {
    const cloud = await open();
    await runningCluster(cloud);

    await cloud.tenant.expose('web', { loadBalancerSourceRanges: [range] });

    await expectCondition(cloud, 'False', expect.stringContaining('SourceRange'));
    expect(await cloud.loadBalancers()).toEqual([]);

    await cloud.tenant.services.patch('web', { spec: { loadBalancerSourceRanges: null } });
    await expectAdmitted(cloud, await cloud.tenant.address('web'), [...cloud.clients]);
  });

  test('a range that cannot be enforced shuts an existing load balancer, which keeps its address', async () => {
    const cloud = await open();
    const { services } = cloud.tenant;
    await runningCluster(cloud);
    const { address } = await served(cloud, 'web');

    await services.patch('web', { spec: { loadBalancerSourceRanges: [`${cloud.clients[0]}/32`] } });
    await expectAdmitted(cloud, address, []);

    await services.patch('web', { spec: { loadBalancerSourceRanges: null } });
    await expectAdmitted(cloud, address, [...cloud.clients]);
    expect(await cloud.tenant.address('web')).toBe(address);
  });
}

/** Waits until, of the harness's clients, exactly these get through. */
async function expectAdmitted(cloud: CloudHarness, address: string, wanted: string[]): Promise<void> {
  await eventually(async () => {
    const verdicts = await Promise.all(cloud.clients.map((client) => cloud.admits(address, client)));
    expect(cloud.clients.filter((_, at) => verdicts[at])).toEqual(wanted);
  });
}

async function expectCondition({ tenant }: CloudHarness, status: string, reason: string): Promise<void> {
  await eventually(async () =>
    expect((await tenant.services.get('web')).status?.conditions).toContainEqual(
      expect.objectContaining({ type: 'underkube.io/Ready', status, reason }),
    ),
  );
}
