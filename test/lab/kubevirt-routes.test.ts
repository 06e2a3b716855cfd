import { describe, expect, test } from 'vitest';
import { allow, INFRA_GRANTS } from '../../lab/grants.ts';
import { newService } from '../../lab/objects.ts';
import { useLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { LOCAL, MANAGER, routeHelpers, SERVICE, WORKER } from '../support/routes.ts';
import { servedByGo, serviceWaits } from '../support/services.ts';

const lab = await useLab({ infra: { controllerManager: true } });
const { tenant, infra } = lab;
const { says, mirrorComesTo } = serviceWaits(lab);
const { slicesOf, routesTo, workers, placePods, placePodsOf, recordRoutes } = routeHelpers(lab);

const BOTH = ['10.0.0.1', '10.0.0.2'];
const PARKED = { 'underkube.io/selects': 'nothing' };

const deploy = (loadBalancer = {}, infraUser = INFRA_GRANTS.full) =>
  lab.deployKubevirt({ infraUser, config: { loadBalancer } });
const expectRoute = (service, route) => eventually(async () => expect(await infra.route(service)).toEqual(route));

/** A mirror as the first release left it: stamped, with a record that has no route. */
async function servedByFirstRelease(name, options, spec) {
  const served = await servedByGo(lab, name, options, { spec });
  const labels = { 'underkube.io/tenant-id': await tenant.identity() };
  const managed = {
    labels: Object.keys({ ...served.mirror.metadata.labels, ...labels }).sort(),
    annotations: Object.keys(options.annotations ?? {}),
  };
  await infra.services.patch(served.mirror.metadata.name, {
    metadata: { labels, annotations: { 'underkube.io/managed': JSON.stringify(managed) } },
  });
  return served;
}

describe('a route that exists', () => {
  test("the Go provider's selector stays, with a Warning only while it drops traffic, until the policy changes", async () => {
    await workers(2);
    await placePods('w1');
    const { service } = await servedByGo(lab, 'web', LOCAL);
    await deploy();
    expect(await says('web', 'EndpointSlicesUnavailable')).toContain('keeps the route');
    await placePods('w1', 'w2');
    await says('web', 'Provisioned');
    await expectRoute(service, { selector: WORKER, slices: BOTH, endpoints: BOTH });

    await placePods('w1');
    await tenant.services.patch('web', { spec: { externalTrafficPolicy: 'Cluster' } });
    await mirrorComesTo(service, ({ spec }) => expect(spec.externalTrafficPolicy).toBe('Cluster'));
    await tenant.services.patch('web', { spec: LOCAL });
    await expectRoute(service, { slices: ['10.0.0.1'], endpoints: ['10.0.0.1'] });
  });

  test('a new grant changes the route of new mirrors only', async () => {
    await workers(2);
    await Promise.all([placePods('w1'), placePodsOf('later', 'w2')]);
    const narrow = await deploy({}, INFRA_GRANTS.cozystack);
    const service = await tenant.expose('web', LOCAL);
    expect(await says('web', 'EndpointSlicesUnavailable')).toContain('endpoints');
    await narrow.stop();

    await deploy();
    await expectRoute(await tenant.expose('later', LOCAL), { slices: ['10.0.0.2'], endpoints: ['10.0.0.2'] });
    await eventually(async () => expect(await says('web', 'EndpointSlicesUnavailable')).not.toContain('Grant'));
    await expectRoute(service, { selector: WORKER, slices: BOTH, endpoints: BOTH });
  });

  test("the first release's parked selector stays through an upgrade, and goes with selectorless", async () => {
    await workers(2);
    await placePods('w1');
    const { service } = await servedByFirstRelease('web', LOCAL, { selector: PARKED });
    const product = await deploy({}, INFRA_GRANTS.cozystack);
    await says('web', 'Provisioned');
    await consistently(
      async () => expect(await infra.route(service)).toMatchObject({ selector: PARKED, slices: ['10.0.0.1'] }),
      { forMs: 2_500 },
    );
    await product.stop();

    await deploy({ selectorless: true }, INFRA_GRANTS.hypershift);
    await mirrorComesTo(service, ({ spec }) => expect(spec.selector).toBeUndefined());
  });

  test('turning selectorless on leaves neither a selector nor its endpoints', async () => {
    await workers(2);
    const product = await deploy();
    const service = await tenant.expose('web');
    await expectRoute(service, { selector: WORKER, slices: BOTH, endpoints: BOTH });
    await product.stop();
    await deploy({ selectorless: true }, INFRA_GRANTS.hypershift);
    await expectRoute(service, { slices: [], endpoints: [] });
  });

  test("the Go provider's slices keep their VMs, a control plane among them, and their form", async () => {
    await workers(2);
    await infra.addMachine('cp', { labels: { 'cluster.x-k8s.io/role': 'control-plane' }, addresses: ['10.0.0.7'] });
    await placePods('w1', 'cp');
    const { service, mirror } = await servedByGo(lab, 'web', {}, { spec: { selector: undefined } });
    // On a second swap, the Go provider has relabelled a slice that has one of our names.
    await infra.slices.create({
      metadata: {
        name: `${mirror.metadata.name}-ipv4-0`,
        labels: { [SERVICE]: mirror.metadata.name, [MANAGER]: 'kubevirt-eps-controller' },
      },
      addressType: 'IPv4',
      endpoints: [{ addresses: ['10.0.0.1'] }, { addresses: ['10.0.0.7'] }],
    });
    const history = await recordRoutes(service);
    await deploy({ selectorless: true, enableEPSController: true });
    await says('web', 'Provisioned');
    const slices = await slicesOf(service);
    expect(slices.map(({ metadata }) => metadata.labels?.[MANAGER])).toEqual(['underkube.io']);
    expect(slices[0]!.endpoints!.map(({ targetRef }) => targetRef)).toEqual([undefined, undefined]);
    expect(new Set(history.map(String))).toEqual(new Set(['10.0.0.1,10.0.0.7']));
  });
});

describe('a new Local mirror', () => {
  test("its endpoints are the selector's own, less the VMs without a Pod, whatever the guests report", async () => {
    const claimed = [
      {
        name: 'default',
        ipAddress: '10.0.2.2',
        ipAddresses: ['10.0.2.2', '2001:db8:aaaa::99'],
        infoSource: 'domain, guest-agent',
      },
    ];
    await workers(2, (n) => ({ addresses: [`10.0.0.${n}`], status: { interfaces: claimed } }));
    await placePods('w1');
    await deploy();
    const [ours, theirs] = [
      await tenant.expose('web', { ...LOCAL, ipFamilyPolicy: 'RequireDualStack' }),
      await tenant.expose('cluster'),
    ];
    await expectRoute(ours, { slices: ['10.0.0.1'], endpoints: ['10.0.0.1'] });
    await routesTo(theirs, BOTH);
    const endpointOfW1 = async (service) =>
      (await slicesOf(service))
        .flatMap(({ endpoints }) => endpoints ?? [])
        .filter(({ addresses }) => addresses[0] === '10.0.0.1');
    expect(await endpointOfW1(ours)).toEqual(await endpointOfW1(theirs));
    await says('web', 'Provisioned');
  });

  test('on a network where only a selector works it gets the selector, and says what is lost', async () => {
    await workers(2, () => ({
      spec: { domain: { devices: { interfaces: [{ name: 'default', binding: { name: 'l2bridge' } }] } } },
    }));
    await placePods('w1');
    await deploy();
    const service = await tenant.expose('web', LOCAL);
    expect(await says('web', 'EndpointSlicesUnavailable')).toContain('only a selector');
    expect((await infra.mirror(service)).spec?.selector).toEqual(WORKER);
  });

  test("with slices on and no grant on Pods, a VMI's address serves, and one that its guest chose does not", async () => {
    const interfaces = [
      {
        name: 'default',
        ipAddress: '10.0.0.1',
        ipAddresses: ['10.0.0.1', '2001:db8:aaaa::99'],
        infoSource: 'domain, guest-agent',
      },
    ];
    await workers(1, () => ({ status: { interfaces } }));
    await placePods('w1');
    await deploy({ enableEPSController: true }, [
      ...INFRA_GRANTS.hypershift,
      ...allow('*', 'endpointslices.discovery.k8s.io', true),
    ]);
    const service = await tenant.expose('web', { ...LOCAL, ipFamilyPolicy: 'RequireDualStack' });
    await says('web', 'Provisioned');
    await expectRoute(service, { slices: ['10.0.0.1'], endpoints: [] });
  });
});

test('a selector that cannot honour the exclusion label says so, and stopped VMs are not blamed on labels', async () => {
  await workers(1);
  await deploy();
  await tenant.expose('web');
  await says('web', 'Provisioned');
  const label = 'node.kubernetes.io/exclude-from-external-load-balancers';
  await tenant.nodes.patch('w1', { metadata: { labels: { [label]: 'true' } } });
  expect(await says('web', 'NodeNotExcluded')).toContain('w1');
  await tenant.nodes.patch('w1', { metadata: { labels: { [label]: null } } });
  await says('web', 'Provisioned');

  await infra.haltMachine('w1');
  expect(await says('web', 'NoBackends')).toContain('is running');
});

describe('a shared address', () => {
  const KEY = 'metallb.io/allow-shared-ip';
  const ALLOWED = { annotations: { allow: ['*/allow-shared-ip'] } };
  const sharing = (port, more = {}) => ({
    annotations: { [KEY]: 'dns' },
    ports: [{ port }],
    loadBalancerIP: '192.0.2.53',
    selector: { app: 'dns' },
    ...more,
  });
  const byGo = (name, options) => servedByGo(lab, name, options, { spec: { loadBalancerIP: options.loadBalancerIP } });

  test('Local Services on slices share one exactly when they select the same Pods', async () => {
    await workers(2);
    await deploy(ALLOWED);
    await tenant.expose('first', sharing(53, LOCAL));
    expect(await tenant.address('first')).toBe('192.0.2.53');
    const alike = await tenant.expose('alike', sharing(54, LOCAL));
    expect(await tenant.address('alike')).toBe('192.0.2.53');
    expect((await infra.mirror(alike)).spec?.selector).toBeUndefined();

    await tenant.expose('other', sharing(55, { ...LOCAL, selector: { app: 'other' } }));
    await tenant.expose('cluster', sharing(56));
    for (const name of ['other', 'cluster']) await says(name, 'InfraWarning');

    await tenant.services.patch('cluster', { spec: LOCAL });
    expect(await tenant.address('cluster')).toBe('192.0.2.53');
  });

  test("with the operator's key too, only Local Services that select the same Pods share one", async () => {
    await workers(2);
    await lab.deployKubevirt({ infraUser: INFRA_GRANTS.full, config: { infraAnnotations: { [KEY]: 'dns' } } });
    const keyless = { ...LOCAL, annotations: {} };
    for (const [name, port] of Object.entries({ first: 53, alike: 54 })) {
      await tenant.expose(name, sharing(port, keyless));
      expect(await tenant.address(name)).toBe('192.0.2.53');
    }
    await tenant.expose('other', sharing(55, { ...keyless, selector: { app: 'other' } }));
    await says('other', 'InfraWarning');
  });

  test("a Local Service with Cilium's key gets the selector, without which Cilium would not share", async () => {
    await workers(2);
    await deploy({ annotations: { allow: ['lbipam.cilium.io/sharing-key'] } });
    const annotations = { 'lbipam.cilium.io/sharing-key': 'dns' };
    const service = await tenant.expose('first', { ...LOCAL, annotations });
    await tenant.address('first');
    expect(await infra.mirror(service)).toMatchObject({ metadata: { annotations }, spec: { selector: WORKER } });
  });

  test('a pair on slices that loses the grant keeps its address, and says what is wrong', async () => {
    await workers(2);
    const product = await deploy(ALLOWED);
    for (const [name, port] of Object.entries({ tcp: 53, udp: 54 })) {
      await tenant.expose(name, sharing(port, LOCAL));
      await tenant.address(name);
    }
    await product.stop();
    await deploy(ALLOWED, INFRA_GRANTS.standard);
    await says('tcp', 'EndpointSlicesUnavailable');
    expect(await tenant.address('tcp')).toBe('192.0.2.53');
  });

  test('an adopted pair stays together, a new Service joins it, and no change of settings splits it', async () => {
    await workers(2);
    const pair = [await byGo('tcp', sharing(53, LOCAL)), await byGo('udp', sharing(54, LOCAL))];
    const product = await deploy(ALLOWED);
    const third = await tenant.expose('third', sharing(55, LOCAL));
    expect(await tenant.address('third')).toBe('192.0.2.53');
    await product.stop();

    await deploy({ ...ALLOWED, selectorless: true });
    for (const name of ['tcp', 'udp', 'third']) await says(name, 'SharedAddressKept');
    for (const service of [...pair.map((one) => one.service), third]) {
      expect(await infra.mirror(service)).toMatchObject({
        spec: { selector: WORKER },
        status: { loadBalancer: { ingress: [{ ip: '192.0.2.53' }] } },
      });
    }
  });

  test("a change of policy waits while the address is shared, even with a Service that is not the tenant's", async () => {
    await workers(2);
    await deploy(ALLOWED);
    const service = await tenant.expose('web', sharing(53));
    await tenant.address('web');
    await infra.services.create(newService('operators', sharing(54)));
    await eventually(async () =>
      expect((await infra.services.get('operators')).status?.loadBalancer?.ingress).toHaveLength(1),
    );

    await tenant.services.patch('web', { spec: LOCAL });
    await says('web', 'SharedAddressKept');
    expect((await infra.mirror(service)).spec).toMatchObject({ externalTrafficPolicy: 'Cluster', selector: WORKER });

    await tenant.services.patch('web', { metadata: { annotations: { [KEY]: null } }, spec: { loadBalancerIP: null } });
    await mirrorComesTo(service, ({ spec }) =>
      expect([spec.externalTrafficPolicy, spec.selector]).toEqual(['Local', undefined]),
    );
  });
});
