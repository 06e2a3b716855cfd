import { describe, expect, test } from 'vitest';
import { provisionAs } from '../../../lab/cloudstack/go-providers.ts';
import { eventually } from '../../../lab/waits.ts';
import { EXCLUDE_LABEL } from '../../../src/plans/backends.ts';
import { loadBalancerName } from '../../../src/cloud/load-balancers.ts';
import { ANNOTATION, BRANCH, NOTHING, OFFICE, Rig, serviceOf, STRANGER, WORKERS } from './rig.ts';

const NETWORKS = [
  { on: 'an isolated network', options: {} },
  { on: 'an isolated network of a project, on 4.15', options: { project: true, version: '4.15.2.0' } },
  { on: 'a VPC of a project', options: { vpc: true, project: true } },
  { on: 'a VPC on 4.22', options: { vpc: true, version: '4.22.0.0' } },
  { on: 'a VPC that hides its version', options: { vpc: true, hideVersion: true } },
];
const FAST = { 'refresh-seconds': 0.1 };

describe.each(NETWORKS)('on $on', ({ options }) => {
  test('a Service is served by rules with the usual names, and its removal leaves nothing', async () => {
    const rig = await Rig.start(options);
    const web = serviceOf('web', { ports: [{ port: 80 }, { port: 443 }], sessionAffinity: 'ClientIP' });

    const { ip, ingress, notices } = await rig.ensure(web);

    expect({ ingress, notices }).toEqual({ ingress: [{ ip, ipMode: 'VIP' }], notices: [] });
    expect(rig.cloud.rulesOn(ip)).toMatchObject([
      { name: `${loadBalancerName(web)}-tcp-80`, privateport: 30_080, algorithm: 'source' },
      { name: `${loadBalancerName(web)}-tcp-443`, privateport: 30_443, algorithm: 'source' },
    ]);
    expect(rig.cloud.reach(STRANGER, ip, 443)).toEqual(WORKERS);
    expect(await rig.remove(web)).toBe(true);
    expect(rig.remains()).toEqual(NOTHING);
  });

  test('an unchanged Service costs no call, and after a restart no write', async () => {
    const rig = await Rig.start(options);
    const web = serviceOf('web', { loadBalancerSourceRanges: ['192.0.2.0/24'] });
    const { ip } = await rig.ensure(web);
    const calls = rig.double.calls.length;
    rig.onAnnotate = () => Promise.reject(new Error('the Service was written'));

    await rig.ensure(web);
    expect(rig.double.calls.length).toBe(calls);

    expect((await rig.restart().ensure(web)).ip).toBe(ip);
    expect(rig.double.writes(calls)).toEqual([]);
  });

  test('a stranger is let in at no moment while source ranges change', async () => {
    const rig = await Rig.start(options);
    const breaches: string[] = [];
    rig.double.onChange = () =>
      breaches.push(...rig.cloud.acquired().flatMap((ip) => rig.cloud.reach(STRANGER, ip, 80)));
    const web = serviceOf('web', { loadBalancerSourceRanges: ['192.0.2.0/24'] });
    const { ip } = await rig.ensure(web);
    const admitted = () => [OFFICE, BRANCH].filter((source) => rig.cloud.reach(source, ip, 80).length > 0);
    expect(admitted()).toEqual([OFFICE]);

    await rig.ensure(web, { loadBalancerSourceRanges: ['192.0.2.0/24', '198.51.100.0/24', '2001:db8::/32'] });
    expect(admitted()).toEqual([OFFICE, BRANCH]);
    await rig.ensure(web, { annotations: { [`${ANNOTATION}source-cidrs`]: ' 198.51.0.0/16, 203.0.113.0/24' } });
    expect(admitted()).toEqual([BRANCH]);
    await rig.ensure(web, {
      loadBalancerSourceRanges: [],
      annotations: { [`${ANNOTATION}source-cidrs`]: '192.0.2.0/24' },
    });
    expect(admitted()).toEqual([OFFICE]);
    await rig.ensure(web, {
      loadBalancerSourceRanges: ['198.51.100.0/24'],
      annotations: { [`${ANNOTATION}source-cidrs`]: '' },
    });
    expect(admitted()).toEqual([BRANCH]);
    expect(breaches).toEqual([]);

    expect((await rig.ensure(web, { loadBalancerSourceRanges: [] })).ip).toBe(ip);
    expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual(WORKERS);
  });

  test('turning the PROXY protocol on and off keeps the address', async () => {
    const rig = await Rig.start(options);
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);

    const on = await rig.ensure(web, { annotations: { [`${ANNOTATION}proxy-protocol`]: 'true' } });

    expect(on.ingress).toEqual([{ ip, ipMode: 'Proxy' }]);
    expect(on.events).toEqual(rig.cloud.isFrom(22) ? [] : ['RuleReplaced']);
    expect(rig.cloud.rulesOn(ip)).toMatchObject([
      { name: `${loadBalancerName(web)}-tcp-proxy-80`, protocol: 'tcp-proxy' },
    ]);
    expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual(WORKERS);
    const off = await rig.ensure(web, { annotations: { [`${ANNOTATION}proxy-protocol`]: 'false' } });
    expect(off.ingress).toEqual([{ ip, ipMode: 'VIP' }]);
  });
});

describe('source ranges', () => {
  test('a client that stays allowed is not interrupted by a change at the firewall', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web', { loadBalancerSourceRanges: ['192.0.2.0/24', '198.51.100.0/24'] });
    const { ip } = await rig.ensure(web);
    const seen = new Set<number>();
    rig.double.onChange = () => seen.add(rig.cloud.reach(OFFICE, ip, 80).length);

    await rig.ensure(web, { loadBalancerSourceRanges: ['192.0.2.0/25'] });

    expect([...seen]).toEqual([2]);
    expect(rig.cloud.reach(BRANCH, ip, 80)).toEqual([]);
  });

  test('a VPC before 4.18 refuses a restricted Service, and takes no address for it', async () => {
    const rig = await Rig.start({ vpc: true, version: '4.17.2.0' });

    const outcome = await rig.ensure(serviceOf('web', { loadBalancerSourceRanges: ['192.0.2.0/24'] }));

    expect(outcome).toMatchObject({ ingress: [], reasons: ['SourceRangesNotEnforceable'] });
    expect(rig.remains()).toEqual(NOTHING);
  });

  test('a VPC before 4.18 closes a Service that becomes restricted, and gives it the same address back', async () => {
    const rig = await Rig.start({ vpc: true, version: '4.17.2.0' });
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);

    expect((await rig.ensure(web, { loadBalancerSourceRanges: ['192.0.2.0/24'] })).ingress).toEqual([]);
    expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual([]);
    expect((await rig.restart().ensure(web, { loadBalancerSourceRanges: [] })).ip).toBe(ip);
  });

  test.each([
    { version: '4.21.0.0', claimed: '', events: ['RuleReplaced'] },
    { version: '4.22.0.0', claimed: '', events: [] },
    { version: '4.21.0.0', claimed: '4.22', events: ['RuleReplaced'] },
  ])(
    'a change in a VPC on $version (configured as "$claimed") has the Events $events',
    async ({ version, claimed, events }) => {
      const rig = await Rig.start({ vpc: true, version, config: { version: claimed } });
      const web = serviceOf('web', { loadBalancerSourceRanges: ['192.0.2.0/24'] });
      const { ip } = await rig.ensure(web);

      expect(await rig.ensure(web, { loadBalancerSourceRanges: ['198.51.100.0/24'] })).toMatchObject({ ip, events });
      expect(rig.cloud.rulesOn(ip)).toMatchObject([{ cidrs: ['198.51.100.0/24'] }]);
    },
  );

  test('a rule whose restriction the server drops gets no member', async () => {
    const rig = await Rig.start({ vpc: true });
    rig.double.intercept = ({ parameters }) => {
      delete parameters.cidrlist;
    };

    const outcome = await rig.ensure(serviceOf('web', { loadBalancerSourceRanges: ['192.0.2.0/24'] }));

    expect(outcome).toMatchObject({ ingress: [], reasons: ['SourceRangesNotEnforceable'] });
    expect(rig.double.writes()).not.toContain('assignToLoadBalancerRule');
  });

  test.each([
    { version: '4.20.1.0', office: WORKERS },
    { version: '4.17.2.0', office: [] },
  ])("someone else's wider firewall rule is kept on $version, and lets no stranger in", async ({ version, office }) => {
    const rig = await Rig.start({ version });
    const ip = rig.double.acquire();
    const theirs = rig.double.run('createFirewallRule', { ipaddressid: rig.cloud.address(ip).id, protocol: 'tcp' });
    const web = serviceOf('web', { loadBalancerIP: ip, loadBalancerSourceRanges: ['192.0.2.0/24'] });

    await rig.ensure(web);

    expect([rig.cloud.reach(OFFICE, ip, 80), rig.cloud.reach(STRANGER, ip, 80)]).toEqual([office, []]);
    await rig.remove(web);
    expect([...rig.cloud.firewall.keys()]).toEqual([theirs]);
  });

  test('ranges that admit no IPv4 client close the Service', async () => {
    const rig = await Rig.start({ vpc: true });
    const web = serviceOf('web', { loadBalancerSourceRanges: ['192.0.2.0/24'] });
    const { ip } = await rig.ensure(web);

    await rig.ensure(web, { annotations: { [`${ANNOTATION}source-cidrs`]: '2001:db8::/32' } });
    expect(rig.cloud.rulesOn(ip)).toEqual([]);
  });
});

describe('ports', () => {
  const dns = [{ port: 53, protocol: 'UDP' }, { port: 53 }, { port: 123, protocol: 'UDP' }, { port: 8081 }];

  test('the ports that the router refuses are explained once, and the others serve', async () => {
    const rig = await Rig.start();
    const service = serviceOf('dns', { ports: dns });

    const { ip, notices } = await rig.ensure(service);

    expect(notices.map(({ message }) => message)).toEqual([
      expect.stringMatching(/^Port 53\/UDP .* TCP and UDP on one port/),
      expect.stringMatching(/^Port 123\/UDP .* cannot support this rule/),
      expect.stringMatching(/^Port 8081\/TCP .* cannot support this rule/),
    ]);
    expect(rig.cloud.reach(STRANGER, ip, 53)).toEqual(WORKERS);
    expect(rig.cloud.firewall.size).toBe(1);
    const calls = rig.double.calls.length;
    expect((await rig.ensure(service, undefined, { live: true })).notices).toEqual(notices);
    expect(rig.double.writes(calls)).toEqual([]);
  });

  test('UDP serves where the load balancer takes it, and keeps its port when TCP is added', async () => {
    const rig = await Rig.start({ udp: true });
    const service = serviceOf('dns', { ports: [dns[0]!] });
    const { ip } = await rig.ensure(service);

    expect((await rig.ensure(service, { ports: dns.slice(0, 2) })).reasons).toEqual(['PortNotServed']);
    expect(rig.cloud.reach(STRANGER, ip, 53, 'udp')).toEqual(WORKERS);
  });

  test("a port that is someone's port forward is not opened, and is served once it is free", async () => {
    const rig = await Rig.start({ config: FAST });
    const ip = rig.double.acquire();
    const forward = rig.double.run('createPortForwardingRule', {
      ipaddressid: rig.cloud.address(ip).id,
      publicport: 22,
    });
    const git = serviceOf('git', { loadBalancerIP: ip, ports: [{ port: 22 }, { port: 443 }] });

    expect(await rig.ensure(git)).toMatchObject({ ip, reasons: ['PortNotServed'] });
    expect(rig.cloud.firewall.all()).toMatchObject([{ startport: 443 }]);

    const surveys = () => rig.double.calls.filter(({ command }) => command === 'listPortForwardingRules').length;
    await eventually(() => surveys() >= 3);
    expect(rig.wakes(git)).toBe(false);

    rig.cloud.forwards.delete(forward);
    await eventually(() => rig.wakes(git));
    expect((await rig.ensure(git)).reasons).toEqual([]);
  });

  test('a changed node port replaces the rule, and changed affinity does not', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);

    expect((await rig.ensure(web, { sessionAffinity: 'ClientIP' })).events).toEqual([]);
    expect(rig.cloud.rulesOn(ip)).toMatchObject([{ algorithm: 'source' }]);
    expect((await rig.ensure(web, { ports: [{ port: 80, nodePort: 31_000 }] })).events).toEqual(['RuleReplaced']);
    expect(rig.cloud.rulesOn(ip)).toMatchObject([{ privateport: 31_000 }]);
  });

  test('the hostname annotation is published in place of the address', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web', { annotations: { [`${ANNOTATION}hostname`]: 'shop.example.com' } });
    expect((await rig.ensure(web)).ingress).toEqual([{ hostname: 'shop.example.com' }]);
  });

  test("in a VPC each Service has its own ACL items, and nobody else's are deleted", async () => {
    const rig = await Rig.start({ vpc: true });
    const item = { aclid: rig.cloud.network.aclid, protocol: 'tcp', startport: 80, endport: 80 };
    const theirs = rig.double.run('createNetworkACL', item);
    const annotations = { [`${ANNOTATION}proxy-protocol`]: 'true' };
    const [web, api] = [
      serviceOf('web'),
      serviceOf('api', { annotations, loadBalancerSourceRanges: ['192.0.2.0/24'] }),
    ];
    await Promise.all([rig.ensure(web), rig.ensure(api)]);

    await rig.remove(web);

    expect(rig.cloud.aclItems.all()).toMatchObject([{ id: theirs }, { ...item, cidrs: ['192.0.2.0/24'] }]);
  });

  test('a tier with a default ACL is served with no item and no complaint', async () => {
    const rig = await Rig.start({ vpc: true });
    rig.cloud.network.aclid = rig.cloud.aclLists.all()[0]!.id;
    expect(await rig.ensure(serviceOf('web'))).toMatchObject({ ip: expect.any(String), events: [], reasons: [] });
  });

  test('a role without the ACL commands is told so, and still serves and removes', async () => {
    const rig = await Rig.start({ vpc: true, denied: ['listNetworkACLs'] });
    const web = serviceOf('web');

    expect(await rig.ensure(web)).toMatchObject({ ip: expect.any(String), events: ['ACLNotUpdated'] });
    expect(await rig.remove(web)).toBe(true);
  });

  test('a network without the Lb service is named as the cause', async () => {
    const rig = await Rig.start();
    rig.cloud.network.services = ['Dhcp'];
    await expect(rig.ensure(serviceOf('web'))).rejects.toMatchObject({ reason: 'NetworkCannotBalance' });
    expect(rig.remains()).toEqual(NOTHING);
  });
});

describe('members', () => {
  test('members follow Nodes, by providerID where VMs share a name and across pages', async () => {
    const rig = await Rig.start({ maxPageSize: 2 });
    rig.cloud.addVm('worker-3');
    const third = rig.addWorker('worker-3');
    rig.cloud.addVm('Worker-4');
    rig.setNode('worker-4.shop.example.com', {});
    const web = serviceOf('web');
    const { ip } = await rig.restart().ensure(web);
    expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual(['Worker-4', ...WORKERS, 'worker-3']);
    expect(rig.cloud.rulesOn(ip)[0]!.members).toContain(third.id);

    rig.setNode('worker-1', undefined);
    rig.setNode('worker-2', { labels: { [EXCLUDE_LABEL]: '' } });
    await eventually(() => rig.wakes(web));
    await rig.ensure(web);

    expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual(['Worker-4', 'worker-3']);
  });

  test('a VM that cannot be a member keeps out no other', async () => {
    const rig = await Rig.start();
    rig.addWorker('far', { nic: [{ networkid: rig.cloud.addNetwork('other').id, isdefault: true }] });
    rig.addWorker('no-nic', { nic: [] });
    const doomed = rig.addWorker('doomed');
    await rig.restart().provider.machines.find(rig.nodes.get('doomed'));
    doomed.state = 'Destroyed';

    const { ip, notices } = await rig.ensure(serviceOf('web'));

    expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual(WORKERS);
    expect(notices.map(({ message }) => message)).toEqual([
      expect.stringContaining(doomed.id),
      expect.stringContaining('far, no-nic'),
    ]);
  });

  test('a rule that is deleted between the listing and the reading of its members is repaired at once', async () => {
    const rig = await Rig.start({ config: FAST });
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);
    const { id } = rig.cloud.rulesOn(ip)[0]!;
    rig.double.intercept = ({ command }) => {
      if (command === 'listLoadBalancerRuleInstances') rig.cloud.rules.delete(id);
    };
    await eventually(() => rig.wakes(web));

    expect((await rig.ensure(web)).reasons).toEqual([]);
    expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual(WORKERS);
  });

  test("a swap keeps the members of Nodes that have another's providerID, or a namesake", async () => {
    const rig = await Rig.start();
    const web = serviceOf('web');
    const ip = provisionAs('apache', rig.double, web);
    rig.cloud.addVm('worker-2');
    for (const name of WORKERS) rig.setNode(name, { providerID: `k3s://${name}` });

    await rig.restart().ensure(web);

    expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual(WORKERS);
  });

  test('a port that keeps failing holds back neither the restriction nor the members of another', async () => {
    const rig = await Rig.start({ vpc: true });
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);
    rig.double.intercept = ({ parameters }) => (parameters.publicport === '25' ? 'fail job' : undefined);

    const change = { ports: [{ port: 25 }, { port: 80 }], loadBalancerSourceRanges: ['192.0.2.0/24'] };
    await expect(rig.ensure(web, change)).rejects.toMatchObject({ code: 530 });

    expect([rig.cloud.reach(OFFICE, ip, 80), rig.cloud.reach(STRANGER, ip, 80)]).toEqual([WORKERS, []]);
  });

  test('a member that CloudStack hides for its unknown state is no error', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web');
    await rig.ensure(web);
    rig.cloud.vms.all()[0]!.state = 'Unknown';
    expect((await rig.restart().ensure(web)).notices).toEqual([]);
  });

  test.each([
    { damage: 'loses a member', spoil: ({ rules, vms }) => rules.all()[0].members.delete(vms.all()[0].id) },
    { damage: 'loses every member', spoil: ({ rules }) => rules.all()[0].members.clear() },
    { damage: 'gains a stranger', spoil: (cloud) => cloud.rules.all()[0].members.add(cloud.addVm('db').id) },
    { damage: 'is deleted', spoil: ({ rules }) => rules.delete(rules.all()[0].id) },
    { damage: 'loses its firewall rule', spoil: ({ firewall }) => firewall.delete(firewall.all()[0].id) },
  ])('a rule that $damage by hand is repaired on the same address', async ({ spoil }) => {
    const rig = await Rig.start({ config: FAST });
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);

    spoil(rig.cloud);
    await eventually(() => rig.wakes(web));

    expect((await rig.ensure(web)).ip).toBe(ip);
    expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual(WORKERS);
  });
});

describe('cost', () => {
  test('a period of an idle cluster costs one listing of each kind, and wakes no Service', async () => {
    const rig = await Rig.start({ config: FAST });
    const udp = { ports: [{ port: 80 }, { port: 53, protocol: 'UDP' }] };
    const services = [serviceOf('a', udp), serviceOf('b', { loadBalancerIP: rig.double.acquire() })];
    await Promise.all(
      [...services, ...['c', 'd', 'e', 'f'].map((name) => serviceOf(name))].map((each) => rig.ensure(each)),
    );
    const from = rig.double.calls.length;
    const count = (command: string) => rig.double.calls.slice(from).filter((call) => call.command === command).length;

    await eventually(() => count('listLoadBalancerRules') >= 5);

    const kinds = new Set(rig.double.calls.slice(from).map(({ command }) => command));
    expect(kinds.size).toBe(5);
    kinds.delete('listVirtualMachines');
    for (const kind of kinds) expect(count(kind)).toBeLessThanOrEqual(count('listLoadBalancerRules') + 1);
    expect(rig.woken).toEqual([]);
  });

  test('a firewall rule that keeps failing does not rewrite the Service, which would wake it with no back-off', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web');
    rig.double.intercept = ({ command }) => (command === 'createFirewallRule' ? 'fail job' : undefined);
    await expect(rig.ensure(web)).rejects.toThrow('createFirewallRule');
    rig.onAnnotate = () => Promise.reject(new Error('the Service was written'));

    await expect(rig.ensure(web)).rejects.toThrow('createFirewallRule');
  });

  test("one Service's slow job holds up no other", async () => {
    const rig = await Rig.start();
    let resume = () => {};
    const held = new Promise<undefined>((resolve) => (resume = () => resolve(undefined)));
    rig.double.intercept = ({ parameters }) => (parameters.publicport === '81' ? held : undefined);
    const slow = rig.ensure(serviceOf('slow', { ports: [{ port: 81 }] }));

    const quick = await rig.ensure(serviceOf('quick'));

    expect(rig.cloud.rules.size).toBe(1);
    resume();
    expect((await slow).ip).not.toBe(quick.ip);
  });
});

describe('the listing', () => {
  test("it shows this cluster's load balancers alone, and removes them with no tenant", async () => {
    const rig = await Rig.start();
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);
    const ruleless = serviceOf('ntp', { ports: [{ port: 123, protocol: 'UDP' }] });
    await rig.ensure(ruleless);
    rig.cluster = 'other';
    const other = await rig.restart().ensure(serviceOf('web'));
    rig.cluster = 'shop-prod';

    const listed = await rig.restart().provider.loadBalancers.list({ countBackends: true });

    expect(listed).toMatchObject([
      {
        name: loadBalancerName(web),
        service: { namespace: 'shop', name: 'web' },
        tenant: 'tenant-1',
        addresses: [ip],
        readyBackends: 2,
      },
      { name: loadBalancerName(ruleless), service: { name: 'ntp' } },
    ]);
    for (const each of listed) expect(await each.remove()).toBe(true);
    expect(rig.remains()).toEqual({ addresses: [other.ip], rules: 2, tagged: 1 });
  });

  test('a load balancer whose Service went without its finalizer is reported within a period', async () => {
    const rig = await Rig.start({ config: FAST });
    const web = serviceOf('web');
    await rig.ensure(web);
    await rig.restart().ensure(serviceOf('api'));

    rig.services.delete(loadBalancerName(web));

    await eventually(() => expect(rig.woken).toContain(loadBalancerName(web)));
  });

  test("a new cluster name or identity is stamped on a live Service's load balancer, which keeps its address", async () => {
    const rig = await Rig.start();
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);
    Object.assign(rig, { cluster: 'renamed', identity: 'tenant-2' });

    expect(await rig.restart().ensure(web)).toMatchObject({ ip, events: [] });

    expect(await rig.provider.loadBalancers.list()).toMatchObject([{ tenant: 'tenant-2' }]);
    expect(rig.cloud.address(ip).tags.get('underkube.io/tenant')).toBe('tenant-2');
  });
});
