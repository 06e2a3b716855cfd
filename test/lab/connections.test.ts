import { webcrypto } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../lab/api-server.ts';
import { CloudStackDouble } from '../../lab/cloudstack/double.ts';
import { allow, TENANT_GRANTS } from '../../lab/grants.ts';
import { Authority } from '../../lab/pki.ts';
import { freePort } from '../../lab/ports.ts';
import { Child } from '../../lab/processes.ts';
import { program } from '../../lab/programs.ts';
import { useTenantLab } from '../../lab/vitest.ts';
import { eventually } from '../../lab/waits.ts';
import { Workspace } from '../../lab/workspace.ts';
import { httpsGet } from '../support/https.ts';
import { startIdentityProvider } from '../support/identity-provider.ts';
import { certificateData, execCredential, execUser, kubeconfigOf } from '../support/kubeconfigs.ts';
import { NOT_LOOPBACK, startProxy, startRelay } from '../support/proxies.ts';

const idp = await startIdentityProvider();
const files = new Workspace();
const idpCaFile = files.write('idp.crt', idp.ca);
const oidcFlags = {
  'issuer-url': idp.url,
  'client-id': idp.client.id,
  'ca-file': idpCaFile,
  'signing-algs': 'ES256',
  'username-prefix': 'oidc:',
};
const flags = Object.entries(oidcFlags).map(([name, value]) => `--oidc-${name}=${value}`);
const lab = await useTenantLab({ tenant: { hosts: ['::1', NOT_LOOPBACK, 'api.test'], flags } });
const { tenant } = lab;
const { authority, port, url } = tenant.server;

const double = await CloudStackDouble.start();
const cloudFlags = ['--cloud-provider=external-cloudstack', `--cloud-config=${files.write('cloud', double.config())}`];
afterAll(async () => {
  idp.stop();
  files.remove();
  await double.stop();
});

const CLUSTER = { server: url, 'certificate-authority-data': btoa(authority.cert) };
const ALICE = certificateData(await authority.issue({ name: 'alice' }));
const AS_ALICE = /, as alice\.$/;
const UNTRUSTED = /unable to (verify the first|get local issuer) certificate/;
await tenant.grant('provider', TENANT_GRANTS.cloudstack);

/** What the built product's `doctor` says of its connection to the tenant. */
async function connection(kubeconfig: string | undefined, env = {}, ...more: string[]): Promise<string> {
  const file = kubeconfig && (kubeconfig.includes('\n') ? files.write('kubeconfig', kubeconfig) : kubeconfig);
  const args = ['doctor', ...cloudFlags, ...(file ? [`--kubeconfig=${file}`] : []), '-o', 'json', ...more];
  const { stdout, stderr } = await lab.launch(args, { env }).exited;
  if (!stdout) return stderr;
  return JSON.parse(stdout).clusters[0].findings.find(({ check }) => check === 'tenant connection').detail;
}

/** Starts the controller, which logs `leading` once it can work. */
function controller(kubeconfig: string, { env = {}, healthPort = 0 } = {}) {
  const health = ['--bind-address=127.0.0.1', `--secure-port=${healthPort}`];
  const args = [...cloudFlags, `--kubeconfig=${files.write('kubeconfig', kubeconfig)}`, ...health];
  return lab.launch([...args, '--leader-elect-retry-period=200ms'], { env });
}

async function serviceAccountToken(name: string): Promise<string> {
  const accounts = '/api/v1/namespaces/default/serviceaccounts';
  await tenant.post(accounts, { metadata: { name } });
  return (await tenant.post(`${accounts}/${name}/token`, { spec: {} })).status.token;
}

describe('trust', () => {
  test("the cluster's CA may be an intermediate, directly and behind a proxy", async () => {
    const x509 = await import('@peculiar/x509');
    const { subject, publicKey } = new x509.X509Certificate(authority.cert);
    const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
    const { privateKey: signingKey } = await webcrypto.subtle.generateKey(signingAlgorithm, false, ['sign']);
    // The same name and key as the lab's CA, signed by a root that the kubeconfig does not have.
    const extensions = [new x509.BasicConstraintsExtension(true, undefined, true)];
    const fields = { subject, publicKey, issuer: 'CN=root', signingKey, signingAlgorithm, extensions };
    const intermediate = await x509.X509CertificateGenerator.create(fields);
    const cluster = { server: url, 'certificate-authority-data': btoa(intermediate.toString('pem')) };
    const proxy = await startProxy('http');

    expect(await connection(kubeconfigOf(cluster, ALICE))).toMatch(AS_ALICE);
    expect(await connection(kubeconfigOf({ ...cluster, 'proxy-url': proxy.url }, ALICE))).toMatch(AS_ALICE);
  });

  test('a server at an IPv6 address is trusted, even by a Node.js that matches no IPv6 address', async () => {
    // The fault of Node.js 24.17.0, from nodejs/node#64144.
    const faulty = `const tls = require('tls'), check = tls.checkServerIdentity;
      tls.checkServerIdentity = (host, cert) => check(require('url').domainToASCII(host), cert);`;
    const env = { NODE_OPTIONS: `--require=${files.write('faulty.cjs', faulty)}` };
    const cluster = { ...CLUSTER, server: `https://[::1]:${await startRelay('::1', port)}` };

    expect(await connection(kubeconfigOf(cluster, ALICE), env)).toMatch(AS_ALICE);
    expect(await connection(kubeconfigOf({ ...cluster, 'tls-server-name': '::2' }, ALICE), env)).toContain(
      'not valid for ::2',
    );
  });

  test('with no CA of its own, a kubeconfig relies on SSL_CERT_FILE, SSL_CERT_DIR or insecure-skip-tls-verify', async () => {
    const kubeconfig = kubeconfigOf({ server: url }, ALICE);
    const file = files.write('ca.pem', authority.cert);

    expect(await connection(kubeconfig)).toMatch(UNTRUSTED);
    expect(await connection(kubeconfig, { SSL_CERT_FILE: file })).toMatch(AS_ALICE);
    expect(await connection(kubeconfig, { SSL_CERT_DIR: `${files.path('absent')}:${dirname(file)}` })).toMatch(
      AS_ALICE,
    );
    expect(await connection(kubeconfigOf({ server: url, 'insecure-skip-tls-verify': true }, ALICE))).toMatch(AS_ALICE);
  });

  test("a kubeconfig's own CA is the only one that is trusted", async () => {
    const kubeconfig = kubeconfigOf({ server: url, 'certificate-authority': idpCaFile }, ALICE);

    expect(await connection(kubeconfig, { SSL_CERT_FILE: tenant.server.caFile })).toMatch(UNTRUSTED);
  });
});

describe('servers', () => {
  test('plain HTTP with a path, as kubectl proxy serves, needs no user, and with --master no kubeconfig', async () => {
    const proxyPort = await freePort();
    const args = ['proxy', `--kubeconfig=${tenant.kubeconfig}`, `--port=${proxyPort}`, '--api-prefix=/clusters/a/'];
    const kubectl = new Child(await program('kubectl'), args);
    onTestFinished(() => kubectl.signal('SIGKILL'));
    await kubectl.until(() => kubectl.stdout.includes('Starting to serve'));
    const server = `http://127.0.0.1:${proxyPort}/clusters/a/`;

    expect(await connection(kubeconfigOf({ server }))).toMatch(/, as admin\.$/);
    expect(await connection(undefined, { KUBERNETES_SERVICE_HOST: '' }, `--master=${server}`)).toMatch(/, as admin\.$/);
  });

  test('a server may have no scheme, and a context with no user still checks its certificate', async () => {
    const cluster = { ...CLUSTER, server: `127.0.0.1:${port}` };

    expect(await connection(kubeconfigOf(cluster, ALICE))).toMatch(AS_ALICE);
    expect(await connection(kubeconfigOf(cluster))).toContain('User "system:anonymous" cannot');
  });
});

describe('proxies', () => {
  test.for(['http', 'https', 'socks5'] as const)('HTTPS_PROXY may be %s://, with a password', async (scheme) => {
    const proxyAuthority = await Authority.create('proxy-ca');
    const keyPair = scheme === 'https' ? await proxyAuthority.issue({ name: 'proxy' }) : undefined;
    const proxy = await startProxy(scheme, { password: 'hunter2:@/', keyPair });
    const env = {
      HTTPS_PROXY: proxy.url,
      NO_PROXY: '',
      no_proxy: '',
      SSL_CERT_FILE: files.write('ca.crt', proxyAuthority.cert),
    };
    const kubeconfig = kubeconfigOf({ ...CLUSTER, server: `https://${NOT_LOOPBACK}:${port}` }, ALICE);

    expect(await connection(kubeconfig, env)).toMatch(AS_ALICE);
    expect(new Set(proxy.targets)).toEqual(new Set([`${NOT_LOOPBACK}:${port}`]));

    const refused = await connection(kubeconfig, { ...env, HTTPS_PROXY: proxy.url.replace('hunter2', 'hunter3') });
    expect(refused).toContain(`the proxy ${scheme}://127.0.0.1`);
    expect(refused).not.toContain('hunter');
  });

  test('NO_PROXY and loopback are reached directly', async () => {
    const proxy = await startProxy('http');
    const kubeconfig = kubeconfigOf({ ...CLUSTER, server: `https://${NOT_LOOPBACK}:${port}` }, ALICE);

    expect(await connection(kubeconfig, { HTTPS_PROXY: proxy.url, NO_PROXY: '.svc, 0.0.0.0/8' })).toMatch(AS_ALICE);
    expect(await connection(kubeconfigOf(CLUSTER, ALICE), { HTTPS_PROXY: proxy.url })).toMatch(AS_ALICE);
    expect(proxy.connections).toBe(0);
  });

  test('behind proxy-url, a renewed certificate is used, and connections are kept alive', async () => {
    const proxy = await startProxy('http');
    const expired = await authority.issue({ name: 'provider', notAfter: new Date(Date.now() - 1_000) });
    const user = {
      'client-certificate': files.write('tls.crt', expired.cert),
      'client-key': files.write('tls.key', expired.key),
    };
    const product = controller(kubeconfigOf({ ...CLUSTER, 'proxy-url': proxy.url }, user));
    await product.until(() => product.stderr.includes('Unauthorized'));

    const renewed = await authority.issue({ name: 'provider' });
    writeFileSync(user['client-certificate'], renewed.cert);
    writeFileSync(user['client-key'], renewed.key);

    await product.logged('leading');
    const renewals = new Set<string>();
    const before = proxy.connections;
    await eventually(async () => {
      const path = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloud-controller-manager';
      return renewals.add((await tenant.client.transport.send({ method: 'GET', path })).spec.renewTime).size > 12;
    });
    expect(proxy.connections - before).toBeLessThan(8);
  });
});

describe('credentials', () => {
  test('tokenFile wins over token, which serves while the file is missing', async () => {
    const [inline, inFile] = [await serviceAccountToken('inline'), await serviceAccountToken('in-file')];
    const file = files.write('kubeconfig', kubeconfigOf(CLUSTER, { token: inline, tokenFile: 'token' }));
    expect(await connection(file)).toMatch(/:inline\.$/);

    writeFileSync(join(dirname(file), 'token'), `${inFile}\n`);

    expect(await connection(file)).toMatch(/:in-file\.$/);
  });

  test('a user may impersonate another, with a UID, groups and extras', async () => {
    const extras = 'uids.authentication.k8s.io userextras/team.authentication.k8s.io';
    const slashed = {
      verbs: ['impersonate'],
      apiGroups: ['authentication.k8s.io'],
      resources: ['userextras/example.com/(a)'],
    };
    await tenant.grant('alice', [...allow('impersonate', `users groups ${extras}`), slashed]);
    const extra = { team: ['red', 'blue'], 'example.com/(a)': ['b'] };
    const user = { ...ALICE, as: 'bob', 'as-uid': '7', 'as-groups': ['one', 'two'], 'as-user-extra': extra };
    const file = files.write('kubeconfig', kubeconfigOf(CLUSTER, user));
    const client = connect('tenant', file);
    onTestFinished(() => client.close());

    expect(await connection(file)).toMatch(/, as bob\.$/);
    const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
    const { status } = await client.transport.send({ method: 'POST', path, body: {} });
    expect(status.userInfo).toEqual({
      username: 'bob',
      uid: '7',
      groups: ['one', 'two', 'system:authenticated'],
      extra,
    });
  });

  test('an exec plugin beside the kubeconfig gets its input and environment, and may give a certificate', async () => {
    const { cert, key } = await authority.issue({ name: 'from-plugin' });
    const output = files.write('output', execCredential({ clientCertificateData: cert, clientKeyData: key }));
    const input = files.path('input');
    const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } }];
    const exec = {
      command: './bin/plugin',
      args: [input],
      env: [{ name: 'OUTPUT', value: output }],
      provideClusterInfo: true,
    };
    const file = files.write('kubeconfig', kubeconfigOf({ ...CLUSTER, extensions }, execUser('', exec)));
    mkdirSync(join(dirname(file), 'bin'));
    const script = '#!/bin/sh\nprintf "%s" "$KUBERNETES_EXEC_INFO" > "$1"; "$INHERITED" "$OUTPUT"';
    writeFileSync(join(dirname(file), 'bin/plugin'), script, { mode: 0o755 });

    expect(await connection(file, { INHERITED: 'cat', OUTPUT: 'overridden' })).toMatch(/, as from-plugin\.$/);
    expect(JSON.parse(readFileSync(input, 'utf8'))).toEqual({
      apiVersion: 'client.authentication.k8s.io/v1',
      kind: 'ExecCredential',
      spec: { interactive: false, cluster: { ...CLUSTER, config: { audience: 'a' } } },
    });
  });

  test('an exec plugin is run again after a 401', async () => {
    await tenant.grant('system:serviceaccount:default:provider', TENANT_GRANTS.cloudstack);
    const output = files.write('output', execCredential({ token: 'revoked' }));
    const product = controller(kubeconfigOf(CLUSTER, execUser(`cat ${output}`)));
    await product.until(() => product.stderr.includes('Unauthorized'));

    writeFileSync(output, execCredential({ token: await serviceAccountToken('provider') }));

    await product.logged('leading');
    expect((await product.stop()).code).toBe(0);
  });

  test('while an exec plugin hangs, health is served, and SIGTERM ends both', async () => {
    const [pidFile, healthPort] = [files.path('pid'), await freePort()];
    const product = controller(kubeconfigOf(CLUSTER, execUser(`sleep 600 & echo $! >> ${pidFile}; wait`)), {
      healthPort,
    });
    await product.logged('serving', { server: 'health' });
    await eventually(() => existsSync(pidFile));
    expect((await httpsGet(`https://127.0.0.1:${healthPort}/healthz`)).status).toBe(200);

    expect((await product.stop()).code).toBe(0);

    expect(product.stderr).not.toContain('did not finish');
    await eventually(() => expect(() => process.kill(Number(readFileSync(pidFile, 'utf8')), 0)).toThrow('ESRCH'));
  });

  test("an oidc auth provider's token is used, and renewed once it has expired", async () => {
    const { id, secret } = idp.client;
    const provider = {
      'idp-issuer-url': idp.url,
      'idp-certificate-authority': idpCaFile,
      'client-id': id,
      'client-secret': secret,
    };
    const withTokens = (idToken: string, refreshToken: string) => {
      const config = { ...provider, 'id-token': idToken, 'refresh-token': refreshToken };
      return kubeconfigOf(CLUSTER, { 'auth-provider': { name: 'oidc', config } });
    };
    const expired = idp.idToken('first', -60);
    await tenant.grant('oidc:renewed', TENANT_GRANTS.cloudstack);

    // The API server loads the provider's keys in the background.
    await eventually(async () =>
      expect(await connection(withTokens(idp.idToken('first', 600), ''))).toMatch(/, as oidc:first\.$/),
    );
    expect(await connection(withTokens(expired, 'revoked'))).toContain('did not renew the id-token: invalid_grant');
    await controller(withTokens(expired, idp.refreshToken())).logged('leading');
  });
});

describe('the flags of newer k8s.io/cloud-provider releases', () => {
  /** Starts the product, and returns what tells which of its two ports accept a client with some TLS options. */
  async function deploy(...more: string[]) {
    const product = await lab.deploy('external-cloudstack', double.config(), {
      webhook: 'unregistered',
      health: true,
      flags: more,
    });
    await product.process.logged('serving', { server: 'health' });
    const accepts = (origin: string, options: object) =>
      httpsGet(`${origin}/healthz`, options).then(Boolean, () => false);
    return async (options: object) => ({
      webhook: await accepts(product.webhook!.url, options),
      health: await accepts(product.healthUrl!, options),
    });
  }

  test('the webhook has its own TLS version and curves, and the flags with no meaning here are accepted', async () => {
    const takes = await deploy(
      '--webhook-tls-min-version=VersionTLS13',
      '--webhook-tls-curve-preferences=24',
      '--tls-curve-preferences=4588,29,23',
      '--concurrent-node-status-updates=5',
      '--webhook-disable-http2-serving',
      '--webhook-tls-sni-cert-key=a.crt,a.key:a.test',
    );

    expect(await takes({ maxVersion: 'TLSv1.2' })).toEqual({ webhook: false, health: true });
    expect(await takes({ ecdhCurve: 'P-384' })).toEqual({ webhook: true, health: false });
    expect(await takes({ ecdhCurve: 'X25519' })).toEqual({ webhook: false, health: true });
  });

  test('the webhook has its own cipher suites, and otherwise follows the flags for both ports', async () => {
    const takes = await deploy(
      '--webhook-tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384',
      '--tls-curve-preferences=23',
    );
    const withSuite = (ciphers: string) => takes({ maxVersion: 'TLSv1.2', ciphers });

    expect(await withSuite('ECDHE-ECDSA-AES128-GCM-SHA256')).toEqual({ webhook: false, health: true });
    expect(await withSuite('ECDHE-ECDSA-AES256-GCM-SHA384')).toEqual({ webhook: true, health: true });
    expect(await takes({ ecdhCurve: 'X25519' })).toEqual({ webhook: false, health: false });
  });

  test('a curve that Go does not know is a usage error', async () => {
    const { code, stderr } = await lab.launch([...cloudFlags, '--tls-curve-preferences=23,99']).exited;

    expect([code, stderr]).toEqual([2, expect.stringContaining('--tls-curve-preferences: expected numbers from')]);
  });
});
