import { CLIENTS } from '../../lab/kind/laptop.ts';
import type { CloudHarness } from '../contract/harness.ts';
import type { Kind } from './use-kind.ts';

export function kindHarness({ laptop, tenant, cluster, launch }: Kind): CloudHarness {
  return {
    tenant,
    webhook: false,
    clients: [CLIENTS.IPv4[0]!, CLIENTS.IPv4[1]!],
    async deploy(flags) {
      let product = await launch(flags);
      return { stop: () => product.stop(), start: async () => (product = await launch(flags)) };
    },
    async addMachine(suggestion) {
      const name = `kind-${suggestion.replace(/-1$|-/, '')}`;
      const existing = (await cluster.containers()).find((container) => container.name === name);
      const addresses = existing?.networks.kind?.addresses ?? (await cluster.addWorker(name));
      return {
        name,
        providerID: `kind://${laptop.product}/kind/${name}`,
        addresses: [addresses.IPv4!, addresses.IPv6!, name],
        labels: { 'node.kubernetes.io/instance-type': 'kind-node' },
      };
    },
    haltMachine: (name) => cluster.stopNode(name),
    startMachine: (name) => cluster.startNode(name),
    destroyMachine: (name) => laptop.engine.remove(name),
    loadBalancers: async () =>
      Promise.all(
        (await laptop.proxies()).map(async ({ id, labels, networks }) => ({
          name: labels['underkube.io/load-balancer']!,
          addresses: Object.values(networks.kind?.addresses ?? {}),
          ports: await laptop.listeningPorts(id),
        })),
      ),
    admits: (address, client) =>
      laptop.traffic.tcp(address, 80, client).then(
        () => true,
        () => false,
      ),
  };
}
