import { expect, test } from 'vitest';
import { eventually } from '../../lab/waits.ts';
import { operatorCommands } from '../support/commands.ts';
import { TCP_AND_UDP, useKind } from './use-kind.ts';

const kind = await useKind('docker');
const { laptop } = kind;
const { status, doctor, cleanup } = operatorCommands((args) => laptop.launch(args));

test('status and doctor find the cluster by themselves, and show its containers and proxies', async () => {
  await kind.start();
  const { address } = await kind.expose('web');

  await eventually(async () =>
    expect(await status()).toMatchObject({
      code: 0,
      name: 'kind',
      nodes: ['kind-control-plane', 'kind-worker', 'kind-worker2'].map((name) => ({
        state: 'running',
        machine: { name },
      })),
      services: [{ state: 'ready', addresses: expect.arrayContaining([address]), readyBackends: 2 }],
      orphans: [],
    }),
  );
  const { failed, warned, of } = await doctor();
  expect([failed, warned, of('container engine')?.result]).toEqual([[], [], 'ok']);
});

test('doctor fails, and says why, for a cluster that does not exist or is stopped, and with no engine', async () => {
  const noEngine = operatorCommands((args) =>
    laptop.launch(args, { DOCKER_HOST: `unix://${laptop.files.folder}/none.sock` }),
  );

  expect((await noEngine.doctor()).of('clusters')?.detail).toContain('No container engine answers');
  expect((await doctor('--cluster-name=absent')).of('clusters')?.detail).toContain('absent');
  await kind.cluster.stopNode(kind.cluster.controlPlane);
  expect((await doctor()).of('clusters')?.items).toEqual([expect.stringContaining('is not running')]);
});

test("cleanup removes a deleted cluster's proxies, and only under its name", async () => {
  const product = await kind.start();
  await kind.expose('web');
  await kind.expose('dns', { ports: TCP_AND_UDP });
  await product.stop();
  await kind.cluster.delete();
  const proxies = await laptop.proxies();

  expect((await cleanup('--cluster-name=kind')).states).toEqual({
    'default/web': 'to remove',
    'default/dns': 'to remove',
  });
  expect((await cleanup('--cluster-name=other', '--yes')).objects).toEqual([]);
  expect(await laptop.proxies()).toHaveLength(proxies.length);

  expect(await cleanup('--cluster-name=kind', '--yes')).toMatchObject({
    code: 0,
    states: { 'default/web': 'removed', 'default/dns': 'removed' },
  });
  expect(await laptop.proxies()).toEqual([]);
});
