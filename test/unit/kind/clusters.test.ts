import { describe, expect, test } from 'vitest';
import { parseAdminConf } from '../../../src/providers/kind/discovery/cluster-access.ts';
import { parseListing, type Container } from '../../../src/providers/kind/engine/containers.ts';
import { machineOfContainer } from '../../../src/providers/kind/machines/machines.ts';
import { nodeNetworkOf, parseProviderID } from '../../../src/providers/kind/machines/node-containers.ts';
import { hasOutlivedCluster } from '../../../src/providers/kind/proxies/ownership.ts';
import { proxyImagesOf, OFFICIAL_IMAGES } from '../../../src/providers/kind/config.ts';

const container = (fields: Partial<Container> = {}): Container => ({
  id: '0123456789abcdef',
  name: 'kind-worker',
  labels: {},
  state: 'running',
  networks: { kind: { addresses: { IPv4: '172.18.0.2' } } },
  networkMode: '',
  published: [],
  ...fields,
});

describe('node containers', () => {
  test.each([
    ['kind://docker/dev/dev-worker', { cluster: 'dev', container: 'dev-worker' }],
    ['kind://podman/kind/kind-worker', { cluster: 'kind', container: 'kind-worker' }],
    ['kind://dev/kind/dev-worker', { cluster: 'dev', container: 'dev-worker' }],
    ['kind://docker/kind/docker-worker', { cluster: 'docker', container: 'docker-worker' }],
    ['kind://dev/dev/dev-worker', undefined],
    ['kind://dev-worker', undefined],
    ['kind://docker/dev/', undefined],
    ['aws://docker/dev/dev-worker', undefined],
  ])('the providerID %s names %o', (providerID, named) => {
    expect(parseProviderID(providerID)).toEqual(named);
  });

  test.each([
    ['running', 'running'],
    ['restarting', 'running'],
    ['paused', 'running'],
    ['exited', 'halted'],
    ['stopped', 'halted'],
    ['created', 'halted'],
  ])('a container that is %s is a machine that is %s', (state, expected) => {
    expect(machineOfContainer(container({ state }), 'id').state).toBe(expected);
  });

  test("a container without addresses leaves its Node's alone", () => {
    expect(machineOfContainer(container({ networks: { kind: { addresses: {} } } }), 'id').addresses).toEqual([]);
  });

  test.each([
    ['mine', ['a', 'kind', 'mine'], 'mine'],
    ['', ['a', 'kind'], 'kind'],
    ['bridge', ['b', 'a'], 'a'],
  ])('created on "%s" and attached to %o, a node is on %s', (networkMode, names, expected) => {
    const networks = Object.fromEntries(names.map((name) => [name, { addresses: {} }]));
    expect(nodeNetworkOf(container({ networkMode, networks }))).toBe(expected);
  });

  test.each([[null], [{ message: 'no' }], [[{ Id: 1 }]]])('the listing %j is an error, not an empty one', (listing) => {
    expect(() => parseListing(listing)).toThrow('cannot be read');
  });

  test('text in the place of an address is dropped', () => {
    const NetworkSettings = { Networks: { kind: { IPAddress: '1.2.3.4; deny all', GlobalIPv6Address: 'FC00::0:1' } } };
    const [parsed] = parseListing([{ Id: 'a', State: 'running', NetworkSettings }]);
    expect(parsed?.networks.kind?.addresses).toEqual({ IPv6: 'fc00::1' });
  });

  test.each([
    ['0123456789ab,ffffffffffff', false],
    ['ffffffffffff', true],
    [undefined, false],
  ])('a proxy made for the nodes %s has outlived its cluster: %s', (nodes, outlived) => {
    const proxy = container({ labels: nodes ? { 'underkube.io/nodes': nodes } : {} });
    expect(hasOutlivedCluster(proxy, [container()])).toBe(outlived);
  });
});

describe('access to a cluster', () => {
  const adminConf = (user: object) =>
    JSON.stringify({
      clusters: [{ cluster: { server: 'https://kind-control-plane:6443', 'certificate-authority-data': 'Y2E=' } }],
      users: [{ user }],
    });
  const servername = 'kind-control-plane';
  const on = (hostIp: string) => ({ published: [{ port: 6443, protocol: 'tcp', hostIp, hostPort: 40_000 }] });

  test.each<[Partial<Container>, object[]]>([
    [on('127.0.0.1'), [{ host: '127.0.0.1', port: 40_000 }]],
    [on(''), [{ host: '127.0.0.1', port: 40_000, servername }]],
    [on('::'), [{ host: '::1', port: 40_000, servername }]],
    [
      { ...on('0.0.0.0'), labels: { 'desktop.docker.io/ports/6443/tcp': '127.0.0.1:5' } },
      [{ host: '127.0.0.1', port: 5 }],
    ],
    [{}, []],
  ])("with %j the server is tried at %j, then at the container's address", (fields, first) => {
    const { servers } = parseAdminConf(adminConf({ token: 't' }), container(fields));
    expect(servers).toEqual([...first, { host: '172.18.0.2', port: 6443, servername }]);
  });

  test('a command or a path in admin.conf is never taken', () => {
    const local = { exec: { command: 'true' }, tokenFile: '/token' };
    expect(parseAdminConf(adminConf({ token: 't', ...local }), container()).user).toEqual({ token: 't' });
    expect(() => parseAdminConf(adminConf(local), container())).toThrow('embedded credentials');
  });
});

describe('the images', () => {
  const digest = `haproxy@sha256:${'a'.repeat(64)}`;

  test.each([
    [undefined, {}, OFFICIAL_IMAGES],
    ['images: {nginx: "localhost:5000/nginx"}', {}, { ...OFFICIAL_IMAGES, nginx: 'localhost:5000/nginx:latest' }],
    ['images: {haproxy: "a:1"}', { UNDERKUBE_HAPROXY_IMAGE: digest }, { ...OFFICIAL_IMAGES, haproxy: digest }],
  ])('the config %j and the environment %j choose them', (config, env, images) => {
    expect(proxyImagesOf({ config, env })).toEqual(images);
  });

  test.each([
    ['image: x', {}, 'image: unknown key'],
    ['images: {envoy: x}', {}, 'images.envoy: unknown key'],
    ['images: {nginx: 1}', {}, 'images.nginx: expected an image name'],
    ['images: [', {}, '--cloud-config: not valid YAML'],
    [undefined, { UNDERKUBE_NGINX_IMAGE: '../containers/x' }, 'UNDERKUBE_NGINX_IMAGE: expected an image name'],
  ])('the config %j with the environment %j is refused', (config, env, problem) => {
    expect(() => proxyImagesOf({ config, env })).toThrow(problem);
  });
});
