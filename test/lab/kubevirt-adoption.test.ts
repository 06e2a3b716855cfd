import { randomUUID } from 'node:crypto';
import { beforeEach, expect, test } from 'vitest';
import { INFRA_GRANTS } from '../../lab/grants.ts';
import { useLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { goMirror, servedByGo, serviceWaits } from '../support/services.ts';

const lab = await useLab({ infra: { singleStack: true } });
const { tenant, infra } = lab;
const { says, mirrorComesTo } = serviceWaits(lab);

const STAMP = 'underkube.io/tenant-id';
const DNS = 'external-dns.alpha.kubernetes.io/hostname';

beforeEach(async () => {
  await infra.addMachine('w1');
});

/** A mirror whose Service does not exist. */
function stray(labels, options = {}) {
  const service = {
    metadata: { name: 'gone', namespace: 'default', uid: randomUUID() },
    spec: { ports: [{ port: 80, nodePort: 30_001 }] },
  };
  const mirror = goMirror(service, options);
  return infra.services.create({
    ...mirror,
    metadata: { ...mirror.metadata, labels: { ...mirror.metadata.labels, ...labels } },
  });
}

test("the Go provider's mirror is stamped, and keeps its UID, address and spec", async () => {
  const { service, mirror, address } = await servedByGo(lab, 'web', { annotations: { 'example.com/a': '1' } });
  await lab.deployKubevirt();
  await says('web', 'Provisioned');
  const adopted = await infra.mirror(service);
  expect([adopted.metadata.uid, adopted.spec, await tenant.address('web')]).toEqual([
    mirror.metadata.uid,
    mirror.spec,
    address,
  ]);
  expect(adopted.metadata.labels?.[STAMP]).toBe(await tenant.identity());

  await tenant.services.patch('web', { metadata: { annotations: { 'example.com/a': null } } });
  await mirrorComesTo(service, ({ metadata }) => expect(metadata.annotations).not.toHaveProperty(['example.com/a']));
});

test('differences are reported and held across a restart, each until its field is next edited', async () => {
  const selector = { fixed: 'by-hand' };
  const { service, mirror, address } = await servedByGo(
    lab,
    'web',
    {
      loadBalancerIP: '192.0.2.7',
      externalIPs: ['192.0.2.1'],
      annotations: { 'example.com/pool': 'new', [DNS]: 'a.example.com' },
    },
    {
      spec: { selector, externalIPs: ['192.0.2.1'] },
      annotations: { 'example.com/pool': 'old', 'example.com/fix': 'x' },
    },
  );
  const product = await lab.deployKubevirt();
  const message = await says('web', 'AdoptedWithDifferences');
  for (const field of [
    'loadBalancerIP (none instead of 192.0.2.7)',
    'selector',
    'example.com/pool (old instead of new)',
  ])
    expect(message).toContain(field);
  await product.restart();

  await tenant.services.patch('web', { spec: { ports: [{ port: 81 }] } });
  const held = await mirrorComesTo(service, ({ spec }) => expect(spec.ports[0].port).toBe(81));
  expect({ ...held.spec, ports: [] }).toEqual({ ...mirror.spec, ports: [] });
  expect(held.metadata.annotations).toMatchObject(mirror.metadata.annotations!);
  expect(await tenant.address('web')).toBe(address);

  await tenant.services.patch('web', {
    metadata: { annotations: { 'example.com/pool': 'newer', [DNS]: 'b.example.com' } },
  });
  await mirrorComesTo(service, ({ metadata, spec }) => {
    expect(metadata.annotations).toMatchObject({ 'example.com/pool': 'newer', 'example.com/fix': 'x' });
    expect([metadata.annotations[DNS], spec.loadBalancerIP]).toEqual(['a.example.com', undefined]);
  });
  await tenant.services.patch('web', { spec: { loadBalancerIP: '192.0.2.8', externalIPs: ['192.0.2.2'] } });
  await mirrorComesTo(service, ({ spec }) =>
    expect([spec.loadBalancerIP, spec.externalIPs, spec.selector]).toEqual(['192.0.2.8', undefined, selector]),
  );

  await product.stop();
  await lab.deployKubevirt({ config: { loadBalancer: { vmSelector: { pool: 'edge' } } } });
  await mirrorComesTo(service, ({ spec }) => expect(spec.selector).toEqual({ pool: 'edge' }));
});

test("source ranges apply at once, with an Event, and an operator's own are not lifted", async () => {
  const open = await servedByGo(lab, 'open', { loadBalancerSourceRanges: ['10.1.0.0/16'] });
  const closed = await servedByGo(lab, 'closed', {}, { spec: { loadBalancerSourceRanges: ['10.2.0.0/16'] } });
  await lab.deployKubevirt();
  expect((await tenant.event('open', 'SourceRangesApplied')).message).toContain('10.1.0.0/16');
  expect((await infra.mirror(open.service)).spec?.loadBalancerSourceRanges).toEqual(['10.1.0.0/16']);
  expect(await says('closed', 'AdoptedWithDifferences')).toContain('loadBalancerSourceRanges');
  expect((await infra.mirror(closed.service)).spec?.loadBalancerSourceRanges).toEqual(['10.2.0.0/16']);
});

test('a primary family that cannot change blocks no other edit', async () => {
  const { service } = await servedByGo(lab, 'web', { ipFamilies: ['IPv6'] });
  await lab.deployKubevirt();
  await says('web', 'ImmutableField');
  await tenant.services.patch('web', { spec: { sessionAffinity: 'ClientIP' } });
  await mirrorComesTo(service, ({ spec }) =>
    expect(spec).toMatchObject({ sessionAffinity: 'ClientIP', ipFamilies: ['IPv4'] }),
  );
});

test('PreferDualStack is served on a single-stack infra, and RequireDualStack says why not', async () => {
  await lab.deployKubevirt();
  await tenant.expose('v4-first', { ipFamilyPolicy: 'PreferDualStack' });
  await tenant.expose('v6-first', { ipFamilyPolicy: 'PreferDualStack', ipFamilies: ['IPv6', 'IPv4'] });
  await tenant.expose('required', { ipFamilyPolicy: 'RequireDualStack' });
  await says('v4-first', 'Provisioned');
  await says('v6-first', 'Provisioned');
  expect(await says('required', 'MirrorRejected')).toContain('not configured');
});

test('our own orphans are collected, and what only looks like ours is reported and left', async () => {
  const identity = await tenant.identity();
  const others = [
    await stray({}),
    await stray({ [STAMP]: randomUUID() }),
    await stray({ [STAMP]: identity }, { cluster: 'other' }),
  ];
  const product = await lab.deployKubevirt();
  await product.process.logged(/left alone/, {
    loadBalancer: `Service ${infra.namespace}/${others[0]!.metadata.name}`,
  });
  const orphan = await stray({ [STAMP]: identity });
  await eventually(async () => expect(await infra.services.find(orphan.metadata.name)).toBeUndefined());
  expect(await infra.services.list()).toHaveLength(3);
  expect(product.infraUser.writes().map(({ name }) => name)).toEqual([orphan.metadata.name]);
});

test("when the tenant's identity changes, its mirrors are stamped again and kept", async () => {
  await lab.deployKubevirt();
  const service = await tenant.expose('web');
  const address = await tenant.address('web');
  const before = await tenant.services.get('kubernetes');
  await tenant.services.delete(before.metadata);
  const identity = await eventually(() => tenant.identity());
  expect(identity).not.toBe(before.metadata.uid);
  await mirrorComesTo(service, ({ metadata }) => expect(metadata.labels[STAMP]).toBe(identity));
  expect(await tenant.address('web')).toBe(address);
});

test("another cluster's mirror is not touched, even by a Service with the same UID", async () => {
  const service = await tenant.expose('web');
  const theirs = goMirror(service, { cluster: 'other' });
  await infra.services.create({
    ...theirs,
    metadata: { ...theirs.metadata, labels: { ...theirs.metadata.labels, [STAMP]: randomUUID() } },
  });
  const product = await lab.deployKubevirt();
  await says('web', 'MirrorConflict');
  await tenant.services.delete(service.metadata);
  await eventually(async () => expect(await tenant.services.find('web')).toBeUndefined());
  expect(product.infraUser.writes().filter(({ code }) => code < 300)).toEqual([]);
});

test('a swap into the wrong namespace keeps every address and finalizer, even once a new Service is served there', async () => {
  await tenant.join('w1', { uninitialized: false, providerID: 'kubevirt://w1' });
  const { address } = await servedByGo(lab, 'web');
  const leaving = await servedByGo(lab, 'leaving');
  await infra.addNamespace('wrong');
  const infraUser = INFRA_GRANTS.minimal.map((grant) => ({ ...grant, namespace: 'wrong' }));
  const product = await lab.deployKubevirt({ infraUser, config: { namespace: 'wrong' } });
  await says('web', 'WrongScope');
  await tenant.expose('new');
  await tenant.address('new');
  await tenant.services.delete(leaving.service.metadata);
  await product.restart();
  await consistently(async () => {
    expect(product.infraUser.writes()).toHaveLength(1);
    await tenant.services.get('leaving');
  });
  expect(await tenant.address('web')).toBe(address);

  await product.stop();
  await lab.deployKubevirt();
  await says('web', 'Provisioned');
  expect(await tenant.address('web')).toBe(address);
  await eventually(async () => expect(await infra.services.find(leaving.mirror.metadata.name)).toBeUndefined());
});
