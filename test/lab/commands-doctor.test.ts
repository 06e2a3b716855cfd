import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { allow, INFRA_GRANTS, TENANT_GRANTS, type Grant } from '../../lab/grants.ts';
import { Authority } from '../../lab/pki.ts';
import { freePort } from '../../lab/ports.ts';
import { useLab } from '../../lab/vitest.ts';
import { eventually } from '../../lab/waits.ts';
import { infraOnly, operatorCommands } from '../support/commands.ts';
import { servedByGo, serviceWaits } from '../support/services.ts';

const lab = await useLab();
const { tenant, infra } = lab;
const { doctor } = operatorCommands((args) => lab.launch(args));
const { says } = serviceWaits(lab);

const AS_ADMIN = `--kubeconfig=${tenant.kubeconfig}`;

/** The rules that a finding prints, as grants. */
function grantsIn(items: string[] = []): Grant[] {
  return items.map((item) => {
    const [, namespace, rule] = /^(?:ClusterRole|Role in (\S+)): (.*)$/.exec(item)!;
    return { ...parse(rule!), namespace };
  });
}

describe('connections and permissions', () => {
  test('the rules that it prints are all that the controller needs', async () => {
    await infra.addMachine('worker-1');
    const product = await lab.prepareKubevirt({
      tenantUser: allow('get', 'namespaces'),
      infraUser: allow('get', 'namespaces'),
    });

    const before = await doctor(...product.args);
    expect(before.failed).toEqual(expect.arrayContaining(['tenant permissions', 'infra permissions']));
    expect(before.warned).toEqual(expect.arrayContaining(['zones', 'infra Events']));
    await tenant.grant(product.tenantUser.name, grantsIn(before.of('tenant permissions')?.items));
    await infra.grant(product.infraUser.name, grantsIn(before.of('infra permissions')?.items));

    expect((await doctor(...product.args)).failed).toEqual([]);
    await product.start();
    await tenant.join('worker-1');
    await tenant.expose('web');
    await tenant.address('web');
    await eventually(async () =>
      expect((await tenant.nodes.get('worker-1')).spec?.providerID).toBe('kubevirt://worker-1'),
    );
    const writes = [...product.tenantUser.writes(), ...product.infraUser.writes()];
    expect(writes.filter(({ code, uri }) => code === 403 && !uri.includes('dryRun'))).toEqual([]);
  });

  test('a feature that is off needs no permission, and one that is on does', async () => {
    await infra.addMachine('worker-1');
    const { args } = await lab.prepareKubevirt({
      tenantUser: [
        ...allow('list watch patch', 'nodes'),
        ...allow('patch', 'nodes/status'),
        ...allow('create patch', 'events'),
      ],
      infraUser: allow('get list watch', 'virtualmachines.kubevirt.io virtualmachineinstances.kubevirt.io', true),
      config: { instancesV2: { zoneAndRegionEnabled: false }, colour: 'blue' },
      flags: ['--controllers=cloud-node', '--leader-elect=false', '--authentication-skip-lookup'],
    });

    const off = await doctor(...args);
    const on = await doctor(...args, '--secure-port=10258', '--webhook-configuration=hooks');

    expect([off.failed, off.warned]).toEqual([[], ['settings', 'webhook']]);
    expect(off.of('settings')?.items).toEqual(['cloud config: colour: unknown key']);
    expect(on.of('metrics')?.items).toHaveLength(2);
    expect(on.of('tenant permissions')?.items).toEqual([
      expect.stringContaining('resourceNames: [hooks], verbs: [get, update]'),
    ]);
  });

  test('each side is checked though the other cannot be reached', async () => {
    await infra.addMachine('worker-1');
    const nowhere = { server: `https://127.0.0.1:${await freePort()}` };
    const noInfra = await lab.prepareKubevirt({ infraUser: await infra.user(INFRA_GRANTS.standard, nowhere) });
    const { args } = await lab.prepareKubevirt();
    const expired = lab.files.write('expired', tenant.server.kubeconfigText({ token: 'no-longer-valid' }));

    const [withoutInfra, withoutTenant, refused] = await Promise.all([
      doctor(...noInfra.args),
      doctor(...args, `--master=${nowhere.server}`),
      doctor(...infraOnly(args), `--kubeconfig=${expired}`),
    ]);

    expect(withoutInfra.failed).toContain('infra connection');
    expect(withoutInfra.of('tenant permissions')?.result).toBe('ok');
    expect(withoutTenant.failed).toEqual(['tenant connection']);
    expect(withoutTenant.of('cluster name')?.result).toBe('ok');
    expect(refused.of('tenant connection')?.fix).toContain('Renew the credential');
    expect(JSON.stringify(refused.findings)).not.toContain('no-longer-valid');
  });

  test('an infra kubeconfig that names a cluster without KubeVirt fails on the CRDs', async () => {
    const { args } = await lab.prepareKubevirt({ config: { kubeconfig: tenant.kubeconfig } });

    expect((await doctor(...args)).of('KubeVirt CRDs')).toMatchObject({
      result: 'failed',
      detail: expect.stringContaining(tenant.server.url),
    });
  });
});

describe('machines', () => {
  test('a cluster name that no VM has fails, and the names that they do have are given', async () => {
    const { args } = await lab.prepareKubevirt({ clusterName: null });
    expect((await doctor(...args)).of('cluster name')?.detail).toBe(
      `There is no VM in the namespace ${infra.namespace}.`,
    );
    await Promise.all([
      infra.addMachine('a', { cluster: 'blue' }),
      infra.addMachine('b', { cluster: 'green' }),
      infra.addMachine('c', { cluster: 'green' }),
    ]);
    await infra.addMachine('d', { cluster: null, labels: { 'cluster.x-k8s.io/cluster-name': 'red' } });

    const [unnamed, roleless, right] = await Promise.all([
      doctor(...args),
      doctor(...args, '--cluster-name=red'),
      doctor(...args, '--cluster-name=blue'),
    ]);

    expect(unnamed.of('cluster name')).toMatchObject({
      result: 'failed',
      fix: expect.stringContaining('--cluster-name'),
    });
    expect(unnamed.of('cluster name')?.items?.[0]).toBe('cluster.x-k8s.io/cluster-name=green (2 VMs)');
    expect(unnamed.of('cluster name')?.items).toHaveLength(3);
    expect(roleless.of('cluster name')).toMatchObject({ result: 'failed', fix: expect.stringContaining('vmSelector') });
    expect(right.failed).toEqual([]);
  });

  test('labels on a VM that its VMI lacks do not pass, nor does a VM on Multus that reports no address', async () => {
    const { args } = await lab.prepareKubevirt();
    await infra.addMachine('relabelled', { cluster: null });
    const labels = { 'cluster.x-k8s.io/cluster-name': 'my-cluster', 'cluster.x-k8s.io/role': 'worker' };
    await infra.vms.patch('relabelled', { metadata: { labels } });
    expect((await doctor(...args)).of('cluster name')).toMatchObject({
      result: 'failed',
      fix: expect.stringContaining('spec.template'),
    });

    const spec = { networks: [{ name: 'default', multus: { networkName: 'tenant' } }] };
    await infra.addMachine('agentless', { spec, addresses: [] });
    expect((await doctor(...args)).of('VM networks')).toMatchObject({
      result: 'failed',
      items: ['agentless: reports no address'],
    });
  });

  test('Nodes with no machine fail, and one that the controller would delete says so', async () => {
    await infra.addMachine('worker-1');
    await tenant.join('worker-1');
    await tenant.join('mistyped');
    await tenant.join('gone', { providerID: 'kubevirt://gone', uninitialized: false, ready: false });

    const { failed, of } = await doctor(...(await lab.prepareKubevirt()).args);

    expect(failed).toEqual(['Nodes']);
    expect(of('Nodes')?.items).toEqual(['gone (not Ready, so it would be deleted)', 'mistyped']);
  });
});

describe('before a swap from the Go provider', () => {
  test('it lists what would change, changes nothing, and the controller then does just that', async () => {
    await infra.addHost('host-1', { zone: 'new' });
    await infra.addMachine('worker-1', { host: 'host-1', addresses: ['10.0.0.1'] });
    const labels = { 'topology.kubernetes.io/zone': 'old', 'failure-domain.beta.kubernetes.io/zone': 'new' };
    await tenant.join('worker-1', { providerID: 'kubevirt://worker-1', uninitialized: false, labels });
    await servedByGo(lab, 'same');
    const { service } = await servedByGo(lab, 'stale', {
      loadBalancerSourceRanges: ['192.0.2.0/24'],
      loadBalancerIP: '192.0.2.7',
    });
    const local = await servedByGo(lab, 'local', { externalTrafficPolicy: 'Local' });
    const product = await lab.prepareKubevirt({
      infraUser: INFRA_GRANTS.full,
      config: { instancesV2: { topology: { followMigration: true } } },
    });

    const before = await doctor(...product.args);

    expect(before.failed).toEqual(['clients cut off']);
    expect(before.of('clients cut off')?.items).toEqual([
      'default/stale: loadBalancerSourceRanges none -> 192.0.2.0/24',
    ]);
    expect(before.of('swap from Go')?.items).toEqual([
      expect.stringMatching(/^default\/stale: .*loadBalancerIP \(none instead of 192.0.2.7\)/),
    ]);
    expect(before.of('Node changes')).toMatchObject({
      result: 'warning',
      items: [
        `worker-1: addresses none -> 10.0.0.1; topology.kubernetes.io/zone old -> new; add cluster.x-k8s.io/cluster-namespace=${infra.namespace}`,
      ],
    });
    expect(
      [...product.tenantUser.writes(), ...product.infraUser.writes()].filter(({ uri }) => !uri.includes('dryRun=All')),
    ).toEqual([]);

    await product.start();
    await Promise.all([
      says('same', 'Provisioned'),
      says('local', 'EndpointSlicesUnavailable'),
      says('stale', 'AdoptedWithDifferences'),
    ]);
    await eventually(async () =>
      expect((await tenant.nodes.get('worker-1')).metadata.labels?.['topology.kubernetes.io/zone']).toBe('new'),
    );
    expect((await infra.mirror(service)).spec?.loadBalancerSourceRanges).toEqual(['192.0.2.0/24']);
    expect((await infra.mirror(local.service)).spec?.selector).toEqual(local.mirror.spec?.selector);
    const after = await doctor(...product.args);
    expect([after.of('swap from Go'), after.of('Node changes'), after.of('mirrors')?.result]).toEqual([
      undefined,
      undefined,
      'ok',
    ]);
  });

  test('every change that cuts clients off comes first and whole, and the exit code is 1', async () => {
    await infra.addMachine('worker-1');
    const names = Array.from({ length: 13 }, (_, at) => `web-${at}`);
    const ofOperator = { spec: { loadBalancerSourceRanges: ['192.0.2.0/24', '198.51.100.0/24'] } };
    await Promise.all(
      names.map((name) => servedByGo(lab, name, { loadBalancerSourceRanges: ['192.0.2.0/24'] }, ofOperator)),
    );

    const { code, stdout } = await lab.launch(['doctor', ...(await lab.prepareKubevirt()).args]).exited;

    expect(code).toBe(1);
    expect(stdout).toMatch(/^RESULT.*\nFAILED +clients cut off/m);
    const flat = stdout.replaceAll(/\s+/g, ' ');
    for (const name of names)
      expect(flat).toContain(`${name}: loadBalancerSourceRanges 192.0.2.0/24, 198.51.100.0/24 -> 192.0.2.0/24`);
  });

  test("another cluster's mirror is named as that, and no edit to it is promised", async () => {
    await infra.addMachine('worker-1');
    const { mirror } = await servedByGo(lab, 'web', { sessionAffinity: 'ClientIP' }, { cluster: 'other' });
    await infra.services.patch(mirror.metadata.name, { metadata: { labels: { 'underkube.io/tenant-id': 'another' } } });

    const { of } = await doctor(...(await lab.prepareKubevirt()).args);

    expect(of('mirrors')?.items).toEqual([expect.stringContaining('belongs to another cluster')]);
  });

  test('a Service that would get a new address fails, and one that needs slices warns under the Go RBAC', async () => {
    await infra.addMachine('worker-1');
    await servedByGo(lab, 'local', { externalTrafficPolicy: 'Local' });
    const { mirror, address } = await servedByGo(lab, 'web');
    await infra.services.delete(mirror.metadata);

    const { failed, of } = await doctor(
      ...(await lab.prepareKubevirt({ infraUser: INFRA_GRANTS.upstream, tenantUser: TENANT_GRANTS.minimal })).args,
    );

    expect(failed).toEqual(['mirrors']);
    expect(of('mirrors')?.items).toEqual([`default/web: ${address}`]);
    expect([of('EndpointSlices')?.result, of('local traffic')?.result, of('swap from Go')?.result]).toEqual([
      'warning',
      'warning',
      'ok',
    ]);
  });
});

describe('the webhook', () => {
  test("a sound install passes, by dry runs that leave nothing, under the provider's own role too", async () => {
    await infra.addMachine('worker-1');
    const product = await lab.deployKubevirt({ webhook: true, infraUser: INFRA_GRANTS.full });
    await tenant.join('worker-1');
    const stored = async () => [await tenant.services.list(), (await tenant.nodes.list()).length];
    const before = await stored();

    const [own, admin] = await Promise.all([doctor(...product.args), doctor(...product.args, AS_ADMIN)]);

    expect([own.failed, own.warned, admin.failed, admin.warned]).toEqual([[], [], [], []]);
    expect(own.of('webhook')?.detail).toContain('changed a Service in a dry run');
    expect(admin.of('webhook')?.detail).toContain('changed a Service and a Node in a dry run');
    expect(await stored()).toEqual(before);
  });

  test('one that is registered but not reached fails, with the cause where the certificate shows it', async () => {
    await infra.addMachine('worker-1');
    const product = await lab.deployKubevirt({ webhook: true });
    const { url, authority, certFile } = product.webhook!;

    await tenant.registerWebhook(url, (await Authority.create('another')).cert);
    const [untrusted, own] = await Promise.all([doctor(...product.args, AS_ADMIN), doctor(...product.args)]);
    expect(untrusted.failed).toEqual(['webhook', 'webhook certificate']);
    expect(untrusted.of('webhook certificate')?.detail).toContain('caBundle');
    expect(own.failed).toEqual(['webhook']);

    await product.stop();
    await tenant.registerWebhook(url, authority.cert);
    writeFileSync(certFile, (await authority.issue({ name: 'webhook', notAfter: new Date(Date.now() - 1000) })).cert);
    const expired = await doctor(...product.args, AS_ADMIN);
    expect(expired.of('webhook')?.detail).toContain(`registered at ${url}`);
    expect(expired.of('webhook certificate')).toMatchObject({
      result: 'failed',
      detail: expect.stringContaining('expired'),
    });
  });

  test('one that serves another namespace fails', async () => {
    const product = await lab.deployKubevirt({ webhook: true });
    const elsewhere = lab.files.write(
      'config',
      readFileSync(product.configFile!, 'utf8').replace(infra.namespace, 'default'),
    );

    const { of } = await doctor(...product.args, `--cloud-config=${elsewhere}`);

    expect(of('webhook')).toMatchObject({
      result: 'failed',
      detail: `The webhook that answers serves ${infra.namespace}, not default.`,
    });
  });

  test('none at all is only a warning, before the install', async () => {
    await infra.addMachine('worker-1');
    const { args } = await lab.prepareKubevirt({ infraUser: INFRA_GRANTS.full });

    const { code, stdout } = await lab.launch([
      'doctor',
      ...args,
      AS_ADMIN,
      `--webhook-tls-cert-file=${lab.files.path('absent.crt')}`,
    ]).exited;

    expect(code).toBe(0);
    expect(stdout).toMatch(/^WARNING +webhook +There is no MutatingWebhookConfiguration underkube[^]+?\n +Fix: /m);
    expect(stdout).toMatch(/\n\d+ ok, 3 warnings, 0 failed\.\n$/);
  });
});
