import type { LoadBalancers, Provisioned } from '../../../cloud/load-balancers.ts';
import { familyOf } from '../../../lib/ip.ts';
import type { KindCluster } from '../cluster.ts';
import { isRunning, type Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import { containerAddresses } from '../machines/node-containers.ts';
import { checkedBackendsIn, healthChecksIn } from '../proxies/haproxy.ts';
import {
  PROXY_CLUSTER_LABEL,
  PROXY_LOAD_BALANCER_LABEL,
  PROXY_SERVICE_LABEL,
  PROXY_TENANT_LABEL,
  removeProxiesOf,
  withRole,
} from '../proxies/ownership.ts';
import { logOf } from '../proxies/runner.ts';
import { CONFIG_PATH } from '../proxies/specs.ts';
import { KindProvisioner } from './provisioner.ts';
import { reviewForProxies } from './review.ts';

export function kindLoadBalancers(cluster: KindCluster): LoadBalancers {
  return {
    pollMs: 10_000,
    timeoutMs: 60_000,
    servesClass: () => false,
    review: reviewForProxies,
    start: (tenant, signal) => new KindProvisioner(cluster, tenant, signal),
    list: ({ countBackends = false } = {}) => listLoadBalancers(cluster, countBackends),
  };
}

async function listLoadBalancers(
  { engine, name: cluster }: KindCluster,
  countBackends: boolean,
): Promise<Provisioned[]> {
  const all = await engine.containers(`${PROXY_CLUSTER_LABEL}=${cluster}`, PROXY_LOAD_BALANCER_LABEL);
  const labelsByName = new Map(all.map(({ labels }) => [labels[PROXY_LOAD_BALANCER_LABEL] ?? '', labels]));
  return Promise.all(
    [...labelsByName].map(async ([name, labels]): Promise<Provisioned> => {
      const containers = all.filter((container) => container.labels[PROXY_LOAD_BALANCER_LABEL] === name);
      const main = withRole(containers, 'main');
      const [namespace, service] = labels[PROXY_SERVICE_LABEL]?.split('/') ?? [];
      return {
        name,
        description: `Container ${containers.map((container) => container.name).join(', ')}`,
        service: namespace && service ? { namespace, name: service } : undefined,
        tenant: labels[PROXY_TENANT_LABEL],
        addresses: main ? Object.values(containerAddresses(main)) : [],
        readyBackends: countBackends ? await countReadyBackends(engine, main) : undefined,
        remove: () => removeProxiesOf(engine, cluster, name),
      };
    }),
  );
}

/** HAProxy checks a dual-stack Node once in each family, so we count the family that has more ready addresses. */
async function countReadyBackends(engine: Engine, main: Container | undefined): Promise<number> {
  if (!isRunning(main)) return 0;
  const [config, log] = await Promise.all([engine.readFile(main.id, CONFIG_PATH), logOf(engine, main.id)]);
  const health = healthChecksIn(log);
  const ready = checkedBackendsIn(config).filter((ip) => health.get(ip));
  const inIPv4 = ready.filter((ip) => familyOf(ip) === 'IPv4').length;
  return Math.max(inIPv4, ready.length - inIPv4);
}
