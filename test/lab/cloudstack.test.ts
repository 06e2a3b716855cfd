import { copyFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { CloudStackDouble, type DoubleOptions } from '../../lab/cloudstack/double.ts';
import { provisionAs } from '../../lab/cloudstack/go-providers.ts';
import { cloudstackWorld } from '../../lab/faults/cloudstack-world.ts';
import { runSeed } from '../../lab/faults/seed.ts';
import { TENANT_GRANTS } from '../../lab/grants.ts';
import { CLEANUP_FINALIZER } from '../../lab/objects.ts';
import { BUNDLE } from '../../lab/product.ts';
import { useTenantLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { EXCLUDE_LABEL } from '../../src/plans/backends.ts';

const lab = await useTenantLab();
const { tenant } = lab;

const PROXY_PROTOCOL = 'service.beta.kubernetes.io/cloudstack-load-balancer-proxy-protocol';
const STRANGER = '203.0.113.7';

/** An account with one VM whose Node has joined, and the product ready to start under the Apache provider's RBAC. */
async function account(options?: DoubleOptions) {
  const double = await CloudStackDouble.start(options);
  onTestFinished(() => double.stop());
  double.cloud.addVm('worker-1');
  await tenant.join('worker-1');
  const settings = { tenantUser: TENANT_GRANTS.cloudstack, flags: ['--leader-elect=false'] };
  const product = await lab.prepare('external-cloudstack', double.config({ 'refresh-seconds': 1 }), settings);
  return { double, cloud: double.cloud, product };
}

async function deleteService(name: string): Promise<void> {
  await tenant.services.delete((await tenant.services.get(name)).metadata);
}

test("started as the Apache provider's image is, it adopts that provider's load balancer and later releases it", async () => {
  const { double, cloud, product } = await account({ project: true });
  const web = await tenant.expose('web');
  const ip = provisionAs('apache', double, web);
  await tenant.services.patch('web', { metadata: { finalizers: [CLEANUP_FINALIZER] } });
  await tenant.services.patchStatus('web', { status: { loadBalancer: { ingress: [{ ip }] } } });
  const program = `${lab.files.folder}/cloudstack-ccm`;
  copyFileSync(BUNDLE, program);
  const flags = ['--leader-elect=true', `--cloud-config=${product.configFile}`, '--secure-port=0'];

  lab.launch([...flags, `--kubeconfig=${product.tenantUser.kubeconfig}`], { command: [process.execPath, program] });

  await eventually(() => expect(cloud.rulesOn(ip)[0]!.description).toContain('service=default/web'));
  await tenant.services.patch('web', { metadata: { annotations: { [PROXY_PROTOCOL]: 'true' } } });
  await tenant.event('web', 'RuleReplaced');
  await eventually(async () => {
    expect((await tenant.services.get('web')).status?.loadBalancer?.ingress).toEqual([{ ip, ipMode: 'Proxy' }]);
  });
  await deleteService('web');
  await eventually(async () => !(await tenant.services.find('web')));
  expect([cloud.acquired(), cloud.firewall.size]).toEqual([[], 0]);
});

test('killed before the reply to each of its writes in turn, it ends with one address, and then with none', async () => {
  const { double, cloud, product } = await account();
  const killedAt: string[] = [];
  let held = 0;
  double.onChange = () => (held = Math.max(held, cloud.acquired().length));
  double.intercept = async ({ command }) => {
    if (/^(list|query)/.test(command)) return undefined;
    killedAt.push(command);
    await product.kill();
    return 'lose reply';
  };
  const restartUntil = (done: () => Promise<unknown>) =>
    eventually(
      async () => {
        if (!product.process.running && double.pendingJobs === 0) await product.start({ wait: false });
        return !!(await done());
      },
      { timeoutMs: 100_000 },
    );
  await product.start();

  await tenant.expose('web');
  await restartUntil(async () => (await tenant.services.get('web')).status?.loadBalancer?.ingress);
  expect(cloud.reach(STRANGER, await tenant.address('web'), 80)).toEqual(['worker-1']);
  await deleteService('web');
  await restartUntil(async () => !(await tenant.services.find('web')));

  expect([held, cloud.acquired(), cloud.firewall.size]).toEqual([1, [], 0]);
  expect(killedAt.join(' ')).toBe(
    'associateIpAddress createTags createLoadBalancerRule createFirewallRule createTags assignToLoadBalancerRule ' +
      'deleteFirewallRule deleteLoadBalancerRule disassociateIpAddress',
  );
});

test('members follow Nodes, and a port that the router refuses is explained on the Service', async () => {
  const { cloud, product } = await account();
  await product.start();
  const ports = [
    { name: 'tcp', port: 80 },
    { name: 'udp', port: 123, protocol: 'UDP' },
  ];
  await tenant.expose('web', { ports });
  const ip = await tenant.address('web');
  expect((await tenant.event('web', 'PortNotServed')).message).toContain('123/UDP');

  cloud.addVm('worker-2');
  await tenant.join('worker-2.example.com');
  await tenant.nodes.patch('worker-1', { metadata: { labels: { [EXCLUDE_LABEL]: '' } } });

  await eventually(() => expect(cloud.reach(STRANGER, ip, 80)).toEqual(['worker-2']));
});

test('a used-up quota is shown and retried with back-off, and no key is in a log or an Event', async () => {
  const { double, cloud, product } = await account({ addressQuota: 0 });
  await product.start();
  await tenant.expose('web');
  await tenant.event('web', 'QuotaExceeded');

  const started = performance.now();
  await consistently(() =>
    expect(double.writes().length).toBeLessThanOrEqual(3 + (performance.now() - started) / 1000),
  );
  double.intercept = () => 'lose reply';
  await tenant.expose('api');
  await tenant.event('api', 'SyncFailed');
  double.intercept = () => undefined;
  cloud.options.addressQuota = 2;
  await Promise.all([tenant.address('web'), tenant.address('api')]);

  const shown = JSON.stringify([await tenant.events('web'), await tenant.events('api'), product.process.stderr]);
  const secrets = [...Object.values(double.keys), ...double.calls.map(({ parameters }) => parameters.signature!)];
  expect(secrets.filter((secret) => shown.includes(secret) || shown.includes(encodeURIComponent(secret)))).toEqual([]);
});

test('before a swap, doctor says what adoption would change and what the role lacks, and changes nothing', async () => {
  const { double, product } = await account({ denied: ['createTags'] });
  provisionAs('apache', double, await tenant.expose('plain'));
  provisionAs('swisstxt', double, await tenant.expose('private', { loadBalancerSourceRanges: ['192.0.2.0/24'] }));
  const loadBalancerIP = double.acquire();
  provisionAs('apache', double, await tenant.expose('pinned', { loadBalancerIP }));

  const { code, stdout } = await lab.launch(['doctor', ...product.args, '-o', 'json']).exited;

  const { findings } = JSON.parse(stdout).clusters[0];
  const itemsOf = (name: string) => findings.find(({ check }) => check === name).items;
  expect(itemsOf('CloudStack role')).toEqual(['createTags']);
  expect(itemsOf('adoption')).toEqual([
    'default/private: delete the firewall rule for 0.0.0.0/0 on port 80; admit 192.0.2.0/24 on port 80',
  ]);
  expect(itemsOf('adopted addresses')).toEqual([expect.stringContaining(`default/pinned: ${loadBalancerIP}`)]);
  expect([code, double.writes()]).toEqual([1, []]);
});

test('status shows a load balancer, and cleanup with no tenant releases its address and no other', async () => {
  const { double, cloud, product } = await account({ vpc: true });
  const theirs = double.acquire();
  await product.start();
  await tenant.expose('web');
  const ip = await tenant.address('web');
  expect((await lab.launch(['status', ...product.args]).exited).stdout).toContain(ip);
  await product.stop();

  const flags = product.args.filter((arg) => /^--(cloud|cluster)/.test(arg));
  const cleanup = await lab.launch(['cleanup', ...flags, '--yes']).exited;

  expect([cleanup.code, cloud.acquired(), cloud.aclItems.size]).toEqual([0, [theirs], 0]);
});

// An isolated network and a project's VPC. `npm run soak -- --cloud cloudstack` runs more.
test.for([0, 1])(
  'the invariants hold after the operations and faults of seed %i',
  { timeout: 300_000 },
  async (seed) => {
    await expect(runSeed(await cloudstackWorld(lab, seed), seed)).resolves.toBeUndefined();
  },
);
