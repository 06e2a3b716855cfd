import { AggregatorRegistry, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { aborted } from '../lib/time.ts';

function describe<L extends string>(registry: Registry, name: string, help: string, labelNames: L[] = []) {
  return { name: `underkube_${name}`, help, labelNames, registers: [registry] };
}

/** What any API client records, whether it belongs to one tenant or to the whole process. */
function clientMetrics(registry: Registry) {
  return {
    apiRequests: new Counter(
      describe(registry, 'api_requests_total', 'Requests sent; the code is 0 when no reply came.', [
        'api',
        'method',
        'code',
      ]),
    ),
    watchContact: new Gauge(
      describe(
        registry,
        'watch_last_contact_timestamp_seconds',
        'When a watch last heard from its server, or else when it began.',
        ['api', 'resource'],
      ),
    ),
  };
}

function tenantMetrics(registry: Registry) {
  const nodesInitialized = new Counter(
    describe(registry, 'nodes_initialized_total', 'Nodes initialized, by role.', ['by']),
  );
  // A series that first appears at 1 shows no increase, so an alert would miss the first Node.
  for (const by of ['webhook', 'controller']) nodesInitialized.inc({ by }, 0);
  return {
    ...clientMetrics(registry),
    timeToAddress: new Histogram({
      ...describe(
        registry,
        'load_balancer_address_seconds',
        'Time from first seeing a Service to publishing its address.',
      ),
      buckets: [0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 300],
    }),
    pendingLoadBalancers: new Gauge(
      describe(registry, 'load_balancers_pending', 'Services that wait for the infra to give an address.'),
    ),
    nodesInitialized,
    admission: new Histogram({
      ...describe(registry, 'admission_seconds', 'Time to answer an AdmissionReview.', ['resource', 'result']),
      buckets: [0.001, 0.0025, 0.01, 0.05, 0.25, 1, 2],
    }),
    queueDepth: new Gauge(describe(registry, 'queue_depth', 'Keys that wait for a worker.', ['queue'])),
    reconcileErrors: new Counter(
      describe(registry, 'reconcile_errors_total', 'Reconciles that failed and are retried.', ['queue']),
    ),
    leader: new Gauge(describe(registry, 'leader', "1 while this process runs the tenant's controllers.")),
  };
}

/** The metrics of the process. Each tenant has a registry of its own, so that its series start and end with it. */
export function createMetrics() {
  const own = new Registry();
  const registries = new Set([own]);
  return {
    ...clientMetrics(own),
    certificateExpiry: new Gauge(
      describe(own, 'certificate_expiry_timestamp_seconds', 'When a served certificate expires.', ['server']),
    ),
    contentType: own.contentType,

    /** New metrics for one tenant, which are served until `signal` aborts. With a name, each series has the label `tenant`. */
    forTenant(name: string | undefined, signal: AbortSignal): TenantMetrics {
      const registry = new Registry();
      if (name) registry.setDefaultLabels({ tenant: name });
      registries.add(registry);
      void aborted(signal).then(() => registries.delete(registry));
      return tenantMetrics(registry);
    },

    /** Every series of the process and its tenants, in Prometheus's text format. */
    async scrape(): Promise<string> {
      const snapshots = await Promise.all([...registries].map((registry) => registry.getMetricsAsJSON()));
      return AggregatorRegistry.aggregate(snapshots).metrics();
    },
  };
}

export type ClientMetrics = ReturnType<typeof clientMetrics>;
export type TenantMetrics = ReturnType<typeof tenantMetrics>;
export type ProcessMetrics = ReturnType<typeof createMetrics>;
