import { expect, onTestFinished } from 'vitest';
import type { Lab } from '../../lab/lab.ts';
import { eventually } from '../../lab/waits.ts';
import { loadBalancerName } from '../../src/cloud/load-balancers.ts';
import { ENDPOINT_SLICES } from '../../src/kube/resources.ts';
import { WatchCache } from '../../src/kube/watch-cache.ts';
import { mapInParallel } from '../../src/lib/parallel.ts';

export const SERVICE = 'kubernetes.io/service-name';
export const MANAGER = 'endpointslice.kubernetes.io/managed-by';
export const WORKER = { 'cluster.x-k8s.io/cluster-name': 'my-cluster', 'cluster.x-k8s.io/role': 'worker' };
export const LOCAL = { externalTrafficPolicy: 'Local' };

/** Places workers and Pods, and reads where a mirror sends traffic. */
export function routeHelpers({ tenant, infra }: Lab) {
  const slicesOf = (service) => infra.slices.list({ labelSelector: `${SERVICE}=${loadBalancerName(service)}` });
  const ready = (slices) =>
    slices.flatMap(({ endpoints }) => endpoints ?? []).filter(({ conditions }) => conditions?.ready !== false);
  const targetsIn = (slices) =>
    [...new Set(ready(slices).map(({ addresses }) => String(addresses[0])))].sort((a, b) => a.localeCompare(b));
  /** What the infra's kube-proxy would route to: the ready addresses of all the mirror's slices, whoever wrote them. */
  const routesTo = (service, addresses) =>
    eventually(async () =>
      expect(targetsIn(await slicesOf(service))).toEqual(addresses.toSorted((a, b) => a.localeCompare(b))),
    );

  /** Workers w1, w2, … at 10.0.0.1, 10.0.0.2, …, each with its Node. */
  async function workers(count, options = (_n) => ({})) {
    const numbers = Array.from({ length: count }, (_, at) => at + 1);
    await mapInParallel(numbers, async (n) => {
      await infra.addMachine(`w${n}`, { host: `host-${n}`, addresses: [`10.0.0.${n}`, `fd00::${n}`], ...options(n) });
      await tenant.join(`w${n}`, { uninitialized: false, providerID: `kubevirt://w${n}` });
    });
  }

  /** Writes the tenant's slice for a Service. Each Pod is a Node's name, or an endpoint's fields. */
  async function placePodsOf(name, ...pods) {
    const endpoints = pods.map((pod, at) => ({
      addresses: [`10.244.0.${at + 1}`],
      ...(typeof pod === 'string' ? { nodeName: pod } : pod),
    }));
    if (await tenant.slices.find(name)) await tenant.slices.patch(name, { endpoints });
    else
      await tenant.slices.create({
        metadata: { name: name, labels: { [SERVICE]: name } },
        addressType: 'IPv4',
        endpoints,
      });
  }

  /** Records every set of addresses that the mirror routes to from now on, change by change. */
  async function recordRoutes(service) {
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    const query = { labelSelector: `${SERVICE}=${loadBalancerName(service)}` };
    const cache = new WatchCache({
      client: infra.client,
      resource: ENDPOINT_SLICES,
      namespace: infra.namespace,
      query,
      trim: (slice) => slice,
    });
    await cache.start(stop.signal).ready();
    const history = [targetsIn([...cache.values()])];
    cache.subscribe(() => history.push(targetsIn([...cache.values()])), stop.signal);
    return history;
  }

  const placePods = (...pods) => placePodsOf('web', ...pods);

  return { slicesOf, ready, targetsIn, routesTo, workers, placePods, placePodsOf, recordRoutes };
}
