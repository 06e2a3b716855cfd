import { beforeEach, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { INFRA_GRANTS } from '../../lab/grants.ts';
import { addressesOf, CLEANUP_FINALIZER, newService } from '../../lab/objects.ts';
import { useLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { serviceWaits } from '../support/services.ts';

const lab = await useLab();
const { tenant, infra } = lab;
const { says, condition, mirrorComesTo } = serviceWaits(lab);

const LEGACY_RANGES = 'service.beta.kubernetes.io/load-balancer-source-ranges';
const POOL = 'metallb.io/ip-allocated-from-pool';
const setIngress = (mirror, ingress) =>
  infra.services.patchStatus(mirror.metadata.name, { status: { loadBalancer: { ingress } } });

beforeEach(async () => {
  await infra.addMachine('w1');
});

test("the mirror has the Go provider's form, and costs two writes with the webhook", async () => {
  const product = await lab.deployKubevirt({ webhook: true, config: { infraLabels: { team: 'a' } } });
  const service = await tenant.expose('web', {
    annotations: { 'metallb.io/address-pool': 'public' },
    ports: [{ name: 'dns', port: 53, protocol: 'UDP' }],
    loadBalancerIP: '192.0.2.7',
    loadBalancerSourceRanges: ['10.1.0.0/16'],
  });
  expect(service.metadata.finalizers).toEqual([CLEANUP_FINALIZER]);
  expect(service.metadata.annotations).toMatchObject({
    'underkube.io/provider': 'kubevirt',
    'underkube.io/scope': infra.namespace,
  });
  expect(await tenant.address('web')).toBe('192.0.2.7');

  const { metadata, spec } = await infra.mirror(service);
  expect(metadata.name).toBe(`a${service.metadata.uid.replaceAll('-', '').slice(0, 31)}`);
  expect(metadata.labels).toEqual({
    'cluster.x-k8s.io/cluster-name': 'my-cluster',
    'cluster.x-k8s.io/tenant-service-name': 'web',
    'cluster.x-k8s.io/tenant-service-namespace': 'default',
    'underkube.io/tenant-id': await tenant.identity(),
    team: 'a',
  });
  expect(Object.keys(metadata.annotations!)).toEqual(['metallb.io/address-pool', POOL, 'underkube.io/managed']);
  expect(spec).toMatchObject({
    selector: { 'cluster.x-k8s.io/cluster-name': 'my-cluster', 'cluster.x-k8s.io/role': 'worker' },
    ports: [{ name: 'dns', port: 53, protocol: 'UDP', targetPort: service.spec!.ports![0]!.nodePort }],
    loadBalancerSourceRanges: ['10.1.0.0/16'],
  });
  expect(product.infraUser.writes().map(({ verb }) => verb)).toEqual(['create']);
  expect(product.tenantUser.writes().filter(({ resource }) => resource === 'services')).toEqual([]);
});

test('the webhook marks a Service as it becomes a LoadBalancer, and never again', async () => {
  await lab.deployKubevirt({ role: 'webhook' });
  expect((await tenant.expose('web', { type: 'ClusterIP' })).metadata.finalizers).toBeUndefined();
  const changed = await tenant.services.patch('web', { spec: { type: 'LoadBalancer' } });
  expect(changed.metadata.finalizers).toEqual([CLEANUP_FINALIZER]);
  const freed = await tenant.services.patch('web', { metadata: { finalizers: null } });
  expect(freed.metadata.finalizers).toBeUndefined();

  const generated = await tenant.services.create({ ...newService('x'), metadata: { generateName: 'web-' } });
  expect(generated.metadata.finalizers).toEqual([CLEANUP_FINALIZER]);
});

test('with load balancers disabled, Services are left alone', async () => {
  const product = await lab.deployKubevirt({ webhook: true, config: { loadBalancer: { enabled: 'false' } } });
  expect((await tenant.expose('web')).metadata.finalizers).toBeUndefined();
  await consistently(() => expect([...product.tenantUser.writes(), ...product.infraUser.writes()]).toEqual([]));
});

test('every edit reaches the mirror in place, and what the infra owns stays', async () => {
  await lab.deployKubevirt();
  const service = await tenant.expose('web', { annotations: { 'example.com/a': '1', 'example.com/b': '2' } });
  const address = await tenant.address('web');
  const { metadata, spec } = await infra.mirror(service);
  await infra.services.patch(metadata.name, { metadata: { annotations: { 'infra.example.com/own': 'x' } } });
  const edit = async (patch, check) => {
    const edited = await tenant.services.patch('web', patch);
    return mirrorComesTo(service, (mirror) => check(mirror, edited));
  };
  const specEdit = (patch, wanted = patch) =>
    edit({ spec: patch }, (mirror) => expect(mirror.spec).toMatchObject(wanted));

  await edit({ metadata: { annotations: { 'example.com/a': '3', 'example.com/b': null } } }, (mirror) => {
    const { 'underkube.io/managed': _, ...annotations } = mirror.metadata.annotations;
    expect(annotations).toEqual({ 'example.com/a': '3', 'infra.example.com/own': 'x', [POOL]: 'default' });
  });
  const ports = [
    { name: 'http', port: 80, appProtocol: 'http' },
    { name: 'tls', port: 443 },
  ];
  await edit({ spec: { ports } }, (mirror, edited) =>
    expect(mirror.spec.ports).toMatchObject([
      { ...ports[0], targetPort: edited.spec.ports[0].nodePort, nodePort: spec!.ports![0]!.nodePort },
      { ...ports[1], targetPort: edited.spec.ports[1].nodePort },
    ]),
  );
  // The tenant's health-check port is taken in the infra.
  await infra.services.create(newService('squatter', { type: 'NodePort', ports: [{ port: 1, nodePort: 30_007 }] }));
  const local = await specEdit(
    { externalTrafficPolicy: 'Local', healthCheckNodePort: 30_007 },
    { externalTrafficPolicy: 'Local' },
  );
  await specEdit({ sessionAffinity: 'ClientIP', sessionAffinityConfig: { clientIP: { timeoutSeconds: 60 } } });
  await specEdit(
    { sessionAffinity: 'None' },
    { sessionAffinity: 'None', healthCheckNodePort: local.spec!.healthCheckNodePort },
  );
  await specEdit({ externalTrafficPolicy: 'Cluster' });
  await edit({ metadata: { annotations: { [LEGACY_RANGES]: ' 10.1.0.0/16, 10.2.0.0/16' } } }, (mirror) =>
    expect(mirror.spec.loadBalancerSourceRanges).toEqual(['10.1.0.0/16', '10.2.0.0/16']),
  );
  await specEdit({ loadBalancerSourceRanges: ['10.3.0.0/16'] });
  await specEdit(
    { ipFamilyPolicy: 'RequireDualStack' },
    { ipFamilies: ['IPv4', 'IPv6'], loadBalancerSourceRanges: ['10.3.0.0/16', '::/128'] },
  );
  await specEdit(
    { ipFamilyPolicy: 'SingleStack' },
    { ipFamilies: ['IPv4'], loadBalancerSourceRanges: ['10.3.0.0/16'] },
  );
  await edit(
    { metadata: { annotations: { [LEGACY_RANGES]: null } }, spec: { loadBalancerSourceRanges: null } },
    (mirror) => expect(mirror.spec.loadBalancerSourceRanges).toBeUndefined(),
  );
  expect(await tenant.address('web')).toBe(address);

  expect((await specEdit({ loadBalancerIP: '192.0.2.7' })).metadata.uid).toBe(metadata.uid);
  await eventually(async () => expect(await tenant.address('web')).toBe('192.0.2.7'));
});

test('a changed, renamed or withdrawn address reaches the tenant', async () => {
  infra.allocator.withhold();
  await lab.deployKubevirt();
  const mirror = await infra.mirror(await tenant.expose('web'));
  for (const ingress of [
    [{ ip: '192.0.2.10', ipMode: 'VIP' }],
    [{ ip: '192.0.2.11', ipMode: 'Proxy', ports: [{ port: 80, protocol: 'TCP' }] }],
    [{ hostname: 'lb.example.com' }],
  ]) {
    await setIngress(mirror, ingress);
    await eventually(async () =>
      expect((await tenant.services.get('web')).status?.loadBalancer?.ingress).toEqual(ingress),
    );
  }
  await setIngress(mirror, null);
  await says('web', 'Pending');
  expect(addressesOf(await tenant.services.get('web'))).toEqual([]);
});

test('a pending Service is polled, warns at the timeout, delays no other, and takes a late address', async () => {
  infra.allocator.withhold(({ metadata }) => metadata.labels?.['cluster.x-k8s.io/tenant-service-name'] === 'stuck');
  const config = { loadBalancer: { creationPollInterval: 1, creationPollTimeout: '2' } };
  const product = await lab.deployKubevirt({ config, flags: ['--concurrent-service-syncs=1'] });
  const mirror = await infra.mirror(await tenant.expose('stuck'));
  await tenant.expose('next');
  await tenant.address('next');

  await says('stuck', 'AddressTimeout');
  expect((await tenant.event('stuck', 'AddressTimeout')).type).toBe('Warning');
  const polls = () =>
    product.infraUser.requests().filter(({ verb, name }) => verb === 'get' && name === mirror.metadata.name);
  await eventually(() => polls().length >= 2);

  infra.allocator.resume();
  await tenant.address('stuck');
  expect(await condition('stuck')).toMatchObject({ status: 'True', reason: 'Provisioned' });
});

test('a mirror that is tampered with or deleted is repaired', async () => {
  await lab.deployKubevirt();
  const service = await tenant.expose('web', { annotations: { 'example.com/a': '1' } });
  await tenant.address('web');
  const original = await infra.mirror(service);
  const { name, uid, labels, annotations } = original.metadata;
  for (const patch of [
    { metadata: { labels: null } },
    { metadata: { annotations: null } },
    { metadata: { annotations: { 'example.com/a': 'other' } } },
    { spec: { selector: { app: 'other' }, externalIPs: ['192.0.2.99'] } },
    { spec: { ports: [{ port: 80, targetPort: 1 }] } },
  ]) {
    await infra.services.patch(name, patch);
    await mirrorComesTo(service, ({ metadata, spec }) => {
      expect([metadata.uid, metadata.labels, metadata.annotations, spec]).toEqual([
        uid,
        labels,
        annotations,
        original.spec,
      ]);
    });
  }
  await infra.services.patch(name, { spec: { type: 'ClusterIP' } });
  await mirrorComesTo(service, ({ spec }) => expect(spec.type).toBe('LoadBalancer'));

  await infra.services.delete({ name, uid });
  const remade = await mirrorComesTo(service, (mirror) => expect(addressesOf(mirror)).toHaveLength(1));
  expect(remade.metadata.uid).not.toBe(uid);
  await eventually(async () => expect(await tenant.address('web')).toBe(addressesOf(remade)[0]));
});

test('a writer that keeps undoing the repair of our own labels is reported, not fought', async () => {
  const product = await lab.deployKubevirt();
  const service = await tenant.expose('web');
  await tenant.address('web');
  const { name } = (await infra.mirror(service)).metadata;
  await eventually(async () => {
    await infra.services.patch(name, { metadata: { labels: { 'cluster.x-k8s.io/tenant-service-name': 'other' } } });
    expect((await condition('web'))?.reason).toBe('Contested');
  });
  expect(product.infraUser.writes().filter(({ code }) => code === 200).length).toBeLessThan(10);
});

test("the finalizer stays until the infra's own finalizers have let the mirror go", async () => {
  await lab.deployKubevirt();
  const service = await tenant.expose('web');
  const { name } = (await infra.mirror(service)).metadata;
  await infra.services.patch(name, { metadata: { finalizers: ['example.com/hold'] } });
  await tenant.services.delete(service.metadata);
  await mirrorComesTo(service, ({ metadata }) => expect(metadata.deletionTimestamp).toBeDefined());
  await says('web', 'RemovalPending');

  await infra.services.patch(name, { metadata: { finalizers: null } });
  await eventually(async () => expect(await tenant.services.find('web')).toBeUndefined());
});

test('a quota is named on the Service, which is served once there is room', async () => {
  const quotas = `/api/v1/namespaces/${infra.namespace}/resourcequotas`;
  const hard = { 'services.loadbalancers': '0' };
  await infra.post(quotas, { metadata: { name: 'tight' }, spec: { hard } });
  await infra.client.transport.send({
    method: 'PATCH',
    path: `${quotas}/tight/status`,
    body: { status: { hard, used: hard } },
  });
  await eventually(() =>
    expect(infra.services.create(newService('probe'), { dryRun: true })).rejects.toThrow('exceeded quota'),
  );
  await lab.deployKubevirt();
  await tenant.expose('web');
  expect(await says('web', 'QuotaExceeded')).toContain('tight');
  await tenant.event('web', 'QuotaExceeded');

  await infra.deleteAll(quotas);
  expect(await tenant.address('web')).toBeDefined();
});

/** Has the infra's namespace refuse the Services for which `expression` is false, and waits until it refuses `example`. */
async function refuseInInfra(name, expression, example) {
  const path = '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic';
  const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources: ['services'] };
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': infra.namespace } };
  const spec = {
    matchConstraints: { resourceRules: [rule], namespaceSelector },
    validations: [{ expression, message: `${name} address` }],
  };
  await infra.post(`${path}ies`, { metadata: { name }, spec });
  await infra.post(`${path}ybindings`, { metadata: { name }, spec: { policyName: name, validationActions: ['Deny'] } });
  await eventually(() =>
    expect(infra.services.create(newService('probe', example), { dryRun: true })).rejects.toThrow(name),
  );
}

test('an edit that the infra rejects is reported, and blocks no other', async () => {
  const reserved = { loadBalancerIP: '192.0.2.66' };
  await refuseInInfra(
    'reserved',
    "!has(object.spec.loadBalancerIP) || object.spec.loadBalancerIP != '192.0.2.66'",
    reserved,
  );
  await lab.deployKubevirt();
  await tenant.expose('refused', reserved);
  expect(await says('refused', 'MirrorRejected')).toContain('reserved address');

  const service = await tenant.expose('web');
  const address = await tenant.address('web');
  await tenant.services.patch('web', { spec: { ...reserved, loadBalancerSourceRanges: ['10.1.0.0/16'] } });
  expect(await says('web', 'MirrorRejected')).toContain('loadBalancerIP');
  expect((await infra.mirror(service)).spec?.loadBalancerSourceRanges).toEqual(['10.1.0.0/16']);
  expect(await tenant.address('web')).toBe(address);
});

test('while the infra refuses the source ranges, no new port is opened', async () => {
  await refuseInInfra('no-ranges', '!has(object.spec.loadBalancerSourceRanges)', {
    loadBalancerSourceRanges: ['10.1.0.0/16'],
  });
  await lab.deployKubevirt();
  const service = await tenant.expose('web', { ports: [{ name: 'http', port: 80 }] });
  await tenant.address('web');
  const ports = [
    { name: 'http', port: 80 },
    { name: 'admin', port: 8443 },
  ];
  await tenant.services.patch('web', {
    spec: { ports, loadBalancerSourceRanges: ['10.1.0.0/16'], sessionAffinity: 'ClientIP' },
  });
  expect(await says('web', 'MirrorRejected')).toContain('loadBalancerSourceRanges');
  expect((await infra.mirror(service)).spec).toMatchObject({ ports: [{ port: 80 }], sessionAffinity: 'ClientIP' });
});

test('with no matching VM the Service names the selector, until one appears', async () => {
  await lab.deployKubevirt({ config: { loadBalancer: { vmSelector: { pool: 'edge' } } } });
  const service = await tenant.expose('web');
  expect(await says('web', 'NoBackends')).toContain('pool=edge');
  expect((await infra.mirror(service)).spec?.selector).toEqual({ pool: 'edge' });

  await infra.addMachine('edge-1', { labels: { pool: 'edge' } });
  await says('web', 'Provisioned');
});

test("the allocator's own Warning reaches the tenant", async () => {
  infra.allocator.withhold();
  await lab.deployKubevirt({ infraUser: INFRA_GRANTS.full });
  const { name, namespace, uid } = (await infra.mirror(await tenant.expose('web'))).metadata;
  await infra.post(`/api/v1/namespaces/${namespace}/events`, {
    metadata: { generateName: name },
    involvedObject: { kind: 'Service', name, namespace, uid },
    type: 'Warning',
    reason: 'AllocationFailed',
    message: 'no available IPs',
  });
  expect(await says('web', 'InfraWarning')).toContain('AllocationFailed: no available IPs');
  await tenant.event('web', 'InfraWarning');
});

test('kubectl prints what will not work, and the Service says so too', async () => {
  await lab.deployKubevirt({ webhook: true });
  const annotations = { 'external-dns.alpha.kubernetes.io/hostname': 'bank.example.com' };
  const service = newService('web', { annotations, allocateLoadBalancerNodePorts: false, externalIPs: ['192.0.2.14'] });
  const { stderr } = await tenant.kubectl('apply -f -', JSON.stringify(service));
  expect(stderr).toMatch(/Warning: .*allocateLoadBalancerNodePorts/);
  expect(stderr).toMatch(/Warning: .*external-dns/);
  expect(stderr).toMatch(/Warning: .*externalIPs 192\.0\.2\.1/);
  await says('web', 'NoNodePorts');
  expect(await infra.services.list()).toEqual([]);
});

test("the operator's policy beats the tenant, and follows a change of config", async () => {
  infra.allocator.configure({ loadBalancerClass: 'metallb.io/public' });
  const loadBalancer = {
    classes: { 'example.com/public': 'metallb.io/public' },
    allowedExternalIPs: ['192.0.2.0/28'],
    annotations: { deny: ['example.com/secret-*'], allow: ['metallb.io/allow-shared-ip'] },
  };
  const config = { loadBalancer, infraAnnotations: { 'example.com/zone': 'a' }, infraLabels: { team: 'a' } };
  const product = await lab.deployKubevirt({ config });
  const passing = { 'metallb.io/allow-shared-ip': 'key', 'metallb.io/address-pool': 'public' };
  const service = await tenant.expose('web', {
    loadBalancerClass: 'example.com/public',
    externalIPs: ['192.0.2.14', '192.0.2.200'],
    annotations: {
      ...passing,
      'example.com/zone': 'b',
      'example.com/secret-x': '1',
      'meta.helm.sh/release-name': 'web',
    },
  });
  const address = await tenant.address('web');
  const { metadata, spec } = await infra.mirror(service);
  expect(metadata.annotations).toEqual({
    ...passing,
    'example.com/zone': 'a',
    [POOL]: 'public',
    'underkube.io/managed': expect.any(String),
  });
  expect(spec).toMatchObject({ loadBalancerClass: 'metallb.io/public', externalIPs: ['192.0.2.14'] });

  await product.stop();
  await lab.deployKubevirt({ config: { loadBalancer: { classes: loadBalancer.classes } } });
  await mirrorComesTo(service, (mirror) => {
    expect([mirror.metadata.labels.team, mirror.spec.externalIPs]).toEqual([undefined, undefined]);
    expect(mirror.metadata.annotations).toMatchObject({ 'example.com/zone': 'b', 'example.com/secret-x': '1' });
    expect(mirror.metadata.annotations).not.toHaveProperty(['metallb.io/allow-shared-ip']);
  });
  expect(await tenant.address('web')).toBe(address);
});

test('a tenant cannot overwrite an annotation that the infra side set', async () => {
  await lab.deployKubevirt();
  const service = await tenant.expose('web');
  const { name } = (await infra.mirror(service)).metadata;
  await infra.services.patch(name, { metadata: { annotations: { 'example.com/limit': '10' } } });
  await tenant.services.patch('web', { metadata: { annotations: { 'example.com/limit': '999' } } });
  expect(await says('web', 'AnnotationDropped')).toContain('example.com/limit');

  // Matching it for a moment does not make it the tenant's.
  await tenant.services.patch('web', { metadata: { annotations: { 'example.com/limit': '10' } } });
  await says('web', 'Provisioned');
  await tenant.services.patch('web', { metadata: { annotations: { 'example.com/limit': '999' } } });
  await says('web', 'AnnotationDropped');
  expect((await infra.mirror(service)).metadata.annotations?.['example.com/limit']).toBe('10');
});

test('a loadBalancerIP that the allocator wrote stays, and one that the tenant takes back goes', async () => {
  await lab.deployKubevirt();
  const service = await tenant.expose('web');
  const address = await tenant.address('web');
  await infra.services.patch((await infra.mirror(service)).metadata.name, { spec: { loadBalancerIP: address } });
  await tenant.services.patch('web', { spec: { sessionAffinity: 'ClientIP' } });
  await mirrorComesTo(service, ({ spec }) =>
    expect(spec).toMatchObject({ sessionAffinity: 'ClientIP', loadBalancerIP: address }),
  );

  for (const loadBalancerIP of ['192.0.2.7', null]) {
    await tenant.services.patch('web', { spec: { loadBalancerIP } });
    await mirrorComesTo(service, ({ spec }) => expect(spec.loadBalancerIP ?? null).toBe(loadBalancerIP));
  }
});

test("a failing credential plugin's output does not reach the tenant", async () => {
  const kubeconfig = parse(infra.server.kubeconfigText({ token: '' }));
  kubeconfig.users[0].user = { exec: { command: 'sh', args: ['-c', 'echo hunter2 >&2; exit 1'] } };
  const product = await lab.deployKubevirt({ config: { kubeconfig: stringify(kubeconfig) } });
  await tenant.expose('web');
  expect(await says('web', 'SyncFailed')).toContain('credential plugin failed');
  expect(product.process.stderr).not.toContain('hunter2');
});

test('a restart writes nothing, whatever the Services have been told', async () => {
  infra.allocator.withhold(({ spec }) => spec?.ports?.[0]?.port === 81);
  const product = await lab.deployKubevirt({ infraUser: INFRA_GRANTS.full });
  await tenant.join('w1');
  await tenant.expose('warned', { externalIPs: ['192.0.2.1'] });
  await tenant.expose('pending', { ports: [{ port: 81 }] });
  await says('warned', 'ExternalIPsDropped');
  await says('pending', 'Pending');
  await product.stop();
  const writes = () => product.tenantUser.writes().length + product.infraUser.writes().length;
  const before = writes();
  await product.start();
  await consistently(() => expect(writes()).toBe(before), { forMs: 2_000 });
});
