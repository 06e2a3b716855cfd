import { describe, expect, onTestFinished, test } from 'vitest';
import { CLIENTS } from '../../lab/kind/laptop.ts';
import { addressesOf } from '../../lab/objects.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { expectSpread, TCP_AND_UDP, WORKERS, type Kind } from './use-kind.ts';

const [WORKER, WORKER2] = WORKERS as [string, string];

/** What the proxies must do on every engine, seen by real TCP and UDP. */
export function proxyBehaviour(kind: Kind): void {
  describe('traffic', () => {
    trafficBehaviour(kind);
  });
  describe('changes', () => {
    changeBehaviour(kind);
  });
  describe('--enable-lb-port-mapping', () => {
    mappingBehaviour(kind);
  });
}

async function expectBothSpread({ traffic }: Kind, address: string, nodes: string[]): Promise<void> {
  await expectSpread(() => traffic.tcp(address, 53), nodes);
  await expectSpread(() => traffic.udp(address, 53, { timeoutMs: 1_000 }), nodes);
}

async function identities({ laptop }: Kind): Promise<string[]> {
  return (await laptop.proxies()).map(({ id }) => id);
}

function trafficBehaviour(kind: Kind): void {
  const { laptop, tenant, traffic } = kind;

  test('TCP and UDP reach their node ports on every worker in both families, as soon as the addresses show', async () => {
    await kind.start();
    const name = 'a-name-as-long-as-kubernetes-allows'.padEnd(63, 'x');
    const { service, addresses } = await kind.expose(name, {
      ports: TCP_AND_UDP,
      ipFamilies: ['IPv6', 'IPv4'],
      ipFamilyPolicy: 'RequireDualStack',
    });

    const ports = [
      { port: 53, protocol: 'TCP' },
      { port: 53, protocol: 'UDP' },
    ];
    expect(service.status?.loadBalancer?.ingress).toEqual([
      { ip: expect.stringMatching(/^fc00:/), ipMode: 'Proxy', ports },
      { ip: expect.stringMatching(/^\d+\./), ipMode: 'Proxy', ports },
    ]);
    for (const address of addresses) {
      const answers = [await traffic.tcp(address, 53), await traffic.udp(address, 53, { text: 'x'.repeat(30_000) })];
      expect(answers.map(({ nodePort }) => nodePort)).toEqual(service.spec?.ports?.map(({ nodePort }) => nodePort));
      await expectBothSpread(kind, address, WORKERS);
    }
  });

  test('the proxies have no privilege, publish nothing, and listen on the Service ports alone', async () => {
    await kind.start();
    await kind.expose('web', {
      ports: [
        { name: 'a', port: 10_000 },
        { name: 'b', port: 53, protocol: 'UDP' },
      ],
    });

    const proxies = await laptop.proxies();
    expect(proxies).toHaveLength(2);
    for (const { id, labels, published } of proxies) {
      const { State } = await laptop.api<{ State: { Pid: number } }>('GET', `/containers/${id}/json`);
      const status = await laptop.machine.run('cat', `/proc/${State.Pid}/status`);
      expect(status).toMatch(/^Uid:\t65534\t/m);
      expect(status).toMatch(/^CapBnd:\t0+$/m);
      expect(status).toMatch(/^NoNewPrivs:\t1$/m);
      expect(published).toEqual([]);
      expect(labels).not.toHaveProperty(['io.x-k8s.kind.cluster']);
      expect([await laptop.listeningPorts(id), await laptop.listeningPorts(id, 'udp')]).toEqual([[10_000], [53]]);
    }
  });

  test('a Node whose kube-proxy fails its check gets no TCP or UDP until it passes again', async () => {
    await kind.start();
    const { address } = await kind.expose('dns', { ports: TCP_AND_UDP });

    kind.cluster.setHealthy(WORKER, false);
    await expectBothSpread(kind, address, [WORKER2]);
    kind.cluster.setHealthy(WORKER, true);
    await expectBothSpread(kind, address, WORKERS);
    expect(await tenant.address('dns')).toBe(address);
  });

  test('under Local, a Service with UDP alone follows its healthCheckNodePort', async () => {
    await kind.start();
    const healthCheckNodePort = 30_060;
    kind.cluster.setHealthy(WORKER2, false, healthCheckNodePort);
    const ports = [{ port: 53, protocol: 'UDP', nodePort: 30_061 }];
    const { address } = await kind.expose('dns', { ports, externalTrafficPolicy: 'Local', healthCheckNodePort });
    const exchange = () => traffic.udp(address, 53, { timeoutMs: 1_000 });
    await expectSpread(exchange, [WORKER]);

    kind.cluster.setHealthy(WORKER, false, healthCheckNodePort);
    await eventually(() => expect(exchange()).rejects.toThrow());
    kind.cluster.setHealthy(WORKER2, true, healthCheckNodePort);
    await expectSpread(exchange, [WORKER2]);
  });

  test('with session affinity each client keeps to one Node, also when another Node leaves', async () => {
    await kind.start();
    await kind.cluster.exclude(kind.cluster.controlPlane, false);
    const { address } = await kind.expose('dns', { ports: TCP_AND_UDP, sessionAffinity: 'ClientIP' });
    const placements = async () => {
      const nodes: string[] = [];
      for (const from of CLIENTS.IPv4)
        nodes.push(
          (await traffic.tcp(address, 53, from)).node,
          (await traffic.udp(address, 53, { from, timeoutMs: 1_000 })).node,
        );
      return nodes;
    };
    const before = await eventually(async () => {
      const [first, second] = [await placements(), await placements()];
      expect(second).toEqual(first);
      expect(new Set(first).size).toBeGreaterThan(1);
      return first;
    });

    await kind.cluster.exclude(kind.cluster.controlPlane, true);

    const anyWorker = expect.stringContaining('worker');
    const kept = before.map((node) => (node === kind.cluster.controlPlane ? anyWorker : node));
    await eventually(async () => {
      expect(await laptop.engine.readFile((await laptop.proxies())[0]!.id, '/etc/underkube.conf')).toMatch(
        /^# Written after load [1-9]/,
      );
      expect(await placements()).toEqual(kept);
    });
  });

  test('source ranges hold for TCP and UDP in each family, and follow an edit', async () => {
    await kind.start();
    const [[inside, outside], [inside6]] = [CLIENTS.IPv4, CLIENTS.IPv6];
    const { addresses } = await kind.expose('dns', {
      ports: TCP_AND_UDP,
      ipFamilyPolicy: 'RequireDualStack',
      loadBalancerSourceRanges: [` ${inside}/32 `],
    });
    const [ipv4, ipv6] = addresses as [string, string];
    const admits = async (address: string, from?: string) => {
      const exchanges = [traffic.tcp(address, 53, from), traffic.udp(address, 53, { from, timeoutMs: 1_000 })];
      return (await Promise.allSettled(exchanges)).map(({ status }) => status === 'fulfilled');
    };
    const [both, neither] = [
      [true, true],
      [false, false],
    ];
    const verdicts = () => Promise.all([admits(ipv4, inside), admits(ipv4, outside), admits(ipv6, inside6)]);
    await eventually(async () => expect((await verdicts())[0]).toEqual(both));
    expect((await verdicts()).slice(1)).toEqual([neither, neither]);

    await tenant.services.patch('dns', { spec: { loadBalancerSourceRanges: ['::/0'] } });

    await eventually(async () => expect(await verdicts()).toEqual([neither, neither, both]));
  });

  test('a cluster with only an excluded control plane says so, and serves once the label goes', async () => {
    await kind.cluster.join(kind.cluster.controlPlane);
    await kind.launch();
    const { address } = await kind.expose('dns', { ports: TCP_AND_UDP });
    expect((await tenant.event('dns', 'NoBackends')).message).toContain('exclude-from-external-load-balancers');

    await kind.cluster.exclude(kind.cluster.controlPlane, false);

    await expectBothSpread(kind, address, [kind.cluster.controlPlane]);
    await eventually(async () => expect((await kind.condition('dns'))?.reason).toBe('Provisioned'));
  });
}

function changeBehaviour(kind: Kind): void {
  const { laptop, tenant, traffic } = kind;

  test('changes of back ends and ports drop no open connection and refuse no new one', async () => {
    await kind.start();
    await kind.cluster.exclude(WORKER2, true);
    const { address, service } = await kind.expose('web', { ports: [{ name: 'http', port: 80 }] });
    await expectSpread(() => traffic.tcp(address, 80), [WORKER]);
    const open = await traffic.open(address, 80);
    await open.ask();
    const stop = new AbortController();
    const hammer = (async () => {
      for (let count = 0; count < 20_000 && !stop.signal.aborted; count++) await traffic.tcp(address, 80);
    })().catch((error: unknown) => error);

    await kind.cluster.exclude(WORKER2, false);
    await kind.cluster.exclude(WORKER, true);
    await expectSpread(() => traffic.tcp(address, 80), [WORKER2]);
    await tenant.services.patch('web', { spec: { ports: [...service.spec!.ports!, ...TCP_AND_UDP] } });
    await expectBothSpread(kind, address, [WORKER2]);
    stop.abort();
    expect(await hammer).toBeUndefined();

    await tenant.services.patch('web', { spec: { ports: [{ port: 81 }] } });
    await eventually(() => traffic.tcp(address, 81));
    await eventually(() => expect(traffic.tcp(address, 80)).rejects.toThrow('ECONNREFUSED'));
    await eventually(async () => expect(await laptop.proxies()).toHaveLength(1));
    expect((await open.ask()).node).toBe(WORKER);
    expect(await tenant.address('web')).toBe(address);
  });

  test('a stopped worker leaves the back ends, and returns at whatever address it gets', async () => {
    await kind.start();
    const { address } = await kind.expose('dns', { ports: TCP_AND_UDP });
    const [before] = (await kind.cluster.containers()).filter(({ name }) => name === WORKER);

    await kind.cluster.stopNode(WORKER);
    await expectBothSpread(kind, address, [WORKER2]);
    await kind.expose('squatter');
    const after = await kind.cluster.startNode(WORKER);

    expect(after.IPv4).not.toBe(before!.networks.kind!.addresses.IPv4);
    await expectBothSpread(kind, address, WORKERS);
  });

  test('traffic flows while the product is down, and its return reloads nothing', async () => {
    const product = await kind.start();
    const { address } = await kind.expose('dns', { ports: TCP_AND_UDP });
    const files = async () =>
      Promise.all(
        (await identities(kind)).map(async (id) => [id, await laptop.engine.readFile(id, '/etc/underkube.conf')]),
      );
    await expectBothSpread(kind, address, WORKERS);

    expect((await product.stop()).code).toBe(0);
    const before = await files();
    await expectBothSpread(kind, address, WORKERS);
    await kind.launch();
    await kind.expose('witness');

    await consistently(async () => expect(await files()).toEqual(expect.arrayContaining(before)));
    expect(await tenant.address('dns')).toBe(address);
  });

  test('a configuration that was written but never loaded is loaded after a restart', async () => {
    const product = await kind.start();
    const { address, service } = await kind.expose('web');
    await product.stop();
    const [id] = (await identities(kind)) as [string];
    await tenant.services.patch('web', { spec: { ports: [{ ...service.spec!.ports![0]!, port: 81 }] } });
    const file = await laptop.engine.readFile(id, '/etc/underkube.conf');
    const edited = file.replace(/load (\d+)/, (_, loads) => `load ${Number(loads) + 1}`).replace(/([-:])80$/gm, '$181');
    await laptop.engine.writeFile(id, '/etc/underkube.conf', edited);

    await kind.launch();

    await eventually(() => traffic.tcp(address, 81));
    expect(await laptop.engine.readFile(id, '/etc/underkube.conf')).toBe(edited);
  });

  test.each([
    ['stopped', 'POST', '/stop'],
    ['restarted', 'POST', '/restart'],
  ] as const)('a proxy that someone %s serves TCP and UDP again', async (_, method, action) => {
    const product = await kind.start();
    await kind.expose('dns', { ports: TCP_AND_UDP });
    const [id] = await identities(kind);
    await product.stop();
    await laptop.api(method, `/containers/${id}${action}`);

    await kind.launch();

    await eventually(async () => {
      const address = await tenant.address('dns');
      expect(WORKERS).toContain((await traffic.udp(address, 53, { timeoutMs: 1_000 })).node);
      expect(WORKERS).toContain((await traffic.tcp(address, 53)).node);
    });
  });

  test('a proxy that dies is replaced at once, at its IPv6 address', async () => {
    await kind.start();
    const { service } = await kind.expose('first');
    const { address } = await kind.expose('web', { ipFamilies: ['IPv6'] });
    await tenant.services.delete(service.metadata);
    await eventually(async () => expect(await laptop.proxies('first')).toEqual([]));
    const [id] = await identities(kind);

    await laptop.engine.signal(id!, 'SIGKILL');

    await eventually(async () => expect(await identities(kind)).not.toContain(id));
    await eventually(() => traffic.tcp(address, 80));
    expect(addressesOf(await tenant.services.get('web'))).toEqual([address]);
  });

  test('loadBalancerIP is granted, moved on request, and kept when the next one is taken', async () => {
    await kind.start();
    const [first, second] = ['fc00:f853:ccd:e793::aa01', 'fc00:f853:ccd:e793::aa02'];
    const { address } = await kind.expose('dns', { ports: TCP_AND_UDP, ipFamilies: ['IPv6'], loadBalancerIP: first });
    expect(address).toBe(first);

    await tenant.services.patch('dns', { spec: { loadBalancerIP: second } });
    await eventually(async () => expect(await tenant.address('dns')).toBe(second));
    await expectBothSpread(kind, second, WORKERS);
    const open = await traffic.open(second, 53);

    const taken = (await kind.cluster.containers())[0]!.networks.kind!.addresses.IPv6!;
    await tenant.services.patch('dns', { spec: { loadBalancerIP: taken } });
    expect((await tenant.event('dns', 'RequestedAddressUnavailable')).message).toContain(taken);
    expect(await tenant.address('dns')).toBe(second);
    await open.ask();
    await eventually(async () => expect(await laptop.proxies()).toHaveLength(2));
  });

  test('Services that ask for an address in use make no further attempts, until its container gives it up', async () => {
    await kind.start();
    const loadBalancerIP = 'fc00:f853:ccd:e793::aa03';
    const options = { ipFamilies: ['IPv6'], loadBalancerIP };
    const { service: holder } = await kind.expose('holder', options);
    const waiting = ['first', 'second'];
    const watching = new AbortController();
    onTestFinished(() => watching.abort());
    let attempts = 0;
    void laptop.engine.watch((attributes) => {
      if (attributes?.['underkube.io/role'] === 'trial') attempts++;
    }, watching.signal);

    for (const name of waiting) await tenant.expose(name, options);

    for (const name of waiting) await tenant.event(name, 'RequestedAddressUnavailable');
    await eventually(async () => {
      const before = attempts;
      expect(before).toBeGreaterThan(0);
      await consistently(() => expect(attempts).toBe(before), { forMs: 5_000 });
    });

    await tenant.services.delete(holder.metadata);

    await eventually(async () => {
      const services = await Promise.all(waiting.map((name) => tenant.services.get(name)));
      expect(services.flatMap(addressesOf)).toEqual([loadBalancerIP]);
    });
    await traffic.tcp(loadBalancerIP, 80);
  });
}

function mappingBehaviour(kind: Kind): void {
  const { laptop, tenant, traffic } = kind;
  const FLAG = ['--enable-lb-port-mapping'];
  const shown = async (name: string) =>
    (await tenant.services.get(name)).metadata.annotations?.['underkube.io/published-ports'];

  test("ports are published on loopback under the Service's numbers, and follow edits without dropping a connection", async () => {
    await kind.start(FLAG);
    const { service, address } = await kind.expose('dns', { ports: TCP_AND_UDP, ipFamilies: ['IPv6'] });
    expect(await shown('dns')).toBe('53/TCP=127.0.0.1:53,53/UDP=127.0.0.1:53');
    await expectBothSpread(kind, '127.0.0.1', WORKERS);
    await expect(traffic.tcp(CLIENTS.IPv4[0]!, 53)).rejects.toThrow('ECONNREFUSED');
    const open = await traffic.open('127.0.0.1', 53);

    await tenant.services.patch('dns', { spec: { ports: [service.spec!.ports![0]!, { name: 'http', port: 80 }] } });
    await kind.cluster.exclude(WORKER, true);

    await eventually(async () => expect(await shown('dns')).toBe('53/TCP=127.0.0.1:53,80/TCP=127.0.0.1:80'));
    await expectSpread(() => traffic.tcp('127.0.0.1', 80), [WORKER2]);
    await expect(traffic.udp('127.0.0.1', 53, { timeoutMs: 500 })).rejects.toThrow();
    await open.ask();
    expect(await tenant.address('dns')).toBe(address);
  });

  test('a port that a program or another Service holds is an Event, and the Service gets a free one', async () => {
    const program = await traffic.listen('127.0.0.1', 8080);
    await kind.start(FLAG);
    const first = await kind.expose('first');
    const { service } = await kind.expose('second', {
      ports: [
        { name: 'a', port: 80 },
        { name: 'b', port: 8080 },
      ],
    });
    program.close();

    const hostPorts = (await shown('second'))!.split(',').map((mapping) => Number(mapping.split(':')[1]));
    expect(hostPorts.filter((port) => port > 10_000)).toHaveLength(2);
    for (const [index, port] of hostPorts.entries()) {
      expect((await traffic.tcp('127.0.0.1', port)).nodePort).toBe(service.spec?.ports?.[index]?.nodePort);
    }
    expect((await traffic.tcp('127.0.0.1', 80)).nodePort).toBe(first.service.spec?.ports?.[0]?.nodePort);
    expect((await tenant.event('second', 'HostPortConflict')).message).toMatch(new RegExp(`:(${hostPorts.join('|')})`));
  });

  test('of two Services that ask for one port at once, one gets it and both answer', async () => {
    await kind.start(FLAG);

    await Promise.all([kind.expose('first'), kind.expose('second')]);

    const hostPorts = [await shown('first'), await shown('second')].map((mapping) => Number(mapping?.split(':')[1]));
    expect(hostPorts.filter((port) => port === 80)).toHaveLength(1);
    const answers = await Promise.all(hostPorts.map((port) => traffic.tcp('127.0.0.1', port)));
    expect(answers[0]?.nodePort).not.toBe(answers[1]?.nodePort);
  });

  test('a published port is no way around the source ranges', async () => {
    await kind.start(FLAG);
    const [inside, outside] = CLIENTS.IPv4;
    await kind.expose('web', { loadBalancerSourceRanges: [`${inside}/32`] });
    await tenant.event('web', 'LoopbackNotAllowed');
    await expect(traffic.tcp('127.0.0.1', 80)).rejects.toThrow();

    await tenant.services.patch('web', { spec: { loadBalancerSourceRanges: [`${inside}/32`, '127.0.0.0/8'] } });

    await eventually(() => traffic.tcp('127.0.0.1', 80));
    const publisher = (await laptop.proxies()).find(({ published }) => published.length > 0)!;
    await expect(traffic.tcp(publisher.networks.kind!.addresses.IPv4!, 80, outside)).rejects.toThrow();
  });

  test('the mapping goes with the flag, or with the type, and the address stays', async () => {
    const product = await kind.start(FLAG);
    const { address } = await kind.expose('web');
    await kind.expose('retyped', { ports: [{ port: 81 }] });
    await tenant.services.patch('retyped', { spec: { type: 'NodePort' } });
    await eventually(async () =>
      expect([await shown('retyped'), await laptop.proxies('retyped')]).toEqual([undefined, []]),
    );

    await product.stop();
    await kind.launch();

    await eventually(async () => expect(await shown('web')).toBeUndefined());
    await expect(traffic.tcp('127.0.0.1', 80)).rejects.toThrow('ECONNREFUSED');
    await traffic.tcp(address, 80);
  });
}
