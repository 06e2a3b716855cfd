import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { newService, type ServiceOptions } from '../../../lab/objects.ts';
import type { Service } from '../../../src/kube/objects.ts';
import { reviewService } from '../../../src/plans/service-review.ts';
import { OFFICIAL_IMAGES } from '../../../src/providers/kind/config.ts';
import { addressChoices } from '../../../src/providers/kind/load-balancers/main-proxy.ts';
import { reviewForProxies } from '../../../src/providers/kind/load-balancers/review.ts';
import { checkedBackendsIn, haproxyConfig, healthChecksIn } from '../../../src/providers/kind/proxies/haproxy.ts';
import { nginxConfig } from '../../../src/providers/kind/proxies/nginx.ts';
import { planProxy } from '../../../src/providers/kind/proxies/plan.ts';
import { planPublisher } from '../../../src/providers/kind/proxies/published-ports.ts';
import { mainProxy, publisher, udpProxy } from '../../../src/providers/kind/proxies/specs.ts';

const TCP = { protocol: 'TCP', port: 80, nodePort: 30_080 } as const;
const UDP = { protocol: 'UDP', port: 53, nodePort: 30_053 } as const;
const NODES = [
  { IPv4: '172.18.0.2', IPv6: 'fc00::2' },
  { IPv4: '172.18.0.3', IPv6: 'fc00::3' },
];

const service = (options: ServiceOptions) => newService('web', { ports: [TCP, UDP], ...options }) as Service;
const plan = (options: ServiceOptions = {}, nodes = NODES) => planProxy(service(options), nodes);
const configs = (options: ServiceOptions) => haproxyConfig(plan(options)) + nginxConfig(plan(options), new Map());

describe('the configurations', () => {
  test.each<[string, ServiceOptions, string[], string[]]>([
    ['kube-proxy is checked', {}, ['172.18.0.2:10256 check', 'balance roundrobin'], ['fc00', 'reject', 'deny']],
    [
      'Local checks its own port',
      { externalTrafficPolicy: 'Local', healthCheckNodePort: 31_000 },
      ['172.18.0.3:31000 check'],
      ['10256'],
    ],
    [
      'IPv6 stays IPv6',
      { ipFamilies: ['IPv6'] },
      ['bind [::]:80 v6only', 'listen [::]:53 udp;', '[fc00::2]:30053'],
      ['172.18', '0.0.0.0'],
    ],
    [
      'affinity hashes the client',
      { sessionAffinity: 'ClientIP' },
      ['balance source', 'hash $remote_addr consistent'],
      ['roundrobin'],
    ],
    [
      'ranges are canonical',
      { loadBalancerSourceRanges: ['10.1.2.3/8'] },
      ['accept if { src 10.0.0.0/8 }', 'allow 10.0.0.0/8;', 'deny all;'],
      [],
    ],
    [
      "another family's range lets no one in",
      { loadBalancerSourceRanges: ['::/0'] },
      ['connection reject', 'deny all;'],
      ['::/0'],
    ],
    [
      'SCTP and a port without a node port are left out',
      { ports: [{ ...TCP, protocol: 'SCTP' }, { port: 81 }] },
      [],
      ['listen '],
    ],
  ])('%s', (_, options, present, absent) => {
    const text = configs(options);
    expect([...present, ...absent].filter((part) => text.includes(part))).toEqual(present);
  });

  test('no text of a Service reaches them', () => {
    const text = fc.string().map((each) => `${each}§`);
    const fields = fc.record(
      {
        loadBalancerIP: text,
        sessionAffinity: text,
        externalTrafficPolicy: fc.constant('Local'),
        healthCheckNodePort: text,
        ipFamilies: fc.array(text),
        loadBalancerSourceRanges: fc.array(text.map((each) => `10.0.0.0/8${each}`)),
        annotations: fc.record({ 'service.beta.kubernetes.io/load-balancer-source-ranges': text }),
        ports: fc.array(
          fc.record({
            name: text,
            protocol: fc.oneof(text, fc.constantFrom('TCP', 'UDP')),
            port: fc.oneof(text, fc.constant(80)),
            nodePort: fc.oneof(text, fc.constant(30_000)),
          }),
        ),
      },
      { requiredKeys: [] },
    );
    const isClean = (options: object) => !configs(options).includes('§');
    expect(fc.check(fc.property(fields, isClean), { seed: 1, numRuns: 500 }).counterexample).toBeNull();
  });

  test('a server keeps its ID when another leaves, and no two share one', () => {
    const ids = (...addresses: string[]) =>
      haproxyConfig(
        plan(
          {},
          addresses.map((IPv4) => ({ IPv4, IPv6: '' })),
        ),
      ).match(/ id \d+/g);
    expect(ids('10.0.0.9')).toEqual(ids('10.0.0.2', '10.0.0.9')?.slice(1));
    expect(new Set(ids('10.0.0.2', '10.1.0.2', '10.0.0.3')).size).toBe(3);
  });

  test('nginx gets the back ends whose latest check did not fail, and a placeholder when there is none', () => {
    const verdict = (ip: string, result: string) => `[WARNING]  (8) : Health check for server nodes/${ip} ${result}.`;
    const [failed, doubted] = ['failed, code: 503, status: 0/1 DOWN', 'failed, code: 503, status: 1/2 UP'];
    const servers = (...log: string[]) => nginxConfig(plan(), healthChecksIn(log)).match(/(?<=server )\d[^ ]+/g);

    expect(servers(verdict('172.18.0.2', failed))).toEqual(['172.18.0.3:30053']);
    expect(servers(verdict('172.18.0.2', failed), verdict('172.18.0.2', doubted))).toHaveLength(2);
    expect(servers(verdict('172.18.0.2', failed), verdict('172.18.0.3', failed))).toEqual(['127.0.0.1:1']);
  });

  test('the checked back ends are read back from a configuration', () => {
    expect(checkedBackendsIn(haproxyConfig(plan({ ipFamilies: ['IPv6'] })))).toEqual(['fc00::2', 'fc00::3']);
  });

  test.each([
    [[], undefined],
    [['10.0.0.0/8'], ['10.0.0.0/8']],
    [['127.0.0.1/32'], ['127.0.0.1/32', '172.18.0.1/32']],
    [['::/0'], []],
  ])('with the ranges %j, the publisher of an IPv6 Service lets in %j', (loadBalancerSourceRanges, allowed) => {
    const asked = service({ ipFamilies: ['IPv6'], loadBalancerSourceRanges });
    const { listeners } = planPublisher(planProxy(asked, NODES), UDP, loadBalancerSourceRanges, '172.18.0.1');
    expect(listeners).toEqual([{ ...UDP, family: 'IPv4', allowed, backends: ['fc00::2', 'fc00::3'] }]);
  });
});

test.each<[ServiceOptions, string[]]>([
  [{ ports: [{ port: 80 }], loadBalancerIP: 'fc00::1' }, []],
  [{ ports: [{ port: 80, protocol: 'SCTP' }] }, ['PortNotServed']],
  [{ ports: [{ port: 80 }], allocateLoadBalancerNodePorts: false }, ['NoNodePorts']],
  [{ allocateLoadBalancerNodePorts: false }, []],
  [{ loadBalancerIP: 'fc00::1', ipFamilies: ['IPv4'] }, ['RequestedAddressUnavailable']],
  [{ loadBalancerIP: 'localhost' }, ['RequestedAddressUnavailable']],
])('the review of %j gives %j', (options, reasons) => {
  expect(reviewService(service(options), { review: reviewForProxies }).map(({ reason }) => reason)).toEqual(reasons);
});

describe('the containers', () => {
  const template = { metadata: { name: 'lb', labels: {} }, images: OFFICIAL_IMAGES, network: 'net' };
  const loopback = (HostPort: string) => [{ HostIp: '127.0.0.1', HostPort }];

  test.each([
    [mainProxy(template, {}), 'lb', 'haproxy', 'net', undefined],
    [udpProxy(template, 'id', 'run'), 'lb-udp', 'nginx', 'container:id', undefined],
    [publisher(template, TCP, 80), 'lb-tcp-80', 'haproxy', 'net', { '80/tcp': loopback('80') }],
    [publisher(template, UDP), 'lb-udp-53', 'nginx', 'net', { '53/udp': loopback('') }],
  ] as const)('$1 is unprivileged, runs $2 on $3, and publishes $4', (proxy, name, program, NetworkMode, bindings) => {
    expect(proxy).toMatchObject({
      name,
      spec: { Image: OFFICIAL_IMAGES[program], User: '65534:65534', HostConfig: { NetworkMode, CapDrop: ['ALL'] } },
    });
    expect(proxy.spec.HostConfig.PortBindings).toEqual(bindings);
  });

  test('an address is asked of the engine only where one is wanted', () => {
    expect(mainProxy(template, {}).spec.NetworkingConfig).toBeUndefined();
    expect(mainProxy(template, { IPv6: 'fc00::9' }).spec.NetworkingConfig).toEqual({
      EndpointsConfig: { net: { IPAMConfig: { IPv6Address: 'fc00::9' } } },
    });
  });
});

test.each([
  [{}, {}, [{}]],
  [{ IPv6: 'b' }, {}, [{ IPv6: 'b' }, {}]],
  [{ IPv4: 'a', IPv6: 'b' }, {}, [{ IPv4: 'a', IPv6: 'b' }, { IPv4: 'a' }, { IPv6: 'b' }, {}]],
  [{ IPv4: 'a', IPv6: 'b' }, { IPv4: 'c' }, [{ IPv4: 'c', IPv6: 'b' }, { IPv4: 'c' }]],
])('a proxy that had %j, with %j requested, asks in turn for %j', (former, requested, choices) => {
  expect(addressChoices(former, requested)).toEqual(choices);
});
