import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { Authority } from '../../lab/pki.ts';
import { eventually } from '../../lab/waits.ts';
import { Workspace } from '../../lab/workspace.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { runExecPlugin } from '../../src/kube/credentials/exec-plugin.ts';
import { Kubeconfig } from '../../src/kube/kubeconfig.ts';
import { Transport } from '../../src/kube/transport.ts';
import { createLogger } from '../../src/telemetry/log.ts';
import { createMetrics } from '../../src/telemetry/metrics.ts';
import { certificateData, execCredential, execUser, kubeconfigOf } from '../support/kubeconfigs.ts';
import { listen, startProxy } from '../support/proxies.ts';

// The lab's connections.test.ts has the real API server. The server here tells what it was sent, which a real one cannot.

const files = new Workspace();
afterAll(() => files.remove());
const log = createLogger('silent');
const authority = await Authority.create('ca');
const keyPair = await authority.issue({ name: 'server', hosts: ['127.0.0.1', 'api.test', 'fd00::1'] });
const CA = { 'certificate-authority-data': btoa(authority.cert) };
const FAILING = execUser('exit 1');

function echo({ headers: { authorization }, socket }, response) {
  const user = socket.getPeerCertificate?.().subject?.CN;
  response.statusCode = authorization === 'Bearer revoked' ? 401 : 200;
  response.end(JSON.stringify({ authorization, user, sni: socket.servername || undefined }));
}

async function connect(user?: object, cluster: (port: number) => object = () => ({}), throttle?: () => Promise<void>) {
  const port = await listen(createServer({ ...keyPair, requestCert: true, rejectUnauthorized: false }, echo));
  const text = kubeconfigOf({ server: `https://127.0.0.1:${port}`, ...CA, ...cluster(port) }, user);
  const kubeconfig = Kubeconfig.load({ text, env: { PATH: process.env.PATH } }, log);
  onTestFinished(() => kubeconfig.close());
  const transport = new Transport({ name: 'tenant', kubeconfig, metrics: createMetrics(), throttle });
  return { kubeconfig, port, ask: (call = {}) => transport.send({ method: 'GET', path: '/', ...call }) };
}

describe('loading', () => {
  test.for([
    [{ server: 'a.test:6443', ...CA }, undefined, 'https://a.test:6443'],
    [{ server: 'a.test:6443' }, { token: 't' }, 'https://a.test:6443'],
    [{ server: 'a.test:6443', 'insecure-skip-tls-verify': 'yes' }, undefined, 'https://a.test:6443'],
    [{ server: 'a.test:8080' }, undefined, 'http://a.test:8080'],
    [{ server: 'https://me:pw@a.test/k8s/clusters/c/?a#b' }, {}, 'https://a.test/k8s/clusters/c'],
  ] as const)('%j with the user %j is at %s', ([cluster, user, server]) => {
    expect(Kubeconfig.load({ text: kubeconfigOf(cluster, user) }, log).server).toBe(server);
  });

  test.for([
    [{ server: '' }, {}, 'names no cluster that has a server'],
    [{ server: 'ftp://a.test' }, {}, 'its server is not'],
    [{ 'proxy-url': 'ftp://me:hunter2@p' }, {}, 'its proxy-url is not an http://, https:// or socks5:// URL'],
    [{}, { token: ['hunter2'] }, 'check users.0.user.token'],
    [{}, { exec: { args: ['hunter2'] } }, 'check exec.command'],
    [{}, { 'as-groups': ['a'] }, 'but no "as"'],
    [{}, { 'auth-provider': { name: 'gcp' } }, 'use an exec plugin'],
  ] as const)('%j with the user %j is refused', ([cluster, user, message]) => {
    const text = kubeconfigOf({ server: 'https://a.test', ...cluster }, user);

    expect(() => Kubeconfig.load({ text }, log)).toThrow(message);
  });

  test.for([
    ['', 'it has no current-context'],
    ['current-context: absent', 'its current-context names no context'],
  ])('%j is refused', ([text, message]) => {
    expect(() => Kubeconfig.load({ text }, log)).toThrow(message);
  });

  test('entries that the current context does not use may be incomplete, and their files are not read', () => {
    const text = JSON.stringify({
      'current-context': 'a',
      contexts: [
        { name: 'b', context: {} },
        { name: 'a', context: { cluster: 'a', user: 'absent' } },
      ],
      clusters: [
        { name: 'b', cluster: {} },
        { name: 'a', cluster: { server: 'https://a.test' } },
      ],
      users: [{ name: 'b', user: { exec: {}, 'token-file': files.path('absent') } }, { name: 'c' }],
    });

    expect(Kubeconfig.load({ text, selfContained: true }, log).server).toBe('https://a.test');
  });

  test.for([
    [{}, execUser('true'), 'it names a file or a plugin'],
    [{}, { token: 't', ...execUser('true') }, 'it names a file or a plugin'],
    [{}, { 'auth-provider': { name: 'oidc', config: { 'id-token': 't' } } }, 'it names a file or a plugin'],
    [{ 'certificate-authority': 'ca.crt' }, undefined, 'it names a file or a plugin'],
    [{ server: 'http://a.test' }, {}, 'its server is not an https:// URL'],
    [{ server: 'a.test' }, {}, 'its server is not an https:// URL'],
  ] as const)('%j with the user %j is not self-contained', ([cluster, user, message]) => {
    const text = kubeconfigOf({ server: 'https://a.test', ...cluster }, user);

    expect(() => Kubeconfig.load({ text, selfContained: true }, log)).toThrow(message);
  });

  test('a self-contained kubeconfig does not gain a plugin by changing', async () => {
    const [cluster, ran] = [{ server: 'https://a.test', ...CA }, files.path('ran')];
    const source = { text: kubeconfigOf(cluster, { token: 'first' }), selfContained: true, env: process.env };
    const kubeconfig = Kubeconfig.load(source, log);

    source.text = kubeconfigOf(cluster, execUser(`touch ${ran}`));

    expect((await kubeconfig.requestDefaults()).headers).toEqual({ Authorization: 'Bearer first' });
    expect(existsSync(ran)).toBe(false);
  });
});

describe('what is sent', () => {
  test.for([
    [undefined, undefined],
    [{ username: 'me', password: 'a:b' }, `Basic ${btoa('me:a:b')}`],
    [{ username: 'me' }, `Basic ${btoa('me:')}`],
    [{ token: 't', ...FAILING }, 'Bearer t'],
    [{ username: 'me', ...FAILING }, `Basic ${btoa('me:')}`],
    [{ token: 't', 'auth-provider': { name: 'oidc' } }, 'Bearer t'],
  ] as const)('the user %j authenticates with %s', async ([user, authorization]) => {
    expect(await (await connect(user)).ask()).toEqual({ authorization });
  });

  test("a user's own certificate wins over its exec plugin", async () => {
    const { ask } = await connect({ ...certificateData(await authority.issue({ name: 'own' })), ...FAILING });

    expect(await ask()).toEqual({ user: 'own' });
  });

  test('no credential is sent over plain HTTP', async () => {
    const server = `http://127.0.0.1:${await listen(createHttpServer(echo))}`;
    const users = [{ token: 't' }, { tokenFile: files.write('token', 't') }, { username: 'me' }, FAILING];

    for (const user of users) expect(await (await connect(user, () => ({ server }))).ask()).toEqual({});
  });

  test('tls-server-name is sent and checked, except under --master', async () => {
    const named = (name: string) => connect({}, () => ({ 'tls-server-name': name }));
    const { ask, port } = await named('api.test');
    expect(await ask()).toEqual({ sni: 'api.test' });
    expect(await (await named('fd00:0::1')).ask()).toEqual({});
    await expect((await named('other.test')).ask()).rejects.toThrow('altnames');
    await expect((await named('127.0.0.2')).ask()).rejects.toThrow('not valid for 127.0.0.2');

    const text = kubeconfigOf({ server: 'https://a.test', 'tls-server-name': 'other.test', ...CA });
    const kubeconfig = Kubeconfig.load({ text, server: `https://127.0.0.1:${port}` }, log);
    const transport = new Transport({ name: 'tenant', kubeconfig, metrics: createMetrics() });
    expect(await transport.send({ method: 'GET', path: '/' })).toEqual({});
  });

  test('the last good files serve through a rotation', async () => {
    const [first, second] = [await authority.issue({ name: 'first' }), await authority.issue({ name: 'second' })];
    const user = {
      'client-certificate': files.write('crt', first.cert),
      'client-key': files.write('key', first.key),
      tokenFile: files.write('token', 'a'),
    };
    const { kubeconfig, ask } = await connect(user);
    const askAfter = (change: () => void) => {
      change();
      kubeconfig.expire();
      return ask();
    };
    const before = { user: 'first', authorization: 'Bearer a' };
    expect(await ask()).toEqual(before);

    expect(await askAfter(() => writeFileSync(user['client-certificate'], second.cert))).toEqual(before);
    expect(await askAfter(() => rmSync(user.tokenFile))).toEqual(before);
    expect(await askAfter(() => writeFileSync(user['client-key'], second.key))).toEqual(before);
    expect(await askAfter(() => writeFileSync(user.tokenFile, 'b'))).toEqual({
      user: 'second',
      authorization: 'Bearer b',
    });
  });
});

describe('proxy-url', () => {
  const through = async (scheme: 'http' | 'https' | 'socks5', host = '127.0.0.1', signer = authority) => {
    const proxy = await startProxy(scheme, {
      keyPair: scheme === 'https' ? await signer.issue({ name: 'proxy' }) : undefined,
    });
    return { proxy, ...(await connect({}, (port) => ({ server: `https://${host}:${port}`, 'proxy-url': proxy.url }))) };
  };

  test.for(['http', 'https', 'socks5'] as const)(
    'a %s proxy resolves the name, in one tunnel for many requests',
    async (scheme) => {
      const { proxy, ask, port } = await through(scheme, 'api.test');

      for (const _ of [1, 2, 3]) expect(await ask()).toEqual({ sni: 'api.test' });

      expect(proxy.targets).toEqual([`api.test:${port}`]);
    },
  );

  test.for(['http', 'socks5'] as const)("behind a %s proxy the server's identity is checked", async (scheme) => {
    expect(await (await through(scheme, '[fd00::1]')).ask()).toEqual({});
    await expect((await through(scheme, '[fd00::2]')).ask()).rejects.toThrow('not valid for fd00::2');
    await expect((await through(scheme, 'other.test')).ask()).rejects.toThrow('altnames');
  });

  test('an https proxy that no trusted authority signed is refused', async () => {
    const { ask } = await through('https', '127.0.0.1', await Authority.create('other'));

    await expect(ask()).rejects.toThrow(/the proxy https:.* unable to .* certificate/);
  });

  test.for([401, 403, 404])("a proxy's own %d is not taken for the API server's", async (status) => {
    const { proxy, ask } = await through('http');
    proxy.refusal = status;

    const error = await ask().catch((thrown) => thrown);

    expect(error).not.toBeInstanceOf(ApiError);
    expect(error.message).toContain(`it answered CONNECT with HTTP ${status}`);
  });

  test("a silent proxy does not outlast the request's timeout", async () => {
    const silent = await listen(createTcpServer());
    const { ask } = await connect({}, () => ({ 'proxy-url': `http://127.0.0.1:${silent}` }));

    await expect(ask({ timeoutMs: 200 })).rejects.toThrow('timed out after 0.2 s');
  });
});

describe('exec plugins', () => {
  async function counted(status: object, throttle?: () => Promise<void>) {
    const [output, runs] = [files.write('output', execCredential(status)), files.write('runs', '')];
    const client = await connect(execUser(`printf . >> ${runs}; cat ${output}`), undefined, throttle);
    const give = (next: object) => writeFileSync(output, execCredential(next));
    return { ...client, give, runs: () => readFileSync(runs).length };
  }

  test('many requests share one run, and many 401s one more', async () => {
    const { kubeconfig, ask, give, runs } = await counted({ token: 'revoked' });
    const rejected = await kubeconfig.requestDefaults();
    give({ token: 'new' });
    await Promise.all([1, 2, 3].map(() => expect(ask()).rejects.toMatchObject({ code: 401 })));
    expect(runs()).toBe(1);

    expect(await Promise.all([ask(), ask()])).toEqual(Array(2).fill({ authorization: 'Bearer new' }));
    // A late 401 for the old token.
    kubeconfig.expire(rejected);
    await ask();

    expect(runs()).toBe(2);
  });

  test('a credential is renewed when it expires, a certificate too', async () => {
    const certificate = async (name: string, ms: number) => {
      const { cert, key } = await authority.issue({ name });
      return {
        clientCertificateData: cert,
        clientKeyData: key,
        expirationTimestamp: new Date(Date.now() + ms).toISOString(),
      };
    };
    const { ask, give, runs } = await counted(await certificate('first', 0));
    expect(await ask()).toEqual({ user: 'first' });

    give(await certificate('second', 600_000));

    expect([await ask(), await ask()]).toEqual([{ user: 'second' }, { user: 'second' }]);
    expect(runs()).toBe(2);
  });

  test('a plugin that fails is not run again for each request', async () => {
    const { ask, runs } = await counted({});

    for (const _ of [1, 2, 3]) await expect(ask()).rejects.toThrow('credential plugin failed: it gave neither');

    expect(runs()).toBe(1);
  });

  test('the right to send is checked after the wait for a plugin', async () => {
    const seen: number[] = [];
    const { ask, runs } = await counted({ token: 't' }, async () => void seen.push(runs()));

    await ask();

    expect(seen).toEqual([1]);
  });

  const run = (exec, timeoutMs?: number) =>
    runExecPlugin(exec, { env: process.env, signal: new AbortController().signal, timeoutMs });

  test.for([
    [execUser('echo hunter2; echo hunter2 >&2; exit 3').exec, 'it exited with 3'],
    [execUser('echo hunter2').exec, 'it printed no ExecCredential with a valid status'],
    [
      execUser(`echo '${execCredential({ clientKeyData: 'hunter2' })}'`).exec,
      'it gave only one of clientCertificateData and clientKeyData',
    ],
    [
      execUser(`echo '${execCredential({ token: 't', expirationTimestamp: 'hunter2' })}'`).exec,
      'it printed no ExecCredential with a valid status',
    ],
    [{ command: '/absent/plugin', installHint: 'Install it.' }, '/absent/plugin cannot be started. Install it.'],
  ] as const)('%j fails, and its output is not quoted', async ([exec, message]) => {
    await expect(run(exec)).rejects.toHaveProperty('message', message);
  });

  test('a plugin that hangs is killed, with what it started', async () => {
    const pidFile = files.path('pid');

    await expect(run(execUser(`sleep 600 & echo $! > ${pidFile}; wait`).exec, 1_000)).rejects.toThrow(
      'did not finish within 1 s',
    );

    await eventually(() => expect(() => process.kill(Number(readFileSync(pidFile, 'utf8')), 0)).toThrow('ESRCH'));
  });

  test("a request's signal and timeout end its wait for a plugin", async () => {
    const { ask } = await connect(execUser('sleep 600'));

    await expect(ask({ signal: AbortSignal.timeout(50) })).rejects.toThrow('aborted');
    await expect(ask({ timeoutMs: 50 })).rejects.toThrow('getting credentials took more than 50 ms');
  });
});
