import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { INFRA_GRANTS } from '../../lab/grants.ts';
import { addressesOf, CLEANUP_FINALIZER, newService } from '../../lab/objects.ts';
import { Authority } from '../../lab/pki.ts';
import { freePort } from '../../lab/ports.ts';
import { useLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { LEASES } from '../../src/kube/resources.ts';
import { httpsGet } from '../support/https.ts';
import { servedByGo, serviceWaits } from '../support/services.ts';

const lab = await useLab();
const { tenant, infra } = lab;
const { says, condition, mirrorComesTo } = serviceWaits(lab);

const DNS = 'external-dns.alpha.kubernetes.io/hostname';
const BASELINE = 'underkube.io/baseline';

beforeEach(async () => {
  await infra.addMachine('w1');
});

const editMirror = async (service, patch) => infra.services.patch((await infra.mirror(service)).metadata.name, patch);
const editsOf = (product) => product.infraUser.writes().filter(({ verb, code }) => verb === 'patch' && code === 200);

/** Gives the infra an admission webhook that sets this field of every Service's spec. */
async function pinInInfra(field, value) {
  const policies = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';
  const authority = await Authority.create('pin');
  const server = createServer(await authority.issue({ name: 'pin' }), (request, response) => {
    void json(request).then(({ request: { uid } }) => {
      const patch = btoa(JSON.stringify([{ op: 'add', path: `/spec/${field}`, value }]));
      response.end(
        JSON.stringify({
          apiVersion: 'admission.k8s.io/v1',
          kind: 'AdmissionReview',
          response: { uid, allowed: true, patchType: 'JSONPatch', patch },
        }),
      );
    });
  });
  const port = await freePort();
  server.listen(port, '127.0.0.1');
  onTestFinished(async () => {
    await infra.deleteAll(policies);
    server.close().closeAllConnections();
  });
  const rules = [{ apiGroups: [''], apiVersions: ['v1'], resources: ['services'], operations: ['CREATE', 'UPDATE'] }];
  const clientConfig = { url: `https://127.0.0.1:${port}`, caBundle: btoa(authority.cert) };
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': infra.namespace } };
  const webhook = {
    name: 'pin.example.com',
    rules,
    clientConfig,
    namespaceSelector,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
  };
  await infra.post(policies, { metadata: { name: 'pin' }, webhooks: [webhook] });
  await eventually(async () =>
    expect((await infra.services.create(newService('probe'), { dryRun: true })).spec?.[field]).toEqual(value),
  );
}

describe('another writer on a mirror', () => {
  test.each([
    ['externalTrafficPolicy', { spec: { externalTrafficPolicy: 'Local' } }],
    ['externalIPs', { spec: { externalIPs: ['192.0.2.99'] } }],
    ['annotation example.com/a', { metadata: { annotations: { 'example.com/a': 'theirs' } } }],
    ['loadBalancerSourceRanges', { spec: { loadBalancerSourceRanges: ['10.1.1.0/24'] } }],
  ])('its %s is repaired once, and then stays, across a restart too', async (field, patch) => {
    const product = await lab.deployKubevirt();
    const service = await tenant.expose('web', {
      annotations: { 'example.com/a': 'ours' },
      loadBalancerSourceRanges: ['10.1.0.0/16'],
    });
    await says('web', 'Provisioned');
    await editMirror(service, patch);
    await mirrorComesTo(service, (mirror) => expect(mirror).not.toMatchObject(patch));
    expect((await tenant.event('web', 'MirrorRepaired')).message).toContain(field);

    await editMirror(service, patch);
    expect(await says('web', 'OverriddenByInfra')).toContain(field);
    await product.restart();
    await tenant.services.patch('web', { spec: { sessionAffinity: 'ClientIP' } });
    expect(await mirrorComesTo(service, ({ spec }) => expect(spec.sessionAffinity).toBe('ClientIP'))).toMatchObject(
      patch,
    );
  });

  test("the tenant's next edit of a field that we yielded applies", async () => {
    await lab.deployKubevirt();
    const service = await tenant.expose('web', { annotations: { 'example.com/a': 'ours' } });
    await eventually(async () => {
      await editMirror(service, { metadata: { annotations: { 'example.com/a': 'theirs' } } });
      expect((await condition('web'))?.message).toContain('theirs instead of ours');
    });
    await tenant.services.patch('web', { metadata: { annotations: { 'example.com/a': 'new' } } });
    await says('web', 'Provisioned');
    expect((await infra.mirror(service)).metadata.annotations).toMatchObject({ 'example.com/a': 'new' });
  });

  test('a value that admission in the infra puts back within our own request is yielded too', async () => {
    await pinInInfra('externalTrafficPolicy', 'Local');
    const product = await lab.deployKubevirt();
    await tenant.expose('web');
    await says('web', 'OverriddenByInfra');
    expect(editsOf(product).length).toBeLessThan(4);
  });

  test('source ranges that admission in the infra widens are reported, and retried with back-off', async () => {
    await pinInInfra('loadBalancerSourceRanges', ['10.0.0.0/8']);
    await lab.deployKubevirt();
    await tenant.expose('web', { loadBalancerSourceRanges: ['10.1.0.0/16'] });
    await eventually(async () => expect((await condition('web'))?.message).toContain('wider than the Service asks'));
  });

  test('an edit that the infra finds invalid is not sent again', async () => {
    const product = await lab.deployKubevirt();
    const service = await tenant.expose('web');
    await says('web', 'Provisioned');
    await editMirror(service, { metadata: { annotations: { 'example.com/theirs': 'x'.repeat(200_000) } } });
    await tenant.services.patch('web', { metadata: { annotations: { 'example.com/ours': 'x'.repeat(200_000) } } });
    await says('web', 'MirrorRejected');
    const refusals = () => product.infraUser.writes().filter(({ code }) => code === 422).length;
    const before = refusals();
    // The write of the condition may cause one more attempt.
    await consistently(() => expect(refusals()).toBeLessThanOrEqual(before + 2), { forMs: 4_000 });
  });

  test('source ranges that are wider than the tenant asked are repaired every time', async () => {
    await lab.deployKubevirt();
    const service = await tenant.expose('web', { loadBalancerSourceRanges: ['10.1.0.0/16'] });
    await says('web', 'Provisioned');
    for (let round = 0; round < 12; round++) {
      await editMirror(service, { spec: { loadBalancerSourceRanges: ['10.0.0.0/8'] } });
      await mirrorComesTo(service, ({ spec }) => expect(spec.loadBalancerSourceRanges).toEqual(['10.1.0.0/16']));
    }
  });

  test("an allocator's own records are neither copied, repaired nor warned of", async () => {
    const product = await lab.deployKubevirt();
    const records = (value) => ({ 'field.cattle.io/publicEndpoints': value, 'kube-vip.io/vipHost': value });
    const service = await tenant.expose('web', { annotations: records('tenant') });
    const address = await tenant.address('web');
    expect(Object.keys((await infra.mirror(service)).metadata.annotations!)).not.toContain('kube-vip.io/vipHost');
    const patch = { metadata: { annotations: records('infra') }, spec: { externalIPs: [address] } };
    await editMirror(service, patch);
    await consistently(async () =>
      expect([editsOf(product), (await condition('web'))?.reason]).toEqual([[], 'Provisioned']),
    );
  });
});

describe('what the Go provider copied', () => {
  test('a value that policy would deny stays through edits, and goes when the tenant removes it', async () => {
    const externalIPs = ['192.0.2.1'];
    const { service } = await servedByGo(
      lab,
      'web',
      { annotations: { [DNS]: 'a.example.com' }, externalIPs },
      { spec: { externalIPs } },
    );
    const product = await lab.prepareKubevirt();
    expect((await lab.launch(['doctor', ...product.args]).exited).stdout).not.toMatch(/external-dns|externalIPs/);
    await product.start();
    await says('web', 'Provisioned');

    await tenant.services.patch('web', {
      metadata: { annotations: { [DNS]: 'a.example.com,b.example.com' } },
      spec: { externalIPs: ['192.0.2.1', '192.0.2.2'], sessionAffinity: 'ClientIP' },
    });
    const kept = await mirrorComesTo(service, ({ spec }) => expect(spec.sessionAffinity).toBe('ClientIP'));
    expect(kept).toMatchObject({ metadata: { annotations: { [DNS]: 'a.example.com' } }, spec: { externalIPs } });
    expect(await says('web', 'AnnotationDropped')).toMatch(/external-dns.* externalIPs 192\.0\.2\.2 are/);

    await tenant.services.patch('web', { metadata: { annotations: { [DNS]: null } }, spec: { externalIPs: null } });
    await mirrorComesTo(service, ({ metadata, spec }) =>
      expect([metadata.annotations[DNS], spec.externalIPs]).toEqual([undefined, undefined]),
    );
    await tenant.services.patch('web', { metadata: { annotations: { [DNS]: 'again.example.com' } } });
    await says('web', 'AnnotationDropped');
    expect((await infra.mirror(service)).metadata.annotations).not.toHaveProperty([DNS]);
  });

  test('removing the baseline applies what was held', async () => {
    const { service } = await servedByGo(
      lab,
      'web',
      { annotations: { 'example.com/a': 'new' } },
      { annotations: { 'example.com/a': 'old' } },
    );
    await lab.deployKubevirt();
    expect(await says('web', 'AdoptedWithDifferences')).toContain('old instead of new');
    await editMirror(service, { metadata: { annotations: { [BASELINE]: null } } });
    await says('web', 'Provisioned');
    expect((await infra.mirror(service)).metadata.annotations?.['example.com/a']).toBe('new');
  });

  test('an edit that was made while another provider held the Lease is held at the second swap too', async () => {
    const product = await lab.deployKubevirt();
    const service = await tenant.expose('web');
    const address = await tenant.address('web');
    await product.stop();
    await tenant.services.patch('web', { spec: { loadBalancerIP: '192.0.2.7' } });
    await tenant.client.api(LEASES, 'kube-system').patch('cloud-controller-manager', { spec: { leaseTransitions: 1 } });

    await product.start();
    await says('web', 'AdoptedWithDifferences');
    expect(addressesOf(await infra.mirror(service))).toEqual([address]);

    await product.stop();
    await tenant.services.patch('web', { spec: { loadBalancerIP: '192.0.2.8' } });
    await product.start();
    await eventually(async () => expect(await tenant.address('web')).toBe('192.0.2.8'));
  });
});

describe("the allocator's reasons", () => {
  const REQUEST = 'metallb.io/loadBalancerIPs';

  test.each([
    ['with its Events', INFRA_GRANTS.full, 'InfraWarning'],
    ['without them', INFRA_GRANTS.standard, 'RequestedAddressUnavailable'],
  ])('a request that is not met is reported while the old address serves, %s', async (_, infraUser, reason) => {
    await lab.deployKubevirt({ infraUser });
    await tenant.expose('web');
    const address = await tenant.address('web');
    await tenant.services.patch('web', { metadata: { annotations: { [REQUEST]: '192.0.2.999' } } });
    expect(await says('web', reason)).toContain('192.0.2.999');
    expect(await tenant.address('web')).toBe(address);

    await tenant.services.patch('web', { spec: { sessionAffinity: 'ClientIP' } });
    await consistently(async () => expect((await condition('web'))?.reason).not.toBe('Provisioned'));

    await tenant.services.patch('web', { metadata: { annotations: { [REQUEST]: null } } });
    await says('web', 'Provisioned');
  });

  test("a mistyped address is the tenant's to mend, so it raises neither of the operator's alerts", async () => {
    const flags = ['--authorization-always-allow-paths=/metrics'];
    const product = await lab.deployKubevirt({ health: true, flags });
    await tenant.expose('web', { annotations: { [REQUEST]: '192.0.2.999' } });
    await says('web', 'RequestedAddressUnavailable');
    await eventually(async () => {
      const { body } = await httpsGet(`${product.healthUrl}/metrics`);
      expect(body).toMatch(/^underkube_load_balancers_pending 0$/m);
      expect(body).not.toMatch(/^underkube_reconcile_errors_total/m);
    });
    await tenant.services.patch('web', { metadata: { annotations: { [REQUEST]: '192.0.2.9' } } });
    expect(await tenant.address('web')).toBe('192.0.2.9');
  });

  test("a reason outlasts its Event and a restart, and names no other tenant's Service", async () => {
    await infra.services.create(newService('payroll', { loadBalancerIP: '192.0.2.7' }));
    await eventually(async () => expect(addressesOf(await infra.services.get('payroll'))).toEqual(['192.0.2.7']));
    const product = await lab.deployKubevirt({ infraUser: INFRA_GRANTS.full });
    await tenant.expose('web', { loadBalancerIP: '192.0.2.7' });
    const message = await says('web', 'InfraWarning');
    expect(message).toMatch(/"default\/web".* in use by another Service\.$/);

    await product.stop();
    await infra.deleteAll(`/api/v1/namespaces/${infra.namespace}/events`);
    const writes = product.tenantUser.writes().length;
    await product.start();
    await consistently(async () =>
      expect([(await condition('web'))?.message, product.tenantUser.writes().length]).toEqual([message, writes]),
    );
  });

  test('a condition on the mirror reaches the tenant, with no grant on Events', async () => {
    infra.allocator.withhold();
    await lab.deployKubevirt();
    const { name } = (await infra.mirror(await tenant.expose('web'))).metadata;
    const refusal = {
      type: 'cilium.io/IPAMRequestSatisfied',
      status: 'False',
      reason: 'no_pool',
      message: 'There are no enabled pools',
    };
    await infra.services.patchStatus(name, {
      status: { conditions: [{ ...refusal, lastTransitionTime: '2026-01-01T00:00:00Z' }] },
    });
    expect(await says('web', 'InfraWarning')).toBe('The infra reports: no_pool: There are no enabled pools.');
  });
});

describe('classes', () => {
  test('defaultClass gives new and waiting mirrors a class, and leaves one that serves', async () => {
    const serving = await servedByGo(lab, 'serving');
    infra.allocator.configure({ loadBalancerClass: 'example.com/metal' });
    const classless = await lab.deployKubevirt();
    await tenant.expose('waiting');
    await says('waiting', 'Pending');
    await classless.stop();

    await lab.deployKubevirt({
      config: { loadBalancer: { defaultClass: 'example.com/metal', creationPollInterval: 1 } },
    });
    await tenant.expose('new');
    for (const name of ['new', 'waiting', 'serving']) await says(name, 'Provisioned');
    expect((await infra.mirror(serving.service)).metadata.uid).toBe(serving.mirror.metadata.uid);
  });

  test.each(['running', 'down'])(
    'a Service that is handed to another class while we are %s loses its mirror and our marks',
    async (state) => {
      const product = await lab.deployKubevirt();
      await tenant.expose('web');
      await says('web', 'Provisioned');
      if (state === 'down') await product.stop();
      await tenant.services.patch('web', { spec: { type: 'NodePort' } });
      await tenant.services.patch('web', { spec: { type: 'LoadBalancer', loadBalancerClass: 'example.com/other' } });
      if (state === 'down') await product.start();
      await eventually(async () => {
        const { metadata, status } = await tenant.services.get('web');
        expect([await infra.services.list(), metadata.finalizers, metadata.annotations, status?.conditions]).toEqual([
          [],
          undefined,
          undefined,
          undefined,
        ]);
      });
    },
  );

  test('a class that the operator stops mapping costs no address', async () => {
    const product = await lab.deployKubevirt({ config: { loadBalancer: { classes: { 'example.com/public': '' } } } });
    const service = await tenant.expose('web', { loadBalancerClass: 'example.com/public' });
    const address = await tenant.address('web');
    await product.stop();
    await lab.deployKubevirt();
    await says('web', 'ClassNotMapped');
    expect([addressesOf(await infra.mirror(service)), (await tenant.services.get('web')).metadata.finalizers]).toEqual([
      [address],
      [CLEANUP_FINALIZER],
    ]);
  });
});

test('0.0.0.0/0 alone admits everyone, in both families', async () => {
  await lab.deployKubevirt();
  const service = await tenant.expose('web', {
    ipFamilyPolicy: 'RequireDualStack',
    loadBalancerSourceRanges: ['0.0.0.0/0'],
  });
  expect((await infra.mirror(service)).spec?.loadBalancerSourceRanges).toBeUndefined();
  await tenant.services.patch('web', { spec: { loadBalancerSourceRanges: ['0.0.0.0/0', '2001:db8::/32'] } });
  await mirrorComesTo(service, ({ spec }) =>
    expect(spec.loadBalancerSourceRanges).toEqual(['0.0.0.0/0', '2001:db8::/32']),
  );
});
