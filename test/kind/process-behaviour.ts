import { expect, test } from 'vitest';
import type { StandInCluster } from '../../lab/kind/stand-in-cluster.ts';
import { addressesOf, newService } from '../../lab/objects.ts';
import { Authority } from '../../lab/pki.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { SERVE_METRICS, type Kind } from './use-kind.ts';

const WEBHOOK_PORT = 10_260;

/** What one process does for several clusters, and in each of its roles. `otherCluster` makes the cluster "other". */
export function processBehaviour(kind: Kind, otherCluster: () => Promise<StandInCluster>): void {
  const { laptop, tenant, traffic } = kind;

  async function webhookCertificate() {
    const authority = await Authority.create('webhook-ca');
    const { cert, key } = await authority.issue({ name: 'webhook' });
    return {
      flags: [
        '--webhook-bind-address=127.0.0.1',
        `--webhook-secure-port=${WEBHOOK_PORT}`,
        `--webhook-tls-cert-file=${laptop.files.write('tls.crt', cert)}`,
        `--webhook-tls-private-key-file=${laptop.files.write('tls.key', key)}`,
      ],
      register: async () => tenant.registerWebhook(await traffic.forwardHttps(WEBHOOK_PORT), authority.cert),
    };
  }

  /** A dry run is seen by no controller, so only the webhook can have changed its reply. It fails open, so we repeat. */
  async function expectAdmissions(): Promise<void> {
    const node = {
      metadata: { name: 'kind-worker2' },
      spec: { taints: [{ key: 'node.cloudprovider.kubernetes.io/uninitialized', effect: 'NoSchedule' }] },
    };
    await eventually(async () => {
      expect(await tenant.post('/api/v1/nodes?dryRun=All', node)).toMatchObject({
        spec: { providerID: 'kind://docker/kind/kind-worker2' },
      });
      expect(await tenant.post('/api/v1/namespaces/default/services?dryRun=All', newService('dry'))).toMatchObject({
        metadata: { finalizers: [expect.any(String)] },
      });
    });
  }

  test("stopping one cluster takes its metrics away, and leaves the other's as they are", async () => {
    const other = await otherCluster();
    const product = await kind.start(SERVE_METRICS);
    await other.tenant.expose('web');
    await Promise.all([kind.expose('web'), other.tenant.address('web')]);
    const seriesOf = async (cluster: string) =>
      (await kind.metrics())
        .filter((line) => line.includes(`tenant="${cluster}"`))
        .filter((line) => /^underkube_(leader|watch_last_contact|load_balancer_address_seconds_count)/.test(line))
        .map((line) => line.replace(/ \d{10}\S*$/, ' TIME'))
        .sort();
    const expected = (cluster: string) => [
      `underkube_leader{tenant="${cluster}"} 1`,
      `underkube_load_balancer_address_seconds_count{tenant="${cluster}"} 1`,
      expect.stringMatching(/^underkube_watch_last_contact.*resource="nodes".* TIME$/),
      expect.stringMatching(/^underkube_watch_last_contact.*resource="services".* TIME$/),
    ];
    const before = await eventually(async () => {
      expect(await kind.metrics()).toContainEqual(expect.stringMatching(/^underkube_leader\S* 1$/));
      return seriesOf('other');
    });

    await other.stopNode(other.controlPlane);
    await product.logged('stopped serving a kind cluster', { cluster: 'other' });

    const metrics = await kind.metrics();
    expect(metrics.filter((line) => line.startsWith('underkube_leader'))).toEqual([expect.stringMatching(/ 1$/)]);
    expect(metrics.filter((line) => line.includes('tenant="other"'))).toEqual([]);
    expect(before).toContain('underkube_leader{tenant="other"} 1');
    await eventually(async () => expect(await seriesOf('kind')).toEqual(expected('kind')));
  });

  test('the webhook alone answers admissions, runs no controller and removes nothing', async () => {
    // A controller would remove this proxy at once, as the leftover of a deleted cluster of the same name.
    const leftover = await laptop.api<{ Id: string }>('POST', '/containers/create?name=leftover', {
      Image: laptop.images.haproxy.name,
      Cmd: ['haproxy'],
      Labels: { 'underkube.io/cluster': 'kind', 'underkube.io/service': 'default/old', 'underkube.io/nodes': 'gone' },
    });
    const webhook = await webhookCertificate();
    const requestsBefore = kind.cluster.user.requests().length;
    laptop.launch(['webhook', '--cluster-name=kind', ...webhook.flags]);
    await webhook.register();

    await expectAdmissions();

    await tenant.expose('web');
    await consistently(async () => {
      expect(addressesOf(await tenant.services.get('web'))).toEqual([]);
      expect(await laptop.proxies()).toMatchObject([{ id: leftover.Id }]);
    });
    expect(kind.cluster.user.requests().slice(requestsBefore)).toEqual([]);
  });

  test('a webhook without --cluster-name exits 2, and says why', async () => {
    const { flags } = await webhookCertificate();
    const product = laptop.launch(['webhook', ...flags]);

    await eventually(() => expect(product.stderr).toContain('--cluster-name: required with a webhook'));
    expect((await product.exited).code).toBe(2);
  });

  test('with a certificate, one process answers admissions and runs the controller', async () => {
    const webhook = await webhookCertificate();
    await kind.cluster.join('kind-worker');
    await kind.launch(['--cluster-name=kind', ...webhook.flags]);
    await webhook.register();

    await expectAdmissions();

    expect((await traffic.tcp((await kind.expose('web')).address, 80)).node).toBe('kind-worker');
  });
}
