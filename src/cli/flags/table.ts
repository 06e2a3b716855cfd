import { ecdhCurveOf } from '../../serving/tls-curves.ts';
import type { FlagTable } from './parser.ts';
import * as is from './types.ts';

/** The flags that every command needs to reach the tenant and the infra. */
export const CONNECTION_FLAGS = {
  'cloud-provider': { ...is.text('NAME'), help: 'kubevirt, external-cloudstack or kind.' },
  'cloud-config': { ...is.text('FILE'), help: "The cloud's config." },
  'cluster-name': { ...is.text('NAME'), help: "The tenant's name in the infra. Default: kubernetes." },
  kubeconfig: { ...is.text('FILE'), help: "The tenant's kubeconfig. Default: the cluster that this runs in." },
  master: { ...is.text('URL'), help: "The tenant's API server, in place of the kubeconfig's." },
  v: { ...is.integer('LEVEL', 0, 100), short: 'v', default: '0', help: 'Verbosity: 4 or more adds debug lines.' },
} satisfies FlagTable;

const IGNORED_BOOLEANS = `contention-profiling profiling enable-leader-migration allocate-node-cidrs configure-cloud-routes
  use-service-account-credentials disable-http2-serving permit-address-sharing authentication-skip-lookup
  authentication-tolerate-lookup-failure log-text-split-stream allow-untagged-cloud enable-log-dumping
  enable-default-ingress webhook-disable-http2-serving log-json-split-stream`;

const IGNORED_VALUES = `leader-migration-config cidr-allocator-type cluster-cidr controller-start-interval
  external-cloud-volume-plugin feature-gates kube-api-content-type route-reconciliation-period webhooks webhook-cert-dir
  cert-dir http2-max-streams-per-connection tls-sni-cert-key authentication-token-webhook-cache-ttl client-ca-file
  requestheader-allowed-names requestheader-client-ca-file requestheader-extra-headers-prefix requestheader-group-headers
  requestheader-uid-headers requestheader-username-headers authorization-webhook-cache-authorized-ttl
  authorization-webhook-cache-unauthorized-ttl log-flush-frequency log-text-info-buffer-size logging-format vmodule port
  logs-dir gateway-channel concurrent-node-status-updates webhook-tls-sni-cert-key node-sync-period
  log-json-info-buffer-size`;

/** The Go providers' flags that mean nothing here. */
export const IGNORED_FLAGS: FlagTable = Object.fromEntries([
  ...IGNORED_BOOLEANS.split(/\s+/).map((name) => [name, { ...is.boolean, help: '' }]),
  ...IGNORED_VALUES.split(/\s+/).map((name) => [name, { ...is.text('VALUE'), help: '' }]),
]);

const workers = is.integer('N', 1, 1_000);
const curveIDs = is.list('IDS');
const curves = { ...curveIDs, parse: (given: string) => ecdhCurveOf(curveIDs.parse(given)) };

export const RUN_FLAGS = {
  ...CONNECTION_FLAGS,
  verbosity: { ...is.integer('LEVEL', 0, 100), help: 'Another name for --v.' },
  controllers: {
    ...is.controllers,
    default: '*',
    help: 'Which of cloud-node, cloud-node-lifecycle and service run; -NAME turns one off.',
  },
  'concurrent-node-syncs': { ...workers, default: '32', help: 'Nodes worked on at once.' },
  'concurrent-service-syncs': { ...workers, default: '32', help: 'Services worked on at once.' },
  'kube-api-qps': { ...is.number, help: 'Requests a second to the tenant. Default: no limit.' },
  'kube-api-burst': { ...is.integer('N', 0, 1e9), default: '30', help: 'Burst above --kube-api-qps.' },
  'node-monitor-period': {
    ...is.duration(),
    default: '5s',
    help: 'First wait before a missing machine is sought again.',
  },
  'node-status-update-frequency': { ...is.duration(), default: '5m', help: 'Resync of all Nodes, behind the watches.' },
  'min-resync-period': { ...is.duration(), default: '5m', help: 'Resync of all Services, behind the watches.' },
  'orphan-sweep-period': { ...is.duration(), default: '5m', help: 'How often orphaned load balancers are sought.' },
  'enable-lb-port-mapping': { ...is.boolean, default: 'false', help: "kind: publish Services' ports on loopback." },

  'leader-elect': { ...is.boolean, default: 'true', help: 'Work only while holding the Lease. Off for kind.' },
  'leader-elect-lease-duration': { ...is.duration(), default: '15s', help: 'How long a silent leader is waited for.' },
  'leader-elect-renew-deadline': { ...is.duration(), default: '10s', help: 'How long a leader works unrenewed.' },
  'leader-elect-retry-period': { ...is.duration(), default: '2s', help: 'Time between tries at the Lease.' },
  'leader-elect-resource-lock': { ...is.oneOf('leases'), help: 'The kind of lock.' },
  'leader-elect-resource-name': {
    value: 'NAME',
    parse: String,
    default: 'cloud-controller-manager',
    help: "The Lease's name.",
  },
  'leader-elect-resource-namespace': {
    value: 'NAME',
    parse: String,
    default: 'kube-system',
    help: "The Lease's namespace.",
  },

  'webhook-tls-cert-file': { ...is.text('FILE'), help: 'Turns the webhook on. It serves once this file exists.' },
  'webhook-tls-private-key-file': { ...is.text('FILE'), help: "The webhook certificate's key." },
  'webhook-bind-address': { ...is.ip, default: '0.0.0.0', help: 'Where the webhook listens.' },
  'webhook-secure-port': { ...is.port, default: '10260', help: "The webhook's port; 0 turns it off." },
  'webhook-tls-min-version': { ...is.tlsVersion, help: "Replaces --tls-min-version on the webhook's port." },
  'webhook-tls-cipher-suites': { ...is.cipherSuites, help: "Replaces --tls-cipher-suites on the webhook's port." },
  'webhook-tls-curve-preferences': { ...curves, help: "Replaces --tls-curve-preferences on the webhook's port." },
  'webhook-ca-file': { ...is.text('FILE'), help: 'The authority to keep in the caBundle of --webhook-configuration.' },
  'webhook-configuration': { ...is.text('NAME'), help: "The tenant's MutatingWebhookConfiguration." },

  'bind-address': { ...is.ip, default: '0.0.0.0', help: 'Where health and metrics are served.' },
  'secure-port': {
    ...is.port,
    default: '10258',
    help: 'The port for health and metrics; 0 turns it off. Off for kind.',
  },
  'tls-cert-file': { ...is.text('FILE'), help: "That port's certificate. Default: a self-signed one." },
  'tls-private-key-file': { ...is.text('FILE'), help: 'Its key.' },
  'tls-min-version': { ...is.tlsVersion, default: 'VersionTLS12', help: 'For both ports.' },
  'tls-cipher-suites': { ...is.cipherSuites, help: 'IANA names of the TLS 1.2 suites for both ports.' },
  'tls-curve-preferences': {
    ...curves,
    help: "Go's numbers for the key exchanges that both ports allow, such as 29,23.",
  },
  'permit-port-sharing': {
    ...is.boolean,
    default: 'false',
    help: 'Set SO_REUSEPORT on both ports (Node.js 22.12 or later).',
  },
  'authentication-kubeconfig': {
    ...is.text('FILE'),
    help: "The cluster that checks tokens for /metrics. Default: the Pod's own, else the tenant.",
  },
  'authorization-kubeconfig': {
    ...is.text('FILE'),
    help: 'The cluster that decides who may read /metrics. Same default.',
  },
  'authorization-always-allow-paths': {
    ...is.list('PATHS'),
    default: '/healthz,/readyz,/livez',
    help: 'Paths that need no token.',
  },
  'shutdown-delay-duration': {
    ...is.duration({ allowZero: true }),
    default: '0s',
    help: 'After SIGTERM, how long to keep serving while /readyz fails.',
  },
} satisfies FlagTable;
