import { expect, test } from 'vitest';
import { INFRA_GRANTS, TENANT_GRANTS } from '../../lab/grants.ts';
import { useLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { LOCAL, MANAGER, routeHelpers, SERVICE, WORKER } from '../support/routes.ts';
import { servedByGo, serviceWaits } from '../support/services.ts';

const lab = await useLab({ infra: { controllerManager: true } });
const { tenant, infra } = lab;
const { says } = serviceWaits(lab);

const { slicesOf, ready, targetsIn, routesTo, workers, placePods, recordRoutes } = routeHelpers(lab);

const deploy = (loadBalancer = {}, options = {}) =>
  lab.deployKubevirt({ infraUser: INFRA_GRANTS.full, config: { loadBalancer }, ...options });

test('with Local, traffic follows Pods, their readiness, VM addresses and live migration, in both families', async () => {
  await workers(3, () => ({ binding: 'masquerade' }));
  await deploy();
  await placePods('w1');
  const service = await tenant.expose('web', { ...LOCAL, ipFamilyPolicy: 'RequireDualStack' });
  await routesTo(service, ['10.0.0.1', 'fd00::1']);
  expect((await infra.mirror(service)).spec?.selector).toBeUndefined();
  expect((await slicesOf(service))[0]?.ports).toEqual([
    { name: '', protocol: 'TCP', port: service.spec?.ports?.[0]?.nodePort },
  ]);

  await placePods('w2', 'w3');
  await routesTo(service, ['10.0.0.2', '10.0.0.3', 'fd00::2', 'fd00::3']);
  await placePods('w2', { nodeName: 'w3', conditions: { ready: false } });
  await routesTo(service, ['10.0.0.2', 'fd00::2']);

  const history = await recordRoutes(service);
  await infra.vmis.patch('w2', {
    status: { migrationState: { completed: false }, conditions: [{ type: 'Ready', status: 'False' }] },
  });
  await infra.migrateMachine('w2', 'host-9', ['10.0.0.22', 'fd00::22']);
  await routesTo(service, ['10.0.0.22', 'fd00::22']);
  expect(ready(await slicesOf(service)).map(({ nodeName }) => nodeName)).toEqual(['host-9', 'host-9']);
  expect(history.filter((routes) => routes.length < 2)).toEqual([]);

  await infra.vmis.patch('w2', { status: { migrationState: { completed: true } } });
  await routesTo(service, []);
  await tenant.services.delete(service.metadata);
  await eventually(async () => expect(await slicesOf(service)).toEqual([]));
});

test('past 100 endpoints they are spread over slices, and one change rewrites one slice', async () => {
  await workers(130);
  const product = await deploy();
  const names = Array.from({ length: 130 }, (_, at) => `w${at + 1}`);
  await placePods(...names);
  const service = await tenant.expose('web', LOCAL);
  await eventually(async () =>
    expect((await slicesOf(service)).map(({ endpoints }) => endpoints?.length)).toEqual([100, 30]),
  );

  await says('web', 'Provisioned');
  const before = product.infraUser.writes().length;
  await placePods(...names.slice(1));
  await eventually(async () => expect(targetsIn(await slicesOf(service))).toHaveLength(129));
  const writes = () =>
    product.infraUser
      .writes()
      .slice(before)
      .map(({ verb, resource }) => `${verb} ${resource}`);
  await eventually(() => expect(writes()).toEqual(['update endpointslices', 'update endpoints']));
});

test("a Pod with no Node sends traffic to all of this cluster's VMs, as they come and go, and to no other's", async () => {
  await workers(2);
  await infra.addMachine('theirs', { cluster: 'other', addresses: ['10.9.9.9'] });
  await deploy();
  await placePods({});
  const service = await tenant.expose('web', LOCAL);
  await routesTo(service, ['10.0.0.1', '10.0.0.2']);
  await infra.destroyMachine('w1');
  await infra.addMachine('w3', { addresses: ['10.0.0.3'] });
  await routesTo(service, ['10.0.0.2', '10.0.0.3']);

  await tenant.join('forged', { uninitialized: false, providerID: 'kubevirt://theirs' });
  await placePods('forged', 'theirs');
  await routesTo(service, []);
  expect(await says('web', 'NoBackends')).toContain('No VM with a ready Pod');
});

test('a change of policy switches between selector and slices, both ways, with no gap and nothing stale', async () => {
  await workers(2);
  await deploy();
  await placePods('w1');
  const service = await tenant.expose('web');
  await routesTo(service, ['10.0.0.1', '10.0.0.2']);
  const history = await recordRoutes(service);

  await tenant.services.patch('web', { spec: LOCAL });
  await routesTo(service, ['10.0.0.1']);
  await eventually(async () =>
    expect(await infra.route(service)).toEqual({ slices: ['10.0.0.1'], endpoints: ['10.0.0.1'] }),
  );

  await tenant.services.patch('web', { spec: { externalTrafficPolicy: 'Cluster' } });
  const both = ['10.0.0.1', '10.0.0.2'];
  await eventually(async () =>
    expect(await infra.route(service)).toEqual({ selector: WORKER, slices: both, endpoints: both }),
  );
  await eventually(async () =>
    expect(await infra.slices.list({ labelSelector: `${MANAGER}=underkube.io` })).toEqual([]),
  );
  expect(history.filter((routes) => !routes.includes('10.0.0.1'))).toEqual([]);
});

test('a working selector is not given up for slices that would be empty', async () => {
  await workers(2, () => ({ status: { interfaces: [] } }));
  await placePods('w1');
  await deploy({ enableEPSController: true }, { infraUser: INFRA_GRANTS.cozystack });
  const service = await tenant.expose('web');
  await says('web', 'Provisioned');
  await tenant.services.patch('web', { spec: LOCAL });
  expect(await says('web', 'EndpointSlicesUnavailable')).toContain('report no address');
  await routesTo(service, ['10.0.0.1', '10.0.0.2']);

  await infra.migrateMachine('w1', 'host-1', ['10.0.0.9']);
  await eventually(async () => expect(await infra.route(service)).toEqual({ slices: ['10.0.0.9'], endpoints: [] }));
});

test('turning slices off hands traffic back to the selector', async () => {
  await workers(2);
  const product = await deploy();
  await placePods('w1');
  const service = await tenant.expose('web', LOCAL);
  await routesTo(service, ['10.0.0.1']);
  await product.stop();

  await deploy({ enableEPSController: false });
  expect(await says('web', 'EndpointSlicesUnavailable')).toContain('enableEPSController');
  await routesTo(service, ['10.0.0.1', '10.0.0.2']);
  await eventually(async () =>
    expect(await infra.slices.list({ labelSelector: `${MANAGER}=underkube.io` })).toEqual([]),
  );
});

test.each([
  { side: 'infra', options: { infraUser: INFRA_GRANTS.standard } },
  { side: 'tenant', options: { tenantUser: TENANT_GRANTS.minimal } },
])("without the $side's grant, Local uses the selector and says what is lost", async ({ side, options }) => {
  await workers(1);
  await deploy({}, options);
  const service = await tenant.expose('web', LOCAL);
  expect(await says('web', 'EndpointSlicesUnavailable')).toMatch(new RegExp(`no Pod.*${side}'s endpointslices`));
  expect((await infra.mirror(service)).spec?.selector).toEqual(WORKER);
});

test("VMs with only a Multus network enter a slice only within the operator's CIDRs", async () => {
  const multus = (ip) => ({
    spec: { networks: [{ name: 'vlan', multus: { networkName: 'vlan' } }] },
    status: { interfaces: [{ name: 'vlan', ipAddress: ip, ipAddresses: [ip] }] },
  });
  await workers(2, (n) => multus(n === 1 ? '172.16.0.1' : '10.96.0.1'));
  const product = await deploy();
  const service = await tenant.expose('web');
  expect(await says('web', 'UntrustedAddresses')).toContain('endpointCIDRs');
  expect(await slicesOf(service)).toEqual([]);

  await product.stop();
  await deploy({ endpointCIDRs: ['172.16.0.0/24'] });
  await routesTo(service, ['172.16.0.1']);
});

test('with selectorless alone, the slices are left to someone else', async () => {
  await workers(1);
  await placePods('w1');
  const product = await deploy({ selectorless: true });
  const service = await tenant.expose('web', LOCAL);
  await says('web', 'Provisioned');
  expect((await infra.mirror(service)).spec?.selector).toBeUndefined();
  await consistently(() => expect(product.infraUser.writes().map(({ resource }) => resource)).toEqual(['services']));
});

test("the Go provider's slices are taken over without a gap, and another cluster's are left", async () => {
  await workers(2);
  const goSlice = (name, cluster) =>
    infra.slices.create({
      metadata: {
        generateName: name,
        labels: { [SERVICE]: name, [MANAGER]: 'kubevirt-eps-controller', 'cluster.x-k8s.io/cluster-name': cluster },
      },
      addressType: 'IPv4',
      endpoints: [{ addresses: ['10.0.0.1'] }],
    });
  const { service, mirror } = await servedByGo(lab, 'web', {}, { spec: { selector: undefined } });
  const old = await goSlice(mirror.metadata.name, 'my-cluster');
  const theirs = await goSlice(`a${'0'.repeat(31)}`, 'other');
  const history = await recordRoutes(service);
  await deploy({ selectorless: true, enableEPSController: true }, { infraUser: INFRA_GRANTS.cozystack });

  await routesTo(service, ['10.0.0.1', '10.0.0.2']);
  await eventually(async () => expect(await infra.slices.find(old.metadata.name)).toBeUndefined());
  expect(history.filter((routes) => routes.length === 0)).toEqual([]);
  expect((await infra.slices.get(theirs.metadata.name)).metadata.resourceVersion).toBe(theirs.metadata.resourceVersion);
});

test('an excluded Node leaves the slices, a flap of Ready writes nothing, and tampering is repaired', async () => {
  await workers(2);
  const product = await deploy({ selectorless: true, enableEPSController: true });
  const service = await tenant.expose('web');
  await routesTo(service, ['10.0.0.1', '10.0.0.2']);
  await says('web', 'Provisioned');
  await tenant.setReady('w1', false);
  await tenant.setReady('w1', true);
  await tenant.nodes.patch('w2', {
    metadata: { labels: { 'node.kubernetes.io/exclude-from-external-load-balancers': '' } },
  });
  await routesTo(service, ['10.0.0.1']);
  await eventually(() =>
    expect(product.infraUser.writes().map(({ verb }) => verb)).toEqual(['create', 'create', 'update']),
  );

  const { name } = (await slicesOf(service))[0]!.metadata;
  await infra.slices.patch(name, { metadata: { labels: null }, endpoints: [{ addresses: ['10.9.9.9'] }] });
  await routesTo(service, ['10.0.0.1']);
});
