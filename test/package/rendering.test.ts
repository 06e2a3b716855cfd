import { X509Certificate } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { unpackDebianPackage } from '../../lab/netns/debian-packages.ts';
import { run } from '../../lab/processes.ts';
import { program } from '../../lab/programs.ts';
import { Workspace } from '../../lab/workspace.ts';
import { CHART, helm } from '../../scripts/chart.ts';
import { createMetrics } from '../../src/telemetry/metrics.ts';

const files = new Workspace();
afterAll(() => files.remove());
const inInfra = { layout: 'infra', clusterName: 'my-cluster' };
const external = { ...inInfra, infra: { kubeconfigSecret: { name: 'external' } } };

async function render(values, kind: string, flags: string[] = []) {
  const objects = parseAllDocuments(await helm('template', values, { flags })).map((document) => document.toJS());
  return objects.find((object) => object?.kind === kind);
}

/** The metrics of a process that has one tenant. */
async function metricNames(): Promise<string[]> {
  const metrics = createMetrics();
  metrics.forTenant(undefined, new AbortController().signal);
  return (await metrics.scrape()).match(/(?<=^# TYPE )\w+/gm) ?? [];
}

test("the plain manifests are the chart's", async () => {
  expect((await run('npx', ['tsx', 'scripts/manifests.ts', '--check'])).stderr).not.toContain('out of date');
});

test('the chart passes helm lint, and installs the image of this version', async () => {
  await run(await program('helm'), ['lint', '--strict', CHART, '--set=layout=infra,clusterName=my-cluster']);

  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  expect(parse(readFileSync(join(CHART, 'Chart.yaml'), 'utf8'))).toMatchObject({ version, appVersion: version });
});

test('the GitHub workflow passes actionlint', async () => {
  expect((await run(await program('actionlint'), ['.github/workflows/ci.yaml'])).stdout).toBe('');
});

test.for([
  { values: { layout: 'infra' }, error: 'set clusterName' },
  { values: { clusterName: 'a' }, error: "needs the infra's kubeconfig" },
  { values: { provider: 'external-cloudstack' }, error: 'CloudStack needs its INI file' },
  { values: { ...inInfra, cloudConfig: { a: 1 }, cloudConfigSecret: { name: 'b' } }, error: 'not both' },
  { values: { ...inInfra, cloudConfig: { infraID: 'a' } }, error: 'infraID needs' },
  { values: { ...external, cloudConfig: 'namespace: vms' }, error: 'must be /etc/underkube/infra-kubeconfig' },
  { values: { ...inInfra, cloudConfig: '{}', infra: { namespace: 'vms' } }, error: 'must be infra.namespace' },
  { values: { ...inInfra, kind: 'DaemonSet' }, error: 'for the tenant layout' },
  { values: { ...inInfra, clusterName: 'a\n- --v=9' }, error: 'clusterName' },
  { values: { ...inInfra, webhook: { timeoutSeconds: 10 } }, error: 'timeoutSeconds' },
  { values: { ...inInfra, replica: 3 }, error: 'replica' },
])('bad values are refused with $error', async ({ values, error }) => {
  await expect(helm('template', values)).rejects.toThrow(error);
});

test('a cloudConfig map reaches the Pod as it is, and a change to it rolls the Pods', async () => {
  const cloudConfig = {
    infraLabels: { 'a/b': 'true', c: '{{ .Release.Name }}' },
    loadBalancer: { enabled: false, creationPollTimeout: 3_600_000 },
  };
  const annotations = async (values) => (await render(values, 'Deployment')).spec.template.metadata.annotations;

  expect(parse((await render({ ...inInfra, cloudConfig }, 'Secret')).stringData['cloud-config'])).toEqual(cloudConfig);
  expect(await annotations({ ...inInfra, cloudConfig })).not.toEqual(await annotations(inInfra));
});

test('infra.namespace moves the provider along with its Role', async () => {
  const values = { ...inInfra, infra: { namespace: 'vms' } };

  expect((await render(values, 'Role')).metadata.namespace).toBe('vms');
  expect(parse((await render(values, 'Secret')).stringData['cloud-config'])).toEqual({ namespace: 'vms' });
});

test('with the VMs in another cluster, Cluster API registers the webhook only once it has a URL', async () => {
  const flags = ['--api-versions=cert-manager.io/v1,addons.cluster.x-k8s.io/v1beta2/ClusterResourceSet'];
  const exposed = { ...external, webhook: { url: 'https://webhook.example.com' } };

  expect(await render(external, 'ClusterResourceSet', flags)).toBeUndefined();
  expect(await render(exposed, 'ClusterResourceSet', flags)).toBeDefined();
});

test('in the tenant, Pods do not stay for ever on a Node that is not Ready', async () => {
  const { tolerations } = (await render({ ...external, layout: 'tenant' }, 'Deployment')).spec.template.spec;

  expect(tolerations.filter(({ key }) => key === 'node.kubernetes.io/not-ready')).toMatchObject([
    { effect: 'NoSchedule' },
    { effect: 'NoExecute', tolerationSeconds: 300 },
  ]);
});

test("CloudStack's INI text reaches the Pod byte for byte", async () => {
  const cloudConfig = '[Global]\r\napi-url = https://cloud.example.com/client/api\r\nsecret-key = "a;b#c: d"\r\n';

  const secret = await render({ provider: 'external-cloudstack', cloudConfig }, 'Secret');

  expect(secret.stringData['cloud-config']).toBe(cloudConfig);
});

test('the ServiceMonitor scrapes both containers, and the alerts name only metrics that exist', async () => {
  const values = { ...inInfra, monitoring: { serviceMonitor: true, alerts: true } };
  const { endpoints } = (await render(values, 'ServiceMonitor')).spec;
  const used = JSON.stringify(await render(values, 'PrometheusRule')).match(/underkube_\w+/g)!;

  expect(endpoints.map(({ port }) => port)).toEqual(['controller', 'webhook']);
  expect(await metricNames()).toEqual(expect.arrayContaining(used.map((name) => name.replace(/_bucket$/, ''))));
});

test('the manual lists every metric', async () => {
  const manual = readFileSync('docs/observability.md', 'utf8');
  const names = (await metricNames()).map((name) => name.replace('underkube_', ''));

  expect(names).toContain('leader');
  expect(names.filter((name) => !manual.includes(`| \`${name}\``))).toEqual([]);
});

test('by promtool, each alert fires on its fault alone, and none on a healthy provider', async () => {
  const { spec } = await render({ ...inInfra, monitoring: { alerts: true } }, 'PrometheusRule');
  const healthy = {
    'leader{}': '1x60',
    'load_balancers_pending{}': '0x60',
    'nodes_initialized_total{by="controller"}': '1x60',
    'certificate_expiry_timestamp_seconds{server="webhook"}': '5000000x60',
    'admission_seconds_bucket{le="0.25"}': '0+10x60',
    'admission_seconds_bucket{le="1"}': '0+10x60',
    'admission_seconds_bucket{le="+Inf"}': '0+10x60',
    'reconcile_errors_total{queue="services"}': '3x60',
    'watch_last_contact_timestamp_seconds{api="infra",resource="services"}': '0+60x60',
  };
  const faults = {
    UnderkubeNoLeader: { 'leader{}': '0x60' },
    UnderkubeLoadBalancerPending: { 'load_balancers_pending{}': '1x60' },
    UnderkubeWebhookMissed: { 'nodes_initialized_total{by="controller"}': '1x50 2x9' },
    UnderkubeAdmissionSlow: { 'admission_seconds_bucket{le="0.25"}': '0+1x60' },
    UnderkubeReconcileFailing: { 'reconcile_errors_total{queue="services"}': '0+1x60' },
    UnderkubeWatchStale: { 'watch_last_contact_timestamp_seconds{api="infra",resource="services"}': '0x60' },
    UnderkubeCertificateExpiring: { 'certificate_expiry_timestamp_seconds{server="webhook"}': '86400x60' },
  };
  const scenario = (changes: object, alerts: string[]) => ({
    interval: '1m',
    input_series: Object.entries({ ...healthy, ...changes }).map(([series, values]) => ({
      series: `underkube_${series.replace('{', '{job="underkube-metrics",namespace="kube-system",')}`,
      values: values.replaceAll(/(^| )(\d+)x/g, '$1$2+0x'),
    })),
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: '1h',
        exp_samples: alerts.map((alert) => ({ labels: `{alertname="${alert}"}`, value: 1 })),
      },
    ],
  });
  const rules = files.write('rules.yaml', stringify(spec));
  const tests = [scenario({}, []), ...Object.entries(faults).map(([alert, changes]) => scenario(changes, [alert]))];
  const unpacked = dirname(files.path('promtool'));
  unpackDebianPackage(['promtool', 'prometheus'], unpacked);
  const promtool = join(unpacked, 'usr/bin/promtool');

  await run(promtool, ['check', 'rules', rules]);
  await run(promtool, ['test', 'rules', files.write('tests.yaml', stringify({ rule_files: [rules], tests }))]);

  expect(spec.groups[0].rules.map(({ alert }) => alert)).toEqual(Object.keys(faults));
});

test('one command makes a development certificate that its CA vouches for, with a private key', async () => {
  const out = files.path('dev');

  await run('npm', ['run', 'dev-certificate', '--', `--out=${out}`, 'laptop.example.com']);

  const [ca, certificate] = ['ca.crt', 'tls.crt'].map((name) => new X509Certificate(readFileSync(join(out, name))));
  expect(certificate.verify(ca.publicKey)).toBe(true);
  expect(certificate.checkHost('laptop.example.com')).toBe('laptop.example.com');
  expect(certificate.checkIP('127.0.0.1')).toBe('127.0.0.1');
  expect(statSync(join(out, 'tls.key')).mode & 0o777).toBe(0o600);
});
