import { expect, onTestFinished, test } from 'vitest';
import { CloudStackDouble } from '../../lab/cloudstack/double.ts';
import { provisionAs } from '../../lab/cloudstack/go-providers.ts';
import { TENANT_GRANTS } from '../../lab/grants.ts';
import { useTenantLab } from '../../lab/vitest.ts';
import { eventually } from '../../lab/waits.ts';
import { infraOnly, operatorCommands } from '../support/commands.ts';

const lab = await useTenantLab();
const { tenant } = lab;
const { status, doctor, cleanup } = operatorCommands((args) => lab.launch(args));

/** One worker, under the Apache provider's RBAC. */
async function prepare() {
  const double = await CloudStackDouble.start();
  onTestFinished(() => double.stop());
  const vm = double.cloud.addVm('worker-1');
  await tenant.join('worker-1');
  const product = await lab.prepare('external-cloudstack', double.config(), { tenantUser: TENANT_GRANTS.cloudstack });
  return { double, vm, product };
}

test('status and doctor show a served cluster, and change nothing', async () => {
  const { double, vm, product } = await prepare();
  await product.start();
  await tenant.expose('web');
  const address = await tenant.address('web');
  await eventually(() => double.cloud.reach('203.0.113.7', address, 80).length > 0);
  await product.stop();
  const from = double.calls.length;

  const [shown, examined] = await Promise.all([status(...product.args), doctor(...product.args)]);

  expect(shown).toMatchObject({
    code: 0,
    nodes: [{ name: 'worker-1', state: 'running', machine: { zone: 'zone-1', addresses: [vm.nic[0]!.ipaddress] } }],
    services: [{ name: 'default/web', state: 'ready', addresses: [address], readyBackends: 1 }],
    orphans: [],
  });
  expect(examined.failed).toEqual([]);
  expect(examined.of('CloudStack role')?.result).toBe('ok');
  expect(double.writes(from)).toEqual([]);
});

test('doctor fails on wrong keys without showing them', async () => {
  const { double, product } = await prepare();
  const config = lab.files.write('config', double.config({ 'secret-key': 'a-wrong-secret' }));

  const { failed, findings } = await doctor(...product.args, `--cloud-config=${config}`);

  expect(failed).toContain('CloudStack connection');
  expect(JSON.stringify(findings)).not.toMatch(new RegExp(`a-wrong-secret|${double.keys.apiKey}`));
});

test("cleanup releases the cluster's addresses, a shared one too, and never touches the Go provider's rules", async () => {
  const { double, product } = await prepare();
  const { cloud } = double;
  await product.start();
  await tenant.expose('web');
  await tenant.expose('api');
  const shared = await tenant.address('web');
  await tenant.expose('beside', { loadBalancerIP: shared, ports: [{ port: 81 }] });
  await Promise.all([tenant.address('api'), tenant.address('beside')]);
  await product.stop();
  const theirs = provisionAs('apache', double, await tenant.expose('theirs'));
  const args = infraOnly(product.args);
  const from = double.calls.length;

  expect((await cleanup(...args)).objects.map(({ state }) => state)).toEqual(['to remove', 'to remove', 'to remove']);
  expect((await cleanup(...args, '--cluster-name=another', '--yes')).objects).toEqual([]);
  expect(await lab.launch(['cleanup', ...args, '--include-machines', '--yes']).exited).toMatchObject({ code: 2 });
  expect(double.writes(from)).toEqual([]);

  const { code, states } = await cleanup(...args, '--yes', '--include-unstamped');

  expect([code, states]).toEqual([
    0,
    { 'default/web': 'removed', 'default/api': 'removed', 'default/beside': 'removed' },
  ]);
  expect(cloud.acquired()).toEqual([theirs]);
  expect(cloud.rulesOn(theirs)).toHaveLength(1);
});

test('Nodes cost no request each, with a VM or without', async () => {
  const { double, product } = await prepare();
  for (let at = 0; at < 20; at++) {
    double.cloud.addVm(`node-${at}`);
    await Promise.all([tenant.join(`node-${at}`), tenant.join(`lost-${at}`)]);
  }

  const { nodes } = await status(...product.args);
  const { of } = await doctor(...product.args);

  expect([nodes.filter(({ state }) => state === 'missing').length, of('Nodes')?.items?.length]).toEqual([20, 20]);
  expect(double.calls.filter(({ command }) => command === 'listVirtualMachines').length).toBeLessThan(10);
});
