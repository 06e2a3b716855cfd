import type { Cloud, Provider, ProviderOptions } from '../../cloud/provider.ts';
import type { ClusterName } from '../../cloud/tenant-source.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { KubeconfigSource } from '../../kube/kubeconfig.ts';
import { secretKubeconfig } from '../../kube/secret-kubeconfig.ts';
import { UsageError } from '../../lib/errors.ts';
import { managesNodes } from '../../plans/controllers.ts';
import { parseConfig, type Config } from './config/config.ts';
import { CLUSTER_NAME_LABEL, scopeOf } from './config/scope.ts';
import { Inventory } from './infra/inventory.ts';
import { KubeVirtMachines } from './machines/machines.ts';
import { KubeVirtLoadBalancers } from './mirrors/load-balancers.ts';
import { machineResources } from './openshift/machine-resources.ts';

// The KubeVirt provider. Each folder holds one concern:
//   config/     the cloud config, and the Scope that follows from it for one tenant
//   infra/      the caches of VMs and VMIs, and what we keep of each
//   machines/   finds the VM of a Node
//   mirrors/    the infra Service that serves each tenant Service; start at provisioner.ts and service-plan.ts
//   routes/     how traffic gets from a mirror to the VMs; start at choose.ts
//   allocator/  what the infra's address allocator has made of a mirror's requests
//   doctor/     the checks of `underkube doctor`
//   openshift/  what only OpenShift's KubeVirt platform needs

const OPENSHIFT_CREDENTIALS = { namespace: 'kube-system', name: 'kubevirt-credentials', key: 'kubeconfig' };

export async function openProvider(options: ProviderOptions): Promise<Provider> {
  const config = parseConfig(options.config, options.telemetry.log);
  const client = await connect(config, options);
  return { cloudFor: (cluster) => cloudFor(client, config, cluster) };
}

async function connect({ kubeconfig, infraID }: Config, options: ProviderOptions): Promise<KubeClient> {
  if (kubeconfig || !infraID) return options.connect('kubeconfig', pathOrText(kubeconfig));
  if (options.tenant) {
    const source = await secretKubeconfig(options.tenant(), OPENSHIFT_CREDENTIALS, options.signal);
    return options.connect(`Secret ${OPENSHIFT_CREDENTIALS.name}`, source);
  }
  throw new UsageError(['kubeconfig: required here, since there is no tenant to read kubevirt-credentials from']);
}

/** The `kubeconfig` key holds a path or a kubeconfig's own text. That text has several lines, or is one line of JSON. */
function pathOrText(kubeconfig: string | undefined): KubeconfigSource | undefined {
  if (!kubeconfig?.trim()) return undefined;
  return /\n|^\{/.test(kubeconfig.trim()) ? { text: kubeconfig } : { file: kubeconfig.trim() };
}

function cloudFor(client: KubeClient, config: Config, cluster: ClusterName): Cloud {
  const scope = scopeOf(config, config.namespace ?? client.kubeconfig.namespace ?? 'default', cluster);
  const inventory = new Inventory(client, scope);
  const machines = new KubeVirtMachines(client, scope, inventory);
  const nodesAreOff = !(config.instancesV2.enabled ?? config.instances.enabled);
  return {
    name: 'kubevirt',
    scope: scope.namespace,
    clusterName: scope.labels[CLUSTER_NAME_LABEL],
    disabled: { nodes: nodesAreOff, nodeLifecycle: nodesAreOff, services: !config.loadBalancer.enabled },
    machines,
    loadBalancers: new KubeVirtLoadBalancers(client, scope, inventory),
    start(controllers, signal) {
      if (managesNodes(controllers)) machines.prefetchHosts(signal);
      if (managesNodes(controllers) || controllers.services) inventory.start(signal);
    },
    diagnose: async (input) => (await import('./doctor/diagnose.ts')).diagnose({ client, scope, inventory }, input),
    machineResources: () => machineResources(client, scope),
  };
}
