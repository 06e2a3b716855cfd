import type { KubeClient } from '../../kube/client.ts';
import { UsageError } from '../../events/errors.ts';
import type { Cloud, ClusterName, Provider, ProviderOptions } from '../../cloud/provider.ts';
import { parseConfig, type Config } from './config/config.ts';
import { Inventory } from './infra/inventory.ts';
import { KubeVirtLoadBalancers } from './mirrors/load-balancers.ts';
import { machineParts } from './openshift/machine-resources.ts';
import { KubeVirtMachines } from './machines/machines.ts';
import { instanceTerms } from './machines/matching.ts';
import { CLUSTER_LABEL, scopeOf } from './config/scope.ts';

const OPENSHIFT_CREDENTIALS = { namespace: 'kube-system', name: 'kubevirt-credentials', key: 'kubeconfig' };

export async function openProvider(options: ProviderOptions): Promise<Provider> {
  const config = parseConfig(options.config, options.telemetry.log);
  const client = await connect(config, options);
  return { cloudFor: (cluster) => cloudFor(client, config, cluster) };
}

async function connect({ kubeconfig, infraID }: Config, options: ProviderOptions): Promise<KubeClient> {
  if (kubeconfig || !infraID) return options.connect(kubeconfig);
  if (options.connectBySecret) return options.connectBySecret(OPENSHIFT_CREDENTIALS);
  throw new UsageError(['kubeconfig: required here, since there is no tenant to read kubevirt-credentials from']);
}

function cloudFor(client: KubeClient, config: Config, cluster: ClusterName): Cloud {
  const scope = scopeOf(config, config.namespace ?? client.kubeconfig.namespace ?? 'default', cluster);
  const inventory = new Inventory(client, scope);
  const hasMachines = config.instancesV2.enabled ?? config.instances.enabled;
  return {
    name: 'kubevirt',
    scope: scope.namespace,
    clusterName: scope.labels[CLUSTER_LABEL],
    machines: hasMachines ? new KubeVirtMachines(client, scope, inventory) : undefined,
    loadBalancers: config.loadBalancer.enabled ? new KubeVirtLoadBalancers(client, scope, inventory) : undefined,
    async diagnose(
      tenant,
      situation = { enabled: { machines: hasMachines, loadBalancers: config.loadBalancer.enabled } },
    ) {
      const { diagnose } = await import('./doctor/diagnose.ts');
      return diagnose({ client, scope, inventory }, tenant, situation);
    },
    async machineTerms() {
      const { instances, definitions } = inventory;
      await Promise.all([instances.ready(), definitions.ready()]);
      return new Set([...definitions.keys(), ...[...instances.values()].flatMap(instanceTerms)]);
    },
    machineParts: () => machineParts(client, scope),
  };
}
