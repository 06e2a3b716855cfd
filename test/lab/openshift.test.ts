import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import type { User } from '../../lab/cluster.ts';
import { allow, INFRA_GRANTS, TENANT_GRANTS } from '../../lab/grants.ts';
import { taintsOf } from '../../lab/objects.ts';
import { useLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import type { KubeObject } from '../../src/kube/objects.ts';
import type { Resource } from '../../src/kube/resources.ts';
import { SECRETS } from '../../src/kube/secret-kubeconfig.ts';
import { infraOnly, operatorCommands, strayMirror } from '../support/commands.ts';
import { serviceWaits } from '../support/services.ts';

const lab = await useLab();
const { tenant, infra } = lab;
const { status, doctor, cleanup } = operatorCommands((args) => lab.launch(args));
const { says } = serviceWaits(lab);

const INFRA_ID = 'guest-x7k2p';
const NAMESPACE_ANNOTATION = 'cluster.x-k8s.io/cluster-namespace';
const READS_SECRET = allow('get', 'secrets', 'kube-system').map((grant) => ({
  ...grant,
  resourceNames: ['kubevirt-credentials'],
}));
const DATA_VOLUMES: Resource<KubeObject> = { group: 'cdi.kubevirt.io', version: 'v1beta1', plural: 'datavolumes' };

const owned = (infraID = INFRA_ID) => ({ [`tenantcluster-${infraID}-machine.openshift.io`]: 'owned' });

/** As OpenShift's machine controller makes one: the label is on the VM and not on its VMI. */
async function addMachine(name: string, { infraID = INFRA_ID, multus = '', address = '' } = {}) {
  const onMultus = {
    spec: {
      domain: { devices: { interfaces: [{ name: 'main', bridge: {} }] } },
      networks: [{ name: 'main', multus: { networkName: 'tenant-network' } }],
    },
    status: {
      interfaces: [
        { name: 'main', ipAddress: multus, ipAddresses: [multus] },
        { interfaceName: 'ovn-k8s-mp0', ipAddress: '10.130.0.2' },
      ],
    },
  };
  await infra.addMachine(name, { cluster: null, ...(multus && onMultus), ...(address && { addresses: [address] }) });
  await infra.vms.patch(name, { metadata: { labels: owned(infraID) } });
}

/** The installer's own form: JSON, indented by tabs. */
function configText(more = {}): string {
  return JSON.stringify({ namespace: infra.namespace, infraID: INFRA_ID, ...more }, undefined, '\t');
}

async function storeCredential(kubeconfig: string) {
  const secrets = tenant.client.api(SECRETS, 'kube-system');
  const old = await secrets.find('kubevirt-credentials');
  if (old) await secrets.delete(old.metadata);
  await secrets.create({ metadata: { name: 'kubevirt-credentials' }, stringData: { kubeconfig } });
}

/** The product as that platform would run it: no cluster name, and the infra's kubeconfig in the tenant's Secret. */
async function prepare(config = {}, { webhook = false, infraGrants = INFRA_GRANTS.full } = {}) {
  await storeCredential(readFileSync((await infra.user(infraGrants)).kubeconfig, 'utf8'));
  const tenantUser = [...TENANT_GRANTS.full, ...READS_SECRET];
  return lab.prepare('kubevirt', configText(config), { clusterName: null, tenantUser, webhook });
}

async function addKind(resource: Resource<KubeObject>, kind: string) {
  const { group, version, plural } = resource;
  const versions = [{ name: version, served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }];
  await infra.post('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: 'Namespaced', names: { plural, kind }, versions },
  });
  await eventually(() => infra.client.api(resource).list());
  await eventually(() => infra.client.transport.send({ method: 'GET', path: `/apis/${group}/${version}` }));
}

async function endpoints(): Promise<string[]> {
  return (await infra.slices.list())
    .flatMap((slice) => slice.endpoints?.flatMap(({ addresses }) => addresses) ?? [])
    .sort();
}

describe('Nodes', () => {
  test('with the JSON config and the Secret, a Node on a Multus network is initialized as it joins, as the CSI driver needs it', async () => {
    await addMachine('worker-1', { multus: '192.168.123.10' });
    await (await prepare({}, { webhook: true })).start();

    const node = await tenant.join('worker-1');

    expect([node.spec?.providerID, taintsOf(node).filter((key) => key.includes('cloudprovider'))]).toEqual([
      'kubevirt://worker-1',
      [],
    ]);
    expect(node.status?.addresses).toEqual([{ type: 'InternalIP', address: '192.168.123.10' }]);
    expect(node.metadata.annotations?.[NAMESPACE_ANNOTATION]).toBe(infra.namespace);
  });

  test('the namespace annotation is added to a Node that lacks it, and one that is set is left', async () => {
    await Promise.all([addMachine('bare'), addMachine('set')]);
    await tenant.join('bare', { providerID: 'kubevirt://bare', uninitialized: false });
    await tenant.join('set', { annotations: { [NAMESPACE_ANNOTATION]: 'by-cluster-api' } });

    await (await prepare()).start();

    await eventually(async () =>
      expect((await tenant.nodes.get('bare')).metadata.annotations?.[NAMESPACE_ANNOTATION]).toBe(infra.namespace),
    );
    await eventually(async () =>
      expect(await tenant.nodes.get('set')).toMatchObject({
        metadata: { annotations: { [NAMESPACE_ANNOTATION]: 'by-cluster-api' } },
        spec: { providerID: 'kubevirt://set' },
      }),
    );
  });

  test("a providerID with our namespace is followed to the end of its VM, and one with another's is left alone", async () => {
    await addMachine('vm-1', { address: '10.0.0.1' });
    await addMachine('vm-2');
    const providerID = `kubevirt://${infra.namespace}/vm-1`;
    await tenant.join('worker-1', { providerID, ready: false });
    await tenant.join('elsewhere', {
      providerID: 'kubevirt://another-namespace/vm-3',
      ready: false,
      uninitialized: false,
    });
    await (await prepare()).start();

    await tenant.event('worker-1', 'Initialized');
    expect(await tenant.nodes.get('worker-1')).toMatchObject({
      spec: { providerID },
      status: { addresses: [{ address: '10.0.0.1' }] },
    });
    await infra.destroyMachine('vm-1');

    await eventually(async () => expect(await tenant.nodes.find('worker-1')).toBeUndefined());
    await consistently(() => tenant.nodes.get('elsewhere'), { forMs: 300 });
  });

  test("a Node is not given a VM that bears another cluster's label", async () => {
    await addMachine('worker-1', { infraID: 'other-abcde' });
    const product = await (await prepare({}, { webhook: true })).start();

    const node = await tenant.join('worker-1');

    expect(node.spec?.providerID).toBeUndefined();
    await tenant.event('worker-1', 'ForeignMachine');
    expect((await status(...product.args)).nodes).toMatchObject([{ state: 'refused' }]);
  });
});

describe('load balancers', () => {
  test("a mirror bears the ownership label, and reaches this cluster's VMs though their VMIs have no label", async () => {
    await addMachine('worker-1', { address: '10.0.0.1' });
    await addMachine('theirs', { infraID: 'other-abcde', address: '10.0.0.9' });
    await (await prepare()).start();

    const mirror = await infra.mirror(await tenant.expose('web'));

    await says('web', 'Provisioned');
    expect(mirror.metadata.labels).toMatchObject({ ...owned(), 'cluster.x-k8s.io/cluster-name': INFRA_ID });
    await eventually(async () => expect(await endpoints()).toEqual(['10.0.0.1']));
    await addMachine('worker-2', { address: '10.0.0.2' });
    await eventually(async () => expect(await endpoints()).toEqual(['10.0.0.1', '10.0.0.2']));
  });

  test('VMs on a Multus network alone get traffic once endpointCIDRs vouches for it, and doctor says so before', async () => {
    await addMachine('worker-1', { multus: '192.168.123.10' });
    const unvouched = await (await prepare()).start();
    await tenant.expose('web');
    const address = await tenant.address('web');

    expect(await says('web', 'UntrustedAddresses')).toContain('loadBalancer.endpointCIDRs');
    expect(await endpoints()).toEqual([]);
    expect((await doctor(...unvouched.args)).of('VM networks')).toMatchObject({
      result: 'failed',
      items: ['worker-1: 192.168.123.10'],
    });
    await unvouched.stop();

    const product = await (await prepare({ loadBalancer: { endpointCIDRs: ['192.168.123.0/24'] } })).start();
    await says('web', 'Provisioned');
    expect([await endpoints(), await tenant.address('web')]).toEqual([['192.168.123.10'], address]);
    expect((await doctor(...product.args)).failed).toEqual([]);
  });
});

describe('doctor', () => {
  test('it names the ownership labels that it finds, and the EndpointSlices that such VMs need', async () => {
    await addMachine('worker-1');
    const [mistyped, narrow] = [
      await prepare({ infraID: 'guest-wrong' }),
      await prepare({}, { infraGrants: INFRA_GRANTS.standard }),
    ];

    expect((await doctor(...mistyped.args)).of('cluster name')).toMatchObject({
      result: 'failed',
      items: [`tenantcluster-${INFRA_ID}-machine.openshift.io=owned (1 VM)`],
      fix: expect.stringContaining('infraID'),
    });
    expect((await doctor(...narrow.args)).failed).toEqual(['EndpointSlices']);
  });

  test('on an infra that is OpenShift, it asks for endpointslices/restricted too', async () => {
    await addKind(
      { group: 'security.openshift.io', version: 'v1', plural: 'securitycontextconstraints' },
      'Constraint',
    );
    await addMachine('worker-1');

    expect((await doctor(...(await prepare()).args)).of('EndpointSlices')).toMatchObject({
      result: 'warning',
      items: [expect.stringContaining('resources: [endpointslices/restricted], verbs: [create]')],
    });
  });

  test('a Secret that may not be read, or that names a file of ours, is a finding with its fix', async () => {
    const { args } = await prepare();
    const unprivileged = await tenant.user(TENANT_GRANTS.full);
    const denied = await doctor(...args, `--kubeconfig=${unprivileged.kubeconfig}`);
    expect(denied.of('infra credential')).toMatchObject({
      result: 'failed',
      detail: expect.stringContaining('kubevirt-credentials'),
    });

    const tokenFile = lab.files.write('token', 'a-token');
    await storeCredential(
      infra.server.kubeconfigText({ token: 'TOKEN' }).replace('token: TOKEN', `tokenFile: ${tokenFile}`),
    );
    const { code, stderr } = await lab.launch(['doctor', ...args]).exited;
    expect([code, stderr]).toEqual([2, expect.stringContaining('put the credentials inside it')]);
  });
});

describe('cleanup', () => {
  const GRANTS = allow('list delete', 'services secrets virtualmachines.kubevirt.io datavolumes.cdi.kubevirt.io', true);
  const names = async (resource: Resource<KubeObject>) =>
    (await infra.client.api(resource, infra.namespace).list()).map(({ metadata }) => metadata.name);

  async function argsFor(user: User, config = {}) {
    const text = configText({ kubeconfig: user.kubeconfig, ...config });
    return (await lab.prepare('kubevirt', text, { clusterName: INFRA_ID })).args;
  }

  test('it refuses to remove machines on an empty label, under another name, or while the tenant answers', async () => {
    await addMachine('worker-1');
    const user = await infra.user(GRANTS);
    const args = await argsFor(user);
    const cases: [string[], string][] = [
      [await argsFor(user, { infraID: '' }), 'needs infraID'],
      [await argsFor(user, { infraID: ' ' }), 'infraID'],
      [await argsFor(user, { kubeconfig: undefined }), 'kubeconfig: required here'],
      [[...args, '--cluster-name=other-abcde'], `expected the cloud config's infraID`],
    ];

    for (const [given, problem] of cases) {
      const { code, stderr } = await lab.launch(['cleanup', ...infraOnly(given), '--include-machines', '--yes']).exited;
      expect([code, stderr]).toEqual([2, expect.stringContaining(problem)]);
    }
    // This infra has no CDI yet, and so no DataVolume.
    expect(await cleanup(...args, '--include-machines', '--yes')).toMatchObject({
      code: 1,
      refusal: expect.stringContaining('still answers'),
    });
    expect(user.writes()).toEqual([]);
  });

  test('only with its own flag does it also remove the labelled VMs, DataVolumes and Secrets, and it waits for each kind', async () => {
    const { group, version } = DATA_VOLUMES;
    await addKind(DATA_VOLUMES, 'DataVolume');
    const secrets = infra.client.api(SECRETS, infra.namespace);
    const owners = { ours: owned(), theirs: owned('other-abcde'), unlabelled: {} };
    for (const [name, labels] of Object.entries(owners)) {
      await infra.addMachine(name, { cluster: null, labels });
      const volume = {
        apiVersion: `${group}/${version}`,
        kind: 'DataVolume',
        metadata: { name: `${name}-disk`, labels },
      };
      await infra.client.api(DATA_VOLUMES, infra.namespace).create(volume);
      await secrets.create({ metadata: { name: `${name}-ignition`, labels } });
    }
    await secrets.patch('ours-ignition', { metadata: { finalizers: ['example.com/hold'] } });
    await strayMirror(lab, 'web', 'one', INFRA_ID);
    const user = await infra.user(GRANTS);
    const args = infraOnly(await argsFor(user));

    expect((await cleanup(...args, '--yes')).states).toEqual({ 'default/web': 'removed' });
    const parts = ['VirtualMachine ours', 'DataVolume ours-disk', 'Secret ours-ignition'].map((one) =>
      one.replace(' ', ` ${infra.namespace}/`),
    );
    expect(Object.keys((await cleanup(...args, '--include-machines')).states)).toEqual(parts);
    expect(user.writes()).toHaveLength(1);

    const running = lab.launch(['cleanup', ...args, '--include-machines', '--yes']);
    await running.until(() => running.stderr.includes('Removed 2 of 3'));
    await secrets.patch('ours-ignition', { metadata: { finalizers: null } });

    expect((await running.exited).code).toBe(0);
    expect(user.writes().map(({ resource }) => resource)).toEqual([
      'services',
      'virtualmachines',
      'datavolumes',
      'secrets',
    ]);
    expect((await infra.vms.list()).map(({ metadata }) => metadata.name)).toEqual(['theirs', 'unlabelled']);
    expect(await names(DATA_VOLUMES)).toEqual(['theirs-disk', 'unlabelled-disk']);
    expect(await names(SECRETS)).toEqual(['theirs-ignition', 'unlabelled-ignition']);
  });
});
