import { afterAll, expect, test } from 'vitest';
import { Authority } from '../../../lab/pki.ts';
import { Workspace } from '../../../lab/workspace.ts';
import { checkCertificate } from '../../../src/commands/doctor/certificate.ts';

const DAY_MS = 86_400_000;
const files = new Workspace();
afterAll(() => files.remove());
const [authority, earlier] = await Promise.all([Authority.create('ca'), Authority.create('earlier')]);
const service = { name: 'underkube', namespace: 'kube-system' };

// The lab's certificates are 30 days old when they are issued.
test.each([
  ['with most of its life left', 300, { url: 'https://127.0.0.1:1/mutate' }, 'ok', 'expires on'],
  ['short-lived, and not yet due', 15, { url: 'https://[::1]:1/mutate' }, 'ok', 'expires on'],
  ['overdue for renewal', 5, { service }, 'warning', 'expires on'],
  ['expired', -1, { service }, 'failed', 'expired on'],
  ['for another name', 300, { url: 'https://elsewhere.example/mutate' }, 'failed', 'calls elsewhere.example'],
])('a certificate %s', async (_, days, target, result, detail) => {
  const hosts = ['127.0.0.1', '::1', 'underkube.kube-system.svc'];
  const { cert, key } = await authority.issue({
    name: 'webhook',
    hosts,
    notAfter: new Date(Date.now() + days * DAY_MS),
  });
  const caBundle = btoa(earlier.cert + authority.cert);

  expect(checkCertificate(files.write('tls.pem', key + cert), { ...target, caBundle }, new Date())).toMatchObject([
    { check: 'webhook certificate', result, detail: expect.stringContaining(detail) },
    { check: 'webhook authority', result: 'ok' },
  ]);
});

test("without the file, it says that the expiry is not checked, and still checks the authority's", () => {
  const inTwoYears = new Date(Date.now() + 730 * DAY_MS);

  expect(checkCertificate(undefined, { service, caBundle: btoa(authority.cert) }, inTwoYears)).toMatchObject([
    { check: 'webhook certificate', result: 'warning' },
    { check: 'webhook authority', result: 'failed' },
  ]);
});
