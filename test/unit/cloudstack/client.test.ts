import { once } from 'node:events';
import { createServer } from 'node:http';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { Authority } from '../../../lab/pki.ts';
import { Workspace } from '../../../lab/workspace.ts';
import { CloudStackApi } from '../../../src/providers/cloudstack/client/api.ts';
import { parseConfig } from '../../../src/providers/cloudstack/config/config.ts';
import { Connection } from '../../../src/providers/cloudstack/client/connection.ts';
import { capabilitiesOf, readCapabilities } from '../../../src/providers/cloudstack/client/capabilities.ts';
import { MEMBERS, VMS } from '../../../src/providers/cloudstack/client/resources.ts';
import { createMetrics } from '../../../src/telemetry/metrics.ts';
import { NOT_LOOPBACK, startProxy } from '../../support/proxies.ts';
import { startDouble } from './rig.ts';

async function connect(options = {}, config = {}) {
  const double = await startDouble(options);
  const api = new CloudStackApi(new Connection(parseConfig(double.config(config)), createMetrics()));
  return { double, api, cloud: double.cloud };
}

test('any text is signed as the server checks it, and arrives as it was', async () => {
  const { double, api } = await connect();
  const texts = fc.string({
    unit: fc.oneof(
      fc.constantFrom(..." *~!'()[]+&=%/,:".split('')),
      fc.string({ unit: 'grapheme', minLength: 1, maxLength: 1 }),
    ),
  });
  await fc.assert(
    fc.asyncProperty(texts, async (text) => {
      await api.connection.send('listCapabilities', { 'tags[10].key': text, 'tags[1].key': '', Zone: text });
      expect(double.calls.at(-1)!.parameters.Zone).toBe(text);
    }),
    { seed: 1 },
  );
});

test.each([
  { vms: 0, maxPageSize: 500, pages: 1 },
  { vms: 500, maxPageSize: 500, pages: 1 },
  { vms: 501, maxPageSize: 500, pages: 2 },
  { vms: 25, maxPageSize: 10, pages: 3 },
])('$vms VMs in pages of $maxPageSize are all listed, in $pages calls', async ({ vms, maxPageSize, pages }) => {
  const { double, api, cloud } = await connect({ maxPageSize });
  for (let index = 0; index < vms; index++) cloud.addVm(`vm-${index}`);
  expect(await api.list(VMS)).toHaveLength(vms);
  const calls = double.calls.length;

  await api.list(VMS);

  expect(double.calls.length - calls).toBe(pages);
});

test('the one listing that ignores paging is read once', async () => {
  const { double, api, cloud } = await connect();
  const vms = Array.from({ length: 600 }, (_, index) => cloud.addVm(`vm-${index}`).id);
  const rule = { name: 'r', algorithm: 'source', publicport: 80, privateport: 80, publicipid: cloud.sourceNat.id };
  const id = double.run('createLoadBalancerRule', rule);
  double.run('assignToLoadBalancerRule', { id, virtualmachineids: vms.join() });

  expect(await api.list(MEMBERS, { id })).toHaveLength(600);
  expect(double.calls).toHaveLength(1);
});

test('a 429 is waited out, for a write too', async () => {
  const { double, api, cloud } = await connect({ rateLimit: 5 });
  const associate = () => api.run('associateIpAddress', { networkid: cloud.network.id });

  await Promise.all(Array.from({ length: 6 }, associate));

  expect(double.throttled).toBeGreaterThan(0);
  expect(cloud.acquired()).toHaveLength(6);
});

test('requests are spread to stay under a limit that the server states', async () => {
  const { api } = await connect({ rateLimit: 20 });
  await readCapabilities(api);
  const started = performance.now();

  await Promise.all(Array.from({ length: 16 }, () => api.list(VMS)));

  expect(performance.now() - started).toBeGreaterThan(750);
});

test.each(['lose reply', 502] as const)('after %s a read is sent again, and a write is not', async (fault) => {
  const { double, api, cloud } = await connect();
  double.intercept = () => (double.calls.length === 2 ? undefined : fault);

  expect(await api.list(VMS)).toEqual([]);
  await expect(api.run('associateIpAddress', { networkid: cloud.network.id })).rejects.toThrow(/associateIpAddress/);

  expect(double.writes()).toHaveLength(1);
});

test("a failed job gives the server's code and words", async () => {
  const { api, cloud } = await connect({ jobMs: 120 });
  const release = api.run('disassociateIpAddress', { id: cloud.sourceNat.id });
  await expect(release).rejects.toMatchObject({
    code: 530,
    inJob: true,
    message: expect.stringContaining('source nat'),
  });
});

test('an ID that is unknown or deleted is absent, and a wrong project is an error', async () => {
  const { double, api, cloud } = await connect({ project: true });
  const vm = cloud.addVm('gone');
  cloud.expunge(vm);
  const lost = new CloudStackApi(
    new Connection(parseConfig(double.config({ 'project-id': 'other' })), createMetrics()),
  );

  expect([await api.find(VMS, vm.id), await api.find(VMS, 'never')]).toEqual([undefined, undefined]);
  await expect(lost.find(VMS, vm.id)).rejects.toThrow('projectid');
});

test('a wrong key and a wrong path each name the setting to check', async () => {
  const { double, api } = await connect({}, { 'secret-key': 'wrong' });
  const astray = new Connection(parseConfig(double.config({ 'api-url': `${double.url}/x` })), createMetrics());

  await expect(api.list(VMS)).rejects.toMatchObject({ reason: 'CloudStackUnauthorized' });
  await expect(astray.send('listCapabilities', {})).rejects.toThrow(/HTTP 404.*api-url/);
});

test('a server that quotes the request in its error does not get the key or the signature shown', async () => {
  const sent: string[] = [];
  const echo = async (request, response) => {
    const { apiKey, signature } = Object.fromEntries(new URLSearchParams((await request.toArray()).join('')));
    sent.push(apiKey!, signature!);
    const errortext = `no user with key ${apiKey}, signature: ${signature}`;
    response.writeHead(401).end(JSON.stringify({ errorresponse: { errorcode: 401, errortext } }));
  };
  const server = createServer((request, response) => void echo(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { api } = await connect({}, { 'api-url': `http://127.0.0.1:${server.address().port}/` });

  const { message } = await api.list(VMS).then(null, (error) => error);

  expect(message).toContain('no user with key');
  expect(sent.filter((secret) => message.includes(secret))).toEqual([]);
});

test.for([
  { scheme: 'http', variable: 'HTTP_PROXY' },
  { scheme: 'https', variable: 'https_proxy' },
])('$variable is followed, unless NO_PROXY names the server', async ({ scheme, variable }) => {
  const authority = await Authority.create('private');
  const tls = scheme === 'https' ? await authority.issue({ name: 'cloudstack', hosts: [NOT_LOOPBACK] }) : undefined;
  const double = await startDouble({ tls });
  const proxy = await startProxy('http', { password: 'p@ss' });
  const url = new URL(double.url.replace('127.0.0.1', NOT_LOOPBACK));
  const config = parseConfig(double.config({ 'api-url': url.href }));
  const files = new Workspace();
  onTestFinished(() => files.remove());
  const env = { [variable]: proxy.url, SSL_CERT_FILE: files.write('ca.crt', authority.cert) };
  const askTwice = async (more = {}) => {
    const api = new CloudStackApi(new Connection(config, createMetrics(), { ...env, ...more }));
    expect([await api.list(VMS), await api.list(VMS)]).toEqual([[], []]);
  };

  await askTwice({ NO_PROXY: NOT_LOOPBACK });
  expect(proxy.targets).toEqual([]);

  await askTwice();
  expect(new Set(proxy.targets)).toEqual(new Set([url.host]));
  expect(proxy.connections).toBe(1);
});

test('nothing is sent by a replica that no longer leads', async () => {
  const { double, api } = await connect();
  const check = () => {
    throw new Error('the term is over');
  };

  await expect(new CloudStackApi(api.connection, { check }).run('associateIpAddress', {})).rejects.toThrow(
    'the term is over',
  );
  expect(double.calls).toEqual([]);
});

test('an unknown certificate is refused unless ssl-no-verify is set', async () => {
  const tls = await (await Authority.create('private')).issue({ name: 'cloudstack' });

  await expect((await connect({ tls })).api.list(VMS)).rejects.toThrow(/certificate/);
  expect(await (await connect({ tls }, { 'ssl-no-verify': 'true' })).api.list(VMS)).toEqual([]);
});

test.each([
  ['4.9.3', false, false],
  ['4.17.2.0', false, false],
  ['4.18.0.0', true, false],
  ['4.22.0.0-SNAPSHOT', true, true],
  ['24.0.0', true, true],
  [undefined, true, false],
])('on version %s, rules restrict sources: %s, and change in place: %s', (version, ruleRanges, ruleUpdates) => {
  expect(capabilitiesOf(version)).toMatchObject({ ruleRanges, ruleUpdates });
});

test('a role that may not ask the version still works', async () => {
  const { api } = await connect({ denied: ['listCapabilities'] });
  expect(await readCapabilities(api)).toEqual(capabilitiesOf(undefined));
});
