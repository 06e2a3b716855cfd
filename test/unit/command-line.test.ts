import { afterAll, expect, test } from 'vitest';
import { Product } from '../../lab/product.ts';
import { Workspace } from '../../lab/workspace.ts';
import { parseFlags } from '../../src/cli/flags/parser.ts';
import { IGNORED_FLAGS, RUN_FLAGS } from '../../src/cli/flags/table.ts';

const files = new Workspace();
afterAll(() => files.remove());

const parse = (line) => parseFlags({ ...IGNORED_FLAGS, ...RUN_FLAGS }, line.split(/\s+/)).flags;
const run = (...args) => new Product(args, { env: { KUBERNETES_SERVICE_HOST: '' } }).exited;

test.each([
  ['--cluster-name=a --cluster-name b', { 'cluster-name': 'b' }],
  ['--leader-elect=false --leader-elect', { 'leader-elect': true }],
  ['--leader-elect=False', { 'leader-elect': false }],
  ['-v 4', { v: 4 }],
  ['-v=4', { v: 4 }],
  ['--v=4', { v: 4 }],
  ['--kubeconfig=', { kubeconfig: undefined }],
  ['--min-resync-period=1h0m1.5s', { 'min-resync-period': 3_601_500 }],
  ['--controllers=*,-service', { controllers: { nodes: true, nodeLifecycle: true, services: false } }],
  ['--controllers=cloud-node-controller', { controllers: { nodes: true, nodeLifecycle: false, services: false } }],
  [
    '--controllers=cloud-node --controllers=service',
    { controllers: { nodes: true, nodeLifecycle: false, services: true } },
  ],
  ['--controllers=* --controllers=-service', { controllers: { nodes: true, nodeLifecycle: true, services: false } }],
  [
    '--authorization-always-allow-paths=/a --authorization-always-allow-paths=/b,/c',
    { 'authorization-always-allow-paths': ['/a', '/b', '/c'] },
  ],
  [
    '--tls-cipher-suites=TLS_RSA_WITH_AES_128_CBC_SHA --tls-cipher-suites=TLS_RSA_WITH_AES_256_CBC_SHA',
    { 'tls-cipher-suites': 'AES128-SHA:AES256-SHA' },
  ],
  ['--tls-cipher-suites=TLS_AES_128_GCM_SHA256', { 'tls-cipher-suites': undefined }],
  [
    '--tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA,TLS_RSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305',
    { 'tls-cipher-suites': 'ECDHE-RSA-AES128-SHA:AES256-GCM-SHA384:ECDHE-ECDSA-CHACHA20-POLY1305' },
  ],
])('%s is read as Go reads it', (line, flags) => {
  expect(parse(line)).toMatchObject(flags);
});

test("the Go provider's flags are all accepted at their defaults", () => {
  const line = `--contention-profiling --profiling=true --enable-leader-migration --leader-migration-config= --allocate-node-cidrs
    --cidr-allocator-type=RangeAllocator --cluster-cidr= --configure-cloud-routes=true --controller-start-interval=0s
    --external-cloud-volume-plugin= --feature-gates=A=true --kube-api-burst=30 --kube-api-qps=20
    --kube-api-content-type=application/vnd.kubernetes.protobuf --leader-elect-resource-lock=leases --min-resync-period=12h0m0s
    --route-reconciliation-period=10s --use-service-account-credentials --concurrent-node-syncs=1 --webhooks=* --webhook-cert-dir=
    --cert-dir= --disable-http2-serving --http2-max-streams-per-connection=0 --permit-address-sharing --permit-port-sharing
    --tls-sni-cert-key=a.crt,a.key --tls-min-version= --authentication-skip-lookup --authentication-token-webhook-cache-ttl=10s
    --authentication-tolerate-lookup-failure --client-ca-file= --requestheader-allowed-names= --requestheader-client-ca-file=
    --requestheader-extra-headers-prefix=x --requestheader-group-headers=x --requestheader-uid-headers=x
    --requestheader-username-headers=x --authorization-webhook-cache-authorized-ttl=10s --node-status-update-frequency=5m0s
    --authorization-webhook-cache-unauthorized-ttl=10s --log-flush-frequency=5s --log-text-info-buffer-size=0
    --log-text-split-stream --logging-format=text --vmodule=a=1 --port 0`;
  expect(parse(line)).toMatchObject({ 'kube-api-qps': 20, 'concurrent-node-syncs': 1 });
});

test('every bad flag is listed, and the exit code is 2', async () => {
  const { code, stderr } = await run('--nope', 'stray', '--secure-port=http', '--controllers=routes', '--kubeconfig');
  expect(code).toBe(2);
  for (const problem of [
    '--nope: unknown',
    'stray: not a',
    '--secure-port: expected',
    '--controllers: ',
    '--kubeconfig: needs',
  ]) {
    expect(stderr).toContain(problem);
  }
});

test('every bad config value is listed by key, with no stack trace', async () => {
  const config = files.write(
    'config',
    'namespace: Not_A_Name\nloadBalancer: {enabled: maybe, creationPollTimeout: 5m}\n',
  );
  const { code, stderr } = await run('--cloud-provider=kubevirt', `--cloud-config=${config}`);
  expect(code).toBe(2);
  expect(stderr).toBe(`underkube cannot start:
  namespace: expected the name of a namespace
  loadBalancer.enabled: expected true or false
  loadBalancer.creationPollTimeout: expected whole seconds, below a million
See underkube --help.
`);
});

test.each([
  [[], '--cloud-provider: expected one of '],
  [['--cloud-provider=kubevirt'], 'kubeconfig: required, since this is not a Pod'],
  [['--cloud-provider=kubevirt', '--cloud-config=/no/such/file'], '--cloud-config: /no/such/file: ENOENT'],
  [['--cloud-provider=kubevirt', '--cluster-name=a,b=c'], '--cluster-name: expected'],
  [['webhook', '--cloud-provider=kubevirt'], '--webhook-tls-cert-file: required'],
  [['--tls-cert-file=x'], '--tls-private-key-file: required with --tls-cert-file'],
  [['--leader-elect-lease-duration=5s'], '--leader-elect-lease-duration: must be longer'],
])('%j exits 2 with %j', async (args, problem) => {
  expect(await run(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(problem) });
});

test('a broken kubeconfig is located, and none of it is quoted', async () => {
  const config = files.write('config', 'kubeconfig: |\n  users:\n  - user: {token: "hunter2\n');
  const { code, stderr } = await run('--cloud-provider=kubevirt', `--cloud-config=${config}`);
  expect([code, stderr]).toEqual([2, expect.stringContaining('kubeconfig: not valid YAML at line')]);
  expect(stderr).not.toContain('hunter2');
});

test('--help and --version print and exit 0', async () => {
  expect(await run('--help')).toMatchObject({ code: 0, stdout: expect.stringContaining('--cloud-config FILE') });
  expect(await run('--version')).toMatchObject({ code: 0, stdout: expect.stringMatching(/^underkube \d/) });
});
