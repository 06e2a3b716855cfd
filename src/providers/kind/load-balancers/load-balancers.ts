import { familyOf } from '../../../lib/ip.ts';
import type { LoadBalancers, Provisioned } from '../../../cloud/load-balancers.ts';
import { isRunning, type Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import { addressesOf } from '../machines/node-containers.ts';
import { KindProvisioner, type KindCluster } from './provisioner.ts';
import { checkedIn, healthIn } from '../proxies/haproxy.ts';
import {
  CLUSTER_LABEL,
  LOAD_BALANCER_LABEL,
  removeLoadBalancer,
  SERVICE_LABEL,
  TENANT_LABEL,
  withRole,
} from '../proxies/ownership.ts';
import { review } from '../proxies/routing.ts';
import { logOf } from '../proxies/runner.ts';
import { CONFIG_PATH } from '../proxies/specs.ts';

export function kindLoadBalancers(cluster: KindCluster): LoadBalancers {
  return {
    pollMs: 10_000,
    timeoutMs: 60_000,
    servesClass: () => false,
    review,
    start: (tenant, signal) => new KindProvisioner(cluster, tenant, signal),
    list: ({ countBackends = false } = {}) => list(cluster, countBackends),
  };
}

async function list({ engine, name: cluster }: KindCluster, countBackends: boolean): Promise<Provisioned[]> {
  const all = await engine.containers(`${CLUSTER_LABEL}=${cluster}`, LOAD_BALANCER_LABEL);
  const anyOfEach = new Map(all.map(({ labels }) => [labels[LOAD_BALANCER_LABEL] ?? '', labels]));
  return Promise.all(
    [...anyOfEach].map(async ([name, labels]): Promise<Provisioned> => {
      const containers = all.filter((container) => container.labels[LOAD_BALANCER_LABEL] === name);
      const main = withRole(containers, 'main');
      const [namespace, service] = labels[SERVICE_LABEL]?.split('/') ?? [];
      return {
        name,
        description: `Container ${containers.map((container) => container.name).join(', ')}`,
        service: namespace && service ? { namespace, name: service } : undefined,
        tenant: labels[TENANT_LABEL],
        addresses: main ? Object.values(addressesOf(main)) : [],
        readyBackends: countBackends ? await countReady(engine, main) : undefined,
        remove: () => removeLoadBalancer(engine, cluster, name),
      };
    }),
  );
}

/** A Node is checked once in each family, and counted once. */
async function countReady(engine: Engine, main: Container | undefined): Promise<number> {
  if (!isRunning(main)) return 0;
  const [config, log] = await Promise.all([engine.readFile(main.id, CONFIG_PATH), logOf(engine, main.id)]);
  const health = healthIn(log);
  const ready = checkedIn(config).filter((ip) => health.get(ip));
  const inIPv4 = ready.filter((ip) => familyOf(ip) === 'IPv4').length;
  return Math.max(inIPv4, ready.length - inIPv4);
}
