import { describe, expect, test, vi } from 'vitest';
import { provisionAs } from '../../../lab/cloudstack/go-providers.ts';
import { loadBalancerName } from '../../../src/cloud/load-balancers.ts';
import { ANNOTATION, BRANCH, NOTHING, OFFICE, Rig, serviceOf, STRANGER, WORKERS } from './rig.ts';

const FREE = '198.18.0.9';
const ASSOCIATED = `${ANNOTATION}ip-associated-by-controller`;

function handMadeRule(rig: Rig, ip: string, name = 'by-hand'): string {
  const rule = { name, algorithm: 'leastconn', publicport: 25, privateport: 25, openfirewall: false };
  return rig.double.run('createLoadBalancerRule', { ...rule, publicipid: rig.cloud.address(ip).id });
}

describe('a requested address', () => {
  test('one that is free is associated, marked as the Apache provider marks it, and released', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web', { loadBalancerIP: FREE });

    expect((await rig.ensure(web)).ip).toBe(FREE);
    expect(web.metadata.annotations).toEqual({ [ASSOCIATED]: 'true' });

    await rig.remove(web);
    expect(rig.remains()).toEqual(NOTHING);
    expect(web.metadata.annotations).toEqual({});
  });

  test.each([
    { whose: 'the user acquired', prepare: (rig: Rig) => rig.double.acquire() },
    {
      whose: 'the user reserved',
      prepare: (rig: Rig) =>
        Object.assign(rig.cloud.address(FREE), { state: 'Reserved', allocated: '2024-05-01T09:00:00+0000' }).ipaddress,
    },
    { whose: 'is the source NAT', prepare: (rig: Rig) => rig.cloud.sourceNat.ipaddress },
  ])('one that $whose is kept when the request is dropped, and never released', async ({ prepare }) => {
    const rig = await Rig.start();
    const ip = prepare(rig);
    const web = serviceOf('web', { loadBalancerIP: ip, annotations: { [ASSOCIATED]: 'true' } });
    await rig.ensure(web);

    expect((await rig.restart().ensure(web, { loadBalancerIP: undefined })).ip).toBe(ip);
    expect(await rig.remove(web)).toBe(true);

    expect(rig.cloud.address(ip).state).toBe('Allocated');
    expect(rig.remains()).toMatchObject({ rules: 0, tagged: 0 });
  });

  test('a changed request moves the Service with no gap, and releases the address that it leaves', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web');
    const { ip: old } = await rig.ensure(web);
    const next = old === FREE ? '198.18.0.10' : FREE;
    const served = new Set<boolean>();
    rig.double.onChange = () => served.add([old, next].some((ip) => rig.cloud.reach(STRANGER, ip, 80).length > 0));

    expect((await rig.ensure(web, { loadBalancerIP: next })).ip).toBe(next);

    expect([...served]).toEqual([true]);
    expect(rig.remains()).toEqual({ addresses: [next], rules: 2, tagged: 1 });
  });

  test.each([
    { which: 'is not in the zone', prepare: () => '203.0.113.1' },
    {
      which: 'is used for static NAT',
      prepare: (rig: Rig) => Object.assign(rig.cloud.address(rig.double.acquire()), { isstaticnat: true }).ipaddress,
    },
    {
      which: 'is on another network',
      prepare: (rig: Rig) =>
        rig.cloud.addresses.get(rig.double.run('associateIpAddress', { networkid: rig.cloud.addNetwork('other').id }))!
          .ipaddress,
    },
    {
      which: 'has the port taken',
      prepare: (rig: Rig) => {
        const ip = rig.double.acquire();
        handMadeRule(rig, ip);
        return ip;
      },
    },
  ])('a Service that requests one that $which serves on at its old address', async ({ prepare }) => {
    const rig = await Rig.start();
    const loadBalancerIP = prepare(rig);
    const mail = serviceOf('mail', { ports: [{ port: 25 }] });
    const { ip } = await rig.ensure(mail);

    const outcome = await rig.ensure(mail, { loadBalancerIP });

    expect([outcome.ip, outcome.reasons[0]]).toEqual([ip, 'RequestedAddressUnavailable']);
    expect(rig.cloud.reach(STRANGER, ip, 25)).toEqual(WORKERS);
    rig.onAnnotate = () => Promise.reject(new Error('the Service was written'));
    expect(await rig.ensure(mail)).toEqual(outcome);
  });
});

test('a Service that must close while its move is held up closes on both addresses', async () => {
  const rig = await Rig.start();
  const loadBalancerIP = rig.double.acquire();
  const theirs = handMadeRule(rig, loadBalancerIP);
  const mail = serviceOf('mail', { ports: [{ port: 25 }, { port: 465 }] });
  await rig.ensure(mail);
  await rig.ensure(mail, { loadBalancerIP });
  expect(rig.cloud.reach(STRANGER, loadBalancerIP, 465)).toEqual(WORKERS);

  await rig.ensure(mail, { loadBalancerSourceRanges: ['2001:db8::/32'] });

  expect([...rig.cloud.rules.keys()]).toEqual([theirs]);
});

describe('release', () => {
  test.each(['first', 'second', 'both'])(
    'a shared address goes with the last Service, when the %s goes first',
    async (which) => {
      const rig = await Rig.start();
      const first = serviceOf('first');
      const { ip } = await rig.ensure(first);
      const second = serviceOf('second', { loadBalancerIP: ip, ports: [{ port: 443 }] });
      await rig.ensure(second);
      const [leaving, staying] = which === 'first' ? [first, second] : [second, first];

      await Promise.all([rig.remove(leaving), which === 'both' && rig.remove(staying)]);
      expect(rig.cloud.reach(STRANGER, ip, staying.spec.ports[0].port)).toEqual(which === 'both' ? [] : WORKERS);

      expect(await rig.remove(staying)).toBe(true);
      expect(rig.remains()).toEqual(NOTHING);
    },
  );

  test('a Service that waits for the same address and port takes over both', async () => {
    const rig = await Rig.start();
    const old = serviceOf('old');
    const { ip } = await rig.ensure(old);
    const heir = serviceOf('heir', { loadBalancerIP: ip });
    expect(await rig.ensure(heir)).toMatchObject({ ingress: [], reasons: ['PortNotServed'] });

    await rig.remove(old);

    expect((await rig.ensure(heir, undefined, { live: true })).ip).toBe(ip);
    expect(rig.double.writes()).not.toContain('disassociateIpAddress');
  });

  test.each([
    {
      what: 'a rule whose name holds ours',
      add: (rig: Rig, ip, web) => handMadeRule(rig, ip, `${loadBalancerName(web)}-tcp-25-copy`),
    },
    {
      what: 'a port forward',
      add: (rig: Rig, ip) =>
        rig.double.run('createPortForwardingRule', { ipaddressid: rig.cloud.address(ip).id, publicport: 22 }),
    },
    {
      what: 'a firewall rule for our port',
      add: (rig: Rig, ip) =>
        rig.double.run('createFirewallRule', {
          ipaddressid: rig.cloud.address(ip).id,
          protocol: 'tcp',
          startport: 80,
          cidrlist: '192.0.2.0/24',
        }),
    },
  ])('an address on which someone has made $what becomes theirs', async ({ add }) => {
    const rig = await Rig.start();
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);
    const id = add(rig, ip, web);
    await rig.restart().ensure(web);

    expect(await rig.remove(web)).toBe(true);

    const { rules, forwards, firewall } = rig.cloud;
    expect([...rules.keys(), ...forwards.keys(), ...firewall.keys()]).toEqual([id]);
    expect(rig.remains()).toMatchObject({ addresses: [ip], tagged: 0 });
  });

  test('an address that someone released by hand is taken back', async () => {
    const rig = await Rig.start({ publicAddresses: 400 });
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);
    rig.double.run('disassociateIpAddress', { id: rig.cloud.address(ip).id });

    expect((await rig.ensure(web, undefined, { live: true })).ip).toBe(ip);
  });

  test('with the project left out of the config, a Service neither gets a second address nor counts as removed', async () => {
    const rig = await Rig.start({ project: true });
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);
    rig.config = { 'project-id': '' };

    await expect(rig.restart().ensure(web)).rejects.toMatchObject({ reason: 'NoBackends' });
    await expect(rig.remove(web)).rejects.toMatchObject({ reason: 'WrongScope' });
    expect(rig.cloud.acquired()).toEqual([ip]);
  });

  test('an address that became the source NAT when we associated it is left', async () => {
    const rig = await Rig.start();
    rig.cloud.addresses.delete(rig.cloud.sourceNat.id);
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);

    expect(await rig.remove(web)).toBe(true);
    expect(rig.cloud.address(ip)).toMatchObject({ issourcenat: true, tags: new Map() });
  });
});

describe('a claim on an address', () => {
  test('one that the quota refuses is withdrawn, is not repeated at once, and takes nothing that the user then acquires', async () => {
    const rig = await Rig.start({ addressQuota: 0 });
    const web = serviceOf('web', { loadBalancerIP: FREE });
    for (const _ of [1, 2]) await expect(rig.ensure(web)).rejects.toMatchObject({ reason: 'QuotaExceeded' });
    expect(rig.double.writes()).toEqual(['associateIpAddress']);

    rig.cloud.options.addressQuota = 1;
    rig.double.acquire(FREE);
    await rig.restart().ensure(web);
    await rig.remove(web);

    expect(rig.cloud.acquired()).toEqual([FREE]);
  });

  test.each([
    { when: 'an hour later', delay: 3_600_000, copied: false, used: false },
    { when: 'and uses', delay: 0, copied: false, used: true },
    { when: 'while a copy of the Service has the claim', delay: 0, copied: true, used: false },
  ])(
    'one that was never sent does not take an address that the user acquires $when',
    async ({ delay, copied, used }) => {
      const rig = await Rig.start();
      const web = serviceOf('web', { loadBalancerIP: FREE });
      rig.double.intercept = ({ command }) => (command === 'associateIpAddress' ? 'lose request' : undefined);
      await expect(rig.ensure(web)).rejects.toThrow('no reply');
      vi.setSystemTime(Date.now() + delay);
      rig.double.acquire(FREE);
      vi.useRealTimers();
      if (used) handMadeRule(rig, FREE);

      await rig.restart().remove(copied ? serviceOf('copy', { annotations: web.metadata.annotations }) : web);

      expect(rig.remains()).toMatchObject({ addresses: [FREE], tagged: 0 });
    },
  );

  test('a removal waits for a request that is still on its way, and releases what that brings', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web', { loadBalancerIP: FREE });
    rig.double.intercept = ({ command }) => (command === 'associateIpAddress' ? 504 : undefined);
    await expect(rig.ensure(web)).rejects.toThrow('504');

    expect(await rig.restart().remove(web)).toBe(false);
    rig.double.acquire(FREE);

    expect(await rig.remove(web)).toBe(true);
    expect(rig.remains()).toEqual(NOTHING);
  });

  test('an address whose job never ends is reported, and released with the Service', async () => {
    const rig = await Rig.start({ jobMs: 3_600_000 });
    const web = serviceOf('web');
    rig.double.intercept = ({ command }) => (command === 'associateIpAddress' ? 'lose reply' : undefined);
    await expect(rig.ensure(web)).rejects.toThrow('no reply');
    rig.cloud.options.jobMs = 5;

    await expect(rig.ensure(web)).rejects.toMatchObject({ reason: 'AddressNotReady' });
    expect(await rig.remove(web)).toBe(true);
    expect(rig.remains()).toEqual(NOTHING);
  });

  test('an empty pool is named as the cause, and Services that ask at once get an address each', async () => {
    const rig = await Rig.start({ publicAddresses: 6, maxPageSize: 2 });
    await Promise.all(['a', 'b', 'c', 'd', 'e', 'f'].map((name) => rig.ensure(serviceOf(name))));

    expect(rig.cloud.acquired()).toHaveLength(6);
    await expect(rig.ensure(serviceOf('g'))).rejects.toMatchObject({ reason: 'NoFreeAddress' });
  });

  test('a role without tags is named as the cause, and costs one address however often it is tried', async () => {
    const rig = await Rig.start({ denied: ['createTags'] });
    const web = serviceOf('web');
    for (const _ of [1, 2]) await expect(rig.restart().ensure(web)).rejects.toThrow(/createTags.*role/);

    expect(rig.cloud.acquired()).toHaveLength(1);
  });
});

describe('what is not ours', () => {
  test('a journal that someone wrote by hand takes no address', async () => {
    const rig = await Rig.start();
    const ip = rig.double.acquire();
    const acquiring = { ip, at: new Date().toISOString(), with: rig.cloud.network.id };
    const annotations = { 'underkube.io/cloudstack-journal': JSON.stringify({ acquiring, seal: 'x' }) };

    await rig.remove(serviceOf('web', { annotations }));

    expect(rig.cloud.acquired()).toEqual([ip]);
  });

  test('tags that outlive a release claim nothing, and give way when we get that address again', async () => {
    const rig = await Rig.start({ tagsOutliveRelease: true });
    const [first, second] = ['first', 'second'].map((name) => serviceOf(name, { loadBalancerIP: FREE }));
    const age = () => rig.cloud.address(FREE).tags.set('underkube.io/allocated', '2024-05-01T09:00:00+0000');
    for (const service of [first, second]) {
      await rig.ensure(service);
      expect([await rig.remove(service), rig.cloud.acquired()]).toEqual([true, []]);
      age();
    }

    rig.double.acquire(FREE);

    expect(await rig.provider.loadBalancers.list()).toEqual([]);
  });

  test("a rule whose description was edited does not make the user's address ours", async () => {
    const rig = await Rig.start();
    const web = serviceOf('web', { loadBalancerIP: rig.double.acquire(FREE) });
    await rig.ensure(web);
    rig.cloud.rulesOn(FREE)[0]!.description = 'the shop';

    await rig.ensure(web, { loadBalancerIP: undefined });
    await rig.remove(web);

    expect(rig.cloud.acquired()).toEqual([FREE]);
  });
});

describe('a move that is held up', () => {
  test('it waits for the answer to an earlier request', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web', { loadBalancerIP: FREE });
    rig.double.intercept = ({ parameters }) =>
      parameters.ipaddress === FREE && parameters.networkid ? 504 : undefined;
    await expect(rig.ensure(web)).rejects.toThrow('504');

    await expect(rig.ensure(web, { loadBalancerIP: '198.18.0.10' })).rejects.toThrow(`${FREE} is not answered`);
  });

  test('by a lasting failure, the old address still takes new source ranges', async () => {
    const rig = await Rig.start();
    const loadBalancerIP = rig.double.acquire();
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);
    rig.double.intercept = ({ command }) => (command === 'createLoadBalancerRule' ? 'fail job' : undefined);

    await expect(rig.ensure(web, { loadBalancerIP, loadBalancerSourceRanges: ['192.0.2.0/24'] })).rejects.toThrow(
      '530',
    );

    expect([rig.cloud.reach(OFFICE, ip, 80), rig.cloud.reach(STRANGER, ip, 80)]).toEqual([WORKERS, []]);
  });

  test('with a host name published, the old address keeps the port that the new one cannot take', async () => {
    const rig = await Rig.start();
    const old = rig.double.acquire();
    const { ip } = await rig.ensure(serviceOf('other', { ports: [{ port: 443 }] }));
    const annotations = { [`${ANNOTATION}hostname`]: 'shop.example.com' };
    const web = serviceOf('web', { loadBalancerIP: old, annotations, ports: [{ port: 80 }, { port: 443 }] });
    await rig.ensure(web);

    await rig.ensure(web, { loadBalancerIP: ip });
    await rig.restart().ensure(web);

    expect(rig.cloud.reach(STRANGER, old, 443)).toEqual(WORKERS);
  });
});

describe('adoption', () => {
  test.each([
    { provider: 'apache', options: {} },
    { provider: 'apache', options: { version: '4.15.2.0', project: true } },
    { provider: 'swisstxt', options: {} },
    { provider: 'in-tree', options: { version: '4.15.2.0' } },
  ] as const)(
    "the $provider provider's rules are taken over in place ($options), and go with the Service",
    async ({ provider, options }) => {
      const rig = await Rig.start(options);
      const web = serviceOf('web', { ports: [{ port: 80 }, { port: 443 }] });
      const ip = provisionAs(provider, rig.double, web);

      expect(await rig.ensure(web)).toMatchObject({ ip, events: [], reasons: [] });

      expect(new Set(rig.double.writes())).toEqual(new Set(['createTags', 'updateLoadBalancerRule']));
      expect(rig.cloud.rulesOn(ip)[0]!.name).toBe(`${loadBalancerName(web)}-tcp-80`);
      await rig.restart().remove(web);
      expect(rig.remains()).toEqual(NOTHING);
    },
  );

  test('a Service that was deleted before it was adopted leaves nothing', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web');
    provisionAs('apache', rig.double, web);
    expect(await rig.provider.loadBalancers.list()).toEqual([]);

    expect(await rig.remove(web)).toBe(true);
    expect(rig.remains()).toEqual(NOTHING);
  });

  test.each([
    { provider: 'swisstxt', vpc: false },
    { provider: 'apache', vpc: true },
  ] as const)('ranges that the $provider provider ignored come into force', async ({ provider, vpc }) => {
    const rig = await Rig.start({ vpc });
    const web = serviceOf('web', { loadBalancerSourceRanges: ['192.0.2.0/24'] });
    const ip = provisionAs(provider, rig.double, web);
    expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual(WORKERS);

    await rig.ensure(web);

    expect([rig.cloud.reach(OFFICE, ip, 80), rig.cloud.reach(STRANGER, ip, 80)]).toEqual([WORKERS, []]);
  });

  test('an inherited firewall rule with several ranges can lose one', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web', { loadBalancerSourceRanges: ['192.0.2.0/24', '198.51.100.0/24'] });
    const ip = provisionAs('apache', rig.double, web);

    await rig.ensure(web, { loadBalancerSourceRanges: ['192.0.2.0/24'] });

    expect([rig.cloud.reach(OFFICE, ip, 80), rig.cloud.reach(BRANCH, ip, 80)]).toEqual([WORKERS, []]);
  });

  test('the firewall rule that goes with a replaced swisstxt rule is made again', async () => {
    const rig = await Rig.start();
    const web = serviceOf('web');
    const ip = provisionAs('swisstxt', rig.double, web);

    await rig.ensure(web, { annotations: { [`${ANNOTATION}proxy-protocol`]: 'true' } });

    expect(rig.cloud.reach(STRANGER, ip, 80)).toEqual(WORKERS);
  });

  test.each([
    { which: 'the user requested', options: { loadBalancerIP: FREE }, kept: true },
    {
      which: 'the Apache provider associated on request',
      options: { loadBalancerIP: FREE, annotations: { [ASSOCIATED]: 'true' } },
      kept: false,
    },
    { which: 'differs from the request', options: { loadBalancerIP: '198.18.0.10' }, kept: true },
    { which: 'was shared', options: {}, shared: true, kept: true },
  ])('an inherited address that $which is kept: $kept', async ({ options, shared, kept }) => {
    const rig = await Rig.start();
    const [web, other] = [serviceOf('web', options), serviceOf('other', { ports: [{ port: 443 }] })];
    provisionAs('apache', rig.double, web, rig.double.acquire(FREE));
    if (shared) provisionAs('apache', rig.double, other, FREE);

    for (const service of [web, other]) await rig.ensure(service);
    for (const service of [web, other]) await rig.remove(service);

    expect(rig.remains()).toEqual({ ...NOTHING, addresses: kept ? [FREE] : [] });
  });
});
