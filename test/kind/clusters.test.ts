import { once } from 'node:events';
import { createServer, request, type ServerResponse } from 'node:http';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { TENANT_GRANTS } from '../../lab/grants.ts';
import { serveImage } from '../../lab/kind/registry.ts';
import { apiServerOptions, StandInCluster } from '../../lab/kind/stand-in-cluster.ts';
import { TenantLab } from '../../lab/lab.ts';
import { addressesOf, SHUTDOWN_TAINT, taintsOf, type ServiceOptions } from '../../lab/objects.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { processBehaviour } from './process-behaviour.ts';
import { SERVE_METRICS, TCP_AND_UDP, useKind } from './use-kind.ts';

const [kind, otherLab] = await Promise.all([useKind('docker'), TenantLab.start({ tenant: apiServerOptions('other') })]);
const { laptop, tenant, traffic } = kind;
await laptop.addNetwork('fixed', ['198.51.100.0/24']);
afterAll(() => otherLab.stop());

/** A second cluster, on an IPv4 network whose subnet its user chose. */
async function otherCluster(): Promise<StandInCluster> {
  await otherLab.reset();
  const cluster = await StandInCluster.create(laptop, otherLab.tenant, { name: 'other', network: 'fixed' });
  onTestFinished(() => cluster.delete());
  await cluster.addWorker('other-worker');
  await cluster.join('other-worker');
  return cluster;
}

/** Stands between the product and the engine. While `broken`, it answers as `fault` does. */
async function unreliableEngine(fault: (response: ServerResponse) => void) {
  const socket = laptop.files.path('unreliable.sock');
  const server = createServer((incoming, response) => {
    if (engine.broken || engine.breaksOn(incoming.url!)) {
      engine.faults++;
      return fault(response);
    }
    const { method, url: path, headers } = incoming;
    const outgoing = request({ socketPath: laptop.socket, method, path, headers }, (reply) => {
      response.writeHead(reply.statusCode!, reply.headers).flushHeaders();
      reply.on('error', () => {}).pipe(response);
    });
    incoming.pipe(outgoing.on('error', () => response.destroy()));
    response.on('close', () => outgoing.destroy());
  });
  await once(server.listen(socket), 'listening');
  onTestFinished(() => void server.close());
  const engine = {
    env: { DOCKER_HOST: `unix://${socket}` },
    broken: false,
    breaksOn: (_path: string) => false,
    faults: 0,
    cut: () => server.closeAllConnections(),
  };
  return engine;
}

describe('discovery', () => {
  test('one process serves clusters as they come, and removes the proxies of one that goes', async () => {
    const product = await kind.start();
    const { address } = await kind.expose('web');

    const other = await otherCluster();
    await other.tenant.expose('web', { ports: TCP_AND_UDP });
    const otherAddress = await other.tenant.address('web');
    expect((await traffic.tcp(otherAddress, 53)).node).toBe('other-worker');
    expect((await traffic.tcp(address, 80)).node).toMatch(/^kind-worker/);

    await other.delete();
    await product.logged('stopped serving a kind cluster', { cluster: 'other' });
    await eventually(async () =>
      expect((await laptop.proxies()).map(({ labels }) => labels['underkube.io/cluster'])).toEqual(['kind']),
    );
    await traffic.tcp(address, 80);
  });

  test("--cluster-name serves that cluster alone, and leaves another's leftovers", async () => {
    const product = await kind.start();
    await kind.expose('left');
    await product.stop();
    await kind.cluster.delete();
    const other = await otherCluster();

    await kind.launch(['--cluster-name=other']);
    await other.tenant.expose('web');
    await other.tenant.address('web');

    expect(await laptop.proxies('left')).toHaveLength(1);
  });

  test('the proxies of a cluster that was replaced by a namesake while the product was down are removed', async () => {
    const other = await otherCluster();
    const product = await kind.launch(['--cluster-name=other']);
    await other.tenant.expose('old');
    await other.tenant.address('old');
    await product.stop();
    await other.delete();
    const namesake = await otherCluster();
    await namesake.stopNode(namesake.controlPlane);

    await kind.launch();

    await eventually(async () => expect(await laptop.proxies()).toEqual([]));
  });

  test('a stopped cluster keeps its proxies, and is served again on the port that it gets next', async () => {
    const product = await kind.start();
    const { address } = await kind.expose('web');

    await kind.cluster.stopNode(kind.cluster.controlPlane);
    await product.logged(/"kind" is not being served: its control-plane container is not running/);
    await traffic.tcp(address, 80);
    await tenant.services.patch('web', { spec: { ports: [{ port: 81 }] } });
    await kind.cluster.startNode(kind.cluster.controlPlane);

    await eventually(() => traffic.tcp(address, 81));
    expect(await tenant.address('web')).toBe(address);
  });

  test('a cluster with a balancer for its API is reached through it, and at its own address when the published port is dead', async () => {
    const { IPv4 } = await kind.cluster.addApiBalancer();
    const balancer = (await kind.cluster.containers()).find(({ name }) => name.endsWith('load-balancer'))!;
    const { hostPort } = balancer.published[0]!;
    const serverOf = async () => {
      const product = await kind.launch();
      await product.stop();
      return product.logs.find(({ msg }) => msg === 'found a kind cluster')?.server;
    };
    expect(await serverOf()).toBe(`https://127.0.0.1:${hostPort}`);

    const rule = `OUTPUT -d 127.0.0.1 -p tcp --dport ${hostPort} -j REJECT`.split(' ');
    await laptop.machine.run('iptables', '--insert', ...rule);
    onTestFinished(async () => {
      await laptop.machine.run('iptables', '--delete', ...rule);
    });

    expect(await serverOf()).toBe(`https://${IPv4}:6443`);
    await kind.start();
    await traffic.tcp((await kind.expose('web')).address, 80);
  });

  test('a cluster that is still being made is served once its admin.conf and API server are there', async () => {
    await laptop.engine.writeFile(kind.cluster.controlPlane, '/etc/kubernetes/admin.conf', '');
    await tenant.server.stop();
    const product = laptop.launch();
    await product.logged(/"kind" is not being served: its .*admin.conf is not a kubeconfig/);
    await kind.cluster.writeAdminConf(kind.cluster.user);
    await product.logged(/"kind" is not being served: its API server does not answer/);

    await tenant.server.start();

    expect((await kind.expose('web')).addresses).toHaveLength(1);
  });

  test('a renewed admin.conf is taken up', async () => {
    await kind.start();
    await kind.expose('first');
    const renewed = await tenant.user(TENANT_GRANTS.full, { server: 'https://kind-control-plane:6443' });

    await kind.cluster.writeAdminConf(renewed);
    // Any event of the cluster prompts the look that would otherwise come within half a minute.
    await kind.cluster.addWorker('kind-worker3');

    await eventually(() => expect(renewed.requests()).not.toEqual([]));
    await traffic.tcp((await kind.expose('second')).address, 80);
  });

  test.each<[string, (response: ServerResponse) => void]>([
    ['answers 500', (response) => response.writeHead(500).end('{"message":"out of order"}')],
    ['answers with no list', (response) => response.end('null')],
    ['hangs up', (response) => response.destroy()],
  ])('while the engine %s, no proxy, address or Node is removed', async (_, fault) => {
    const engine = await unreliableEngine(fault);
    const product = await kind.start([], engine.env);
    const { address } = await kind.expose('web');

    engine.broken = true;
    engine.cut();
    await tenant.setReady('kind-worker', false);
    await tenant.services.patch('web', { spec: { ports: [{ port: 81 }] } });
    await product.logged(/^Cannot list the kind clusters/);
    await eventually(() => engine.faults > 10);
    await traffic.tcp(address, 80);
    expect(addressesOf(await tenant.services.get('web'))).toEqual([address]);
    expect(taintsOf(await tenant.nodes.get('kind-worker'))).not.toContain(SHUTDOWN_TAINT);

    engine.broken = false;
    await eventually(() => traffic.tcp(address, 81));
  });

  test('with no engine it exits 1 and says where it looked', async () => {
    const { code, stderr } = await laptop.launch([], { DOCKER_HOST: `unix://${laptop.files.folder}/none.sock` }).exited;

    expect(code).toBe(1);
    expect(stderr).toMatch(/No container engine answers at unix:.*none\.sock \(no such socket\)\. Start Docker/);
  });

  test('with no cluster it says so once, and waits for one', async () => {
    await kind.cluster.delete();
    const product = laptop.launch();
    await product.logged(/has no kind cluster\. Make one with "kind create cluster"/);

    const other = await otherCluster();
    await other.tenant.expose('web');

    await traffic.tcp(await other.tenant.address('web'), 80);
    expect(product.logs.filter(({ msg }) => msg.includes('has no kind cluster'))).toHaveLength(1);
  });
});

describe('the process', () => {
  processBehaviour(kind, otherCluster);
});

describe('Nodes', () => {
  test("cloud-provider-kind's providerID is read, and one of another cluster is never taken for gone", async () => {
    await kind.launch();
    await tenant.join('stranger', {
      providerID: 'kind://docker/other/other-worker',
      ready: false,
      uninitialized: false,
    });
    await tenant.join('renamed', { providerID: 'kind://kind/kind/kind-worker', ready: false });

    await eventually(async () =>
      expect((await tenant.nodes.get('renamed')).metadata.labels).toHaveProperty(['node.kubernetes.io/instance-type']),
    );
    await laptop.engine.remove('kind-worker');

    await eventually(async () => expect(await tenant.nodes.find('renamed')).toBeUndefined());
    await consistently(() => tenant.nodes.get('stranger'));
  });

  test("a node on a second network keeps the addresses of kind's, and its load balancers stay there", async () => {
    await laptop.api('POST', '/networks/fixed/connect', { Container: 'kind-control-plane' });
    onTestFinished(() => kind.cluster.delete());
    await kind.launch();
    await tenant.join('kind-control-plane');
    const { address } = await kind.expose('web');

    const own = (await kind.cluster.containers())[0]!.networks.kind!.addresses;
    await eventually(async () => {
      const { status } = await tenant.nodes.get('kind-control-plane');
      expect(status?.addresses?.map((each) => each.address)).toEqual([own.IPv4, own.IPv6, 'kind-control-plane']);
    });
    await eventually(() => traffic.tcp(address, 80));
    expect(address).not.toMatch(/^198\.51\./);
  });
});

describe('addresses', () => {
  test("an IPv4 loadBalancerIP works on a network with a chosen subnet, and on kind's own the Event says how to get one", async () => {
    const other = await otherCluster();
    await kind.start();

    await other.tenant.expose('web', { loadBalancerIP: '198.51.100.80' });
    await tenant.expose('web', { loadBalancerIP: '172.18.0.80' });

    expect(await other.tenant.address('web')).toBe('198.51.100.80');
    await traffic.tcp('198.51.100.80', 80);
    expect((await tenant.event('web', 'RequestedAddressUnavailable')).message).toContain(
      'docker network create --subnet',
    );
    expect(addressesOf(await tenant.services.get('web'))).toEqual([]);
  });

  test('what cannot be served is named, and the rest is served', async () => {
    const other = await otherCluster();
    await kind.launch(['--cluster-name=other']);
    const ports = [
      { name: 'a', port: 80, nodePort: 30_001 },
      { name: 'b', port: 81 },
      { name: 'c', port: 82, protocol: 'SCTP', nodePort: 30_002 },
    ];

    await other.tenant.expose('web', {
      ports,
      allocateLoadBalancerNodePorts: false,
      ipFamilyPolicy: 'RequireDualStack',
    });

    await traffic.tcp(await other.tenant.address('web'), 80);
    for (const reason of ['PortNotServed', 'NoNodePorts', 'IPFamilyNotServed']) {
      expect((await other.tenant.event('web', reason)).type).toBe('Warning');
    }
    expect(await laptop.listeningPorts((await laptop.proxies())[0]!.id)).toEqual([80]);
  });

  test('a Service that can have no address as it is written says why, and is neither pending nor a reconcile error', async () => {
    const other = await otherCluster();
    await kind.launch(['--cluster-name=other', ...SERVE_METRICS]);
    const typos: [name: string, reason: string, ServiceOptions][] = [
      ['malformed', 'RequestedAddressUnavailable', { loadBalancerIP: '1.2.3.4\n  bind :22' }],
      ['outside', 'RequestedAddressUnavailable', { loadBalancerIP: '203.0.113.9' }],
      ['range', 'InvalidSourceRange', { loadBalancerSourceRanges: ['010.0.0.0/8'] }],
      ['sctp', 'PortNotServed', { ports: [{ port: 80, protocol: 'SCTP' }] }],
      ['bare', 'NoNodePorts', { allocateLoadBalancerNodePorts: false }],
      ['family', 'IPFamilyNotServed', { ipFamilies: ['IPv6'] }],
    ];

    for (const [name, , options] of typos) await other.tenant.expose(name, options);

    for (const [name, reason] of typos) {
      await eventually(async () => {
        const service = await other.tenant.services.get(name);
        expect(service.status?.conditions).toMatchObject([{ status: 'False', reason }]);
        expect(addressesOf(service)).toEqual([]);
      });
    }
    await eventually(async () => {
      const metrics = await kind.metrics();
      expect(metrics).toContain('underkube_load_balancers_pending{tenant="other"} 0');
      expect(metrics.filter((line) => /^underkube_reconcile_errors_total.*services.* [1-9]/.test(line))).toEqual([]);
      const served = (await laptop.proxies()).map(({ labels }) => labels['underkube.io/service']);
      expect(served).toEqual(['default/family']);
    });

    await other.tenant.services.patch('malformed', { spec: { loadBalancerIP: '198.51.100.81' } });
    expect(await other.tenant.address('malformed')).toBe('198.51.100.81');
  });

  test('a malformed loadBalancerIP leaves a load balancer its address, and other edits still apply', async () => {
    await kind.start();
    const { address } = await kind.expose('web');

    await tenant.services.patch('web', { spec: { loadBalancerIP: 'localhost', ports: [{ port: 81 }] } });

    await tenant.event('web', 'RequestedAddressUnavailable');
    await eventually(() => traffic.tcp(address, 81));
    expect(await tenant.address('web')).toBe(address);
  });

  test('an address that the engine does not give back is an Event', async () => {
    const product = await kind.start();
    const { address } = await kind.expose('web');
    await product.stop();
    await laptop.engine.remove((await laptop.proxies())[0]!.id);
    expect((await kind.cluster.addWorker('kind-worker3')).IPv4).toBe(address);

    await kind.launch();

    expect((await tenant.event('web', 'AddressNotKept')).message).toContain(address);
    await eventually(async () => expect(await tenant.address('web')).not.toBe(address));
    await traffic.tcp(await tenant.address('web'), 80);
  });
});

describe('mishaps', () => {
  const PUBLISH = ['--enable-lb-port-mapping'];
  const shown = async (name: string) =>
    (await tenant.services.get(name)).metadata.annotations?.['underkube.io/published-ports'];

  test('an address that no proxy can get back is withdrawn', async () => {
    await kind.start();
    const { address } = await kind.expose('web');
    await tenant.services.patch('web', { spec: { loadBalancerIP: address, ports: [{ port: 81 }] } });
    await eventually(() => traffic.tcp(address, 81));

    await laptop.engine.signal((await laptop.proxies())[0]!.id, 'SIGKILL');

    await eventually(async () =>
      expect(await kind.condition('web')).toMatchObject({ status: 'False', reason: 'RequestedAddressUnavailable' }),
    );
    expect(addressesOf(await tenant.services.get('web'))).toEqual([]);
  });

  test('a start that fails for another cause costs no port', async () => {
    let refused = 0;
    const engine = await unreliableEngine((response) => response.writeHead(500).end('{"message":"no space left"}'));
    engine.breaksOn = (path) => path.includes('/create?') && path.includes('-tcp-80') && refused++ === 0;
    await kind.start(PUBLISH, engine.env);

    await kind.expose('web');

    expect([engine.faults, await shown('web')]).toEqual([1, '80/TCP=127.0.0.1:80']);
  });

  test('stopped publishers go back to their ports', async () => {
    const product = await kind.start(PUBLISH);
    await kind.expose('second');
    await kind.expose('first');
    const before = [await shown('first'), await shown('second')];
    await product.stop();
    await Promise.all((await laptop.proxies()).map(({ id }) => laptop.engine.signal(id, 'SIGKILL')));

    await kind.launch(PUBLISH);

    for (const mapping of before) await eventually(() => traffic.tcp('127.0.0.1', Number(mapping?.split(':')[1])));
    expect([await shown('first'), await shown('second')]).toEqual(before);
  });

  test('a mapping that another process keeps putting back is not fought over', async () => {
    await kind.start();
    await kind.expose('web');
    const annotations = { 'underkube.io/published-ports': '80/TCP=127.0.0.1:80' };

    await eventually(
      async () => {
        await tenant.services.patch('web', { metadata: { annotations } });
        expect((await tenant.events('web')).map(({ message }) => message).join()).toContain(
          'Stop any second underkube',
        );
      },
      { timeoutMs: 120_000 },
    );
  });

  test('a source range that cannot be read shuts everyone out', async () => {
    await kind.start();
    const { address } = await kind.expose('dns', { ports: TCP_AND_UDP });

    await tenant.services.patch('dns', { spec: { loadBalancerSourceRanges: ['010.0.0.0/8'] } });

    await tenant.event('dns', 'InvalidSourceRange');
    await eventually(() => expect(traffic.tcp(address, 53)).rejects.toThrow());
    await eventually(() => expect(traffic.udp(address, 53, { timeoutMs: 1_000 })).rejects.toThrow());
  });

  test('a paused proxy is left as it is', async () => {
    await kind.start();
    const { address } = await kind.expose('web');
    const { id } = (await laptop.proxies())[0]!;

    await laptop.api('POST', `/containers/${id}/pause`);
    await tenant.event('web', 'ProxyPaused');
    await laptop.api('POST', `/containers/${id}/unpause`);

    expect(await laptop.proxies()).toMatchObject([{ id }]);
    await traffic.tcp(address, 80);
  });
});

describe('images', () => {
  test('a pull that fails says why, one that runs shows progress, and neither holds up another Service', async () => {
    const registry = serveImage(await traffic.listen('127.0.0.1', 5000), laptop.images.nginx);
    onTestFinished(() => registry.close());
    const product = await kind.start([], { UNDERKUBE_NGINX_IMAGE: '127.0.0.1:5000/nginx:mirrored' });

    await tenant.expose('dns', { ports: TCP_AND_UDP });
    await tenant.event('dns', 'PullingProxyImage');
    expect((await tenant.event('dns', 'ProxyImageUnavailable')).message).toMatch(
      /nginx:mirrored.*UNDERKUBE_NGINX_IMAGE/,
    );

    registry.stocked = true;
    await product.until(() => product.logs.some(({ progress }) => /^[\d.]+ of [\d.]+ MB$/.test(String(progress))));
    await traffic.tcp((await kind.expose('web')).address, 80);
    registry.release();

    await traffic.udp(await tenant.address('dns'), 53);
  });

  test('a Service that gains a UDP port keeps serving TCP while nginx cannot be had', async () => {
    await kind.start([], { UNDERKUBE_NGINX_IMAGE: laptop.images.node.name });
    const { address } = await kind.expose('dns');

    await tenant.services.patch('dns', { spec: { ports: TCP_AND_UDP } });

    await eventually(async () => expect((await kind.condition('dns'))?.message).toContain('nginx'));
    expect(await tenant.address('dns')).toBe(address);
    await traffic.tcp(address, 53);
  });

  test('an image that holds no proxy is an error on the Service, and leaves no container', async () => {
    await kind.start([], { UNDERKUBE_HAPROXY_IMAGE: laptop.images.node.name });

    await tenant.expose('web');

    await eventually(async () =>
      expect(await kind.condition('web')).toMatchObject({
        status: 'False',
        message: expect.stringContaining('haproxy'),
      }),
    );
    await eventually(async () => expect(await laptop.proxies()).toEqual([]));
  });
});

describe("the operator's commands", () => {
  test('status counts the back ends that pass their checks, and doctor finds the engine and what is amiss', async () => {
    kind.cluster.setHealthy('kind-worker', false);
    await kind.start();
    const { address } = await kind.expose('web', { ipFamilyPolicy: 'RequireDualStack' });

    await eventually(async () => {
      const { stdout } = await laptop.launch(['status', '-o', 'json']).exited;
      expect(stdout).toContain(address);
      expect(stdout).toMatch(/"readyBackends": ?1\b/);
    });

    await kind.cluster.stopNode('kind-worker2');
    const { stdout } = await laptop.launch(['doctor']).exited;
    expect(stdout).toMatch(/docker \d+\./);
    expect(stdout).toContain('docker start kind-worker2');
  });

  test('cleanup removes the proxies of a cluster that is gone, and status says that there is none', async () => {
    const product = await kind.start();
    await kind.expose('dns', { ports: TCP_AND_UDP });
    await product.stop();
    await kind.cluster.delete();

    expect((await laptop.launch(['cleanup', '--cluster-name=kind']).exited).stdout).toContain(
      'underkube-kind-default-dns',
    );
    expect(await laptop.proxies()).toHaveLength(2);
    expect((await laptop.launch(['cleanup', '--cluster-name=kind', '--yes']).exited).code).toBe(0);
    expect(await laptop.proxies()).toEqual([]);

    expect(await laptop.launch(['status']).exited).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('kind create cluster'),
    });
  });
});
