import { expect, test } from 'vitest';
import { annotationPolicy } from '../../../src/providers/kubevirt/config/annotation-policy.ts';
import { parseConfig } from '../../../src/providers/kubevirt/config/config.ts';

function read(text) {
  const warnings: string[] = [];
  return { config: parseConfig(text, { warn: (line) => warnings.push(line) }), warnings };
}

const DEFAULTS = { enabled: true, creationPollInterval: 5, creationPollTimeout: 300 };

test.each([
  [undefined, { loadBalancer: DEFAULTS, infraLabels: {} }],
  ['# nothing\n', { loadBalancer: DEFAULTS }],
  ['kubeconfig: ""\nloadBalancer:\ninfraLabels: null', { kubeconfig: undefined, loadBalancer: DEFAULTS }],
  ['loadBalancer: {creationPollInterval: 0, creationPollTimeout: -1}', { loadBalancer: DEFAULTS }],
  [
    'loadBalancer: {enabled: "False", creationPollInterval: "7"}',
    { loadBalancer: { enabled: false, creationPollInterval: 7 } },
  ],
  ['loadBalancer: {enabled: no, selectorless: on}', { loadBalancer: { enabled: false, selectorless: true } }],
  [
    'namespace: 007\ninfraLabels: {version: 1.10, shared: true}',
    { namespace: '007', infraLabels: { version: '1.10', shared: 'true' } },
  ],
  ['{\r\n\t"namespace": "vms",\r\n\t"infraID": "ocp-x7k2p"\r\n}', { namespace: 'vms', infraID: 'ocp-x7k2p' }],
])('%j is read as %j', (text, wanted) => {
  expect(read(text)).toMatchObject({ config: wanted, warnings: [] });
});

test("an unknown key, or one in another letter case, gets a warning in the Go provider's blocks", () => {
  const { config, warnings } = read('colour: red\nLoadbalancer: {enabled: false, pool: a}');
  expect(config.loadBalancer.enabled).toBe(false);
  expect(warnings).toEqual([
    'cloud config: colour: unknown key',
    expect.stringContaining('Loadbalancer: read as loadBalancer'),
    'cloud config: loadBalancer.pool: unknown key',
  ]);
});

test.each([
  ['loadBalancer: {annotations: {alow: [a]}}', 'loadBalancer.annotations.alow: unknown key'],
  [
    'instancesV2: {addresses: {internal: [10.0.0.0/33]}}',
    'instancesV2.addresses.internal.0: expected a list of network names and CIDRs',
  ],
  ['instancesV2: {addresses: {external: [10.0.0.1]}}', 'instancesV2.addresses.external.0: expected'],
  ['infraLabels: {team: "a b"}', 'infraLabels.team: expected a map of valid labels'],
  ['infraLabels: {underkube.io/tenant-id: x}', 'infraLabels.underkube.io/tenant-id: expected'],
  ['loadBalancer: true', 'loadBalancer: expected keys with values'],
  ['- a', 'the config: expected keys with values'],
  ['namespace: a\nnamespace: b', 'not valid YAML at line 2, column 1: duplicate key'],
])('%j is refused with %j', (text, problem) => {
  expect(() => read(text)).toThrow(problem);
});

test.each([
  ['metallb.universe.tf/address-pool', {}, 'copied'],
  ['lbipam.cilium.io/ips', {}, 'copied'],
  ['metallb.universe.tf/allow-shared-ip', {}, 'denied'],
  ['service.beta.openshift.io/serving-cert-secret-name', {}, 'denied'],
  ['External-DNS.alpha.kubernetes.io/hostname', {}, 'denied'],
  ['external-dns.alpha.kubernetes.io/hostname', { allow: ['external-dns.*'] }, 'copied'],
  ['example.com/a', { deny: ['*'], allow: ['example.com/b'] }, 'denied'],
  ['exampleXcom/a', { deny: ['example.com/*'] }, 'copied'],
  ['kubectl.kubernetes.io/last-applied-configuration', { allow: ['*'] }, 'ignored'],
  ['argocd.argoproj.io/tracking-id', {}, 'ignored'],
  ['underkube.io/baseline', { allow: ['*'] }, 'ignored'],
])('the annotation %s under %j is %s', (key, patterns, verdict) => {
  expect(annotationPolicy({ allow: [], deny: [], ...patterns })(key)).toBe(verdict);
});
