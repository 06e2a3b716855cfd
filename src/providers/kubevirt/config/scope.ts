import type { ClusterName } from '../../../cloud/tenant-source.ts';
import type { StringMap } from '../../../kube/objects.ts';
import { annotationPolicy, type AnnotationPolicy } from './annotation-policy.ts';
import { ownershipLabel, type Config } from './config.ts';

export const CLUSTER_NAME_LABEL = 'cluster.x-k8s.io/cluster-name';
const ROLE_LABEL = 'cluster.x-k8s.io/role';

/** One tenant's share of the infra cluster: the config, with what follows from it and the cluster's name. */
export interface Scope {
  config: Config;
  namespace: string;
  cluster: ClusterName;
  /** On every mirror. It always holds `CLUSTER_NAME_LABEL`. */
  labels: StringMap;
  /** Picks the VMs that take traffic. */
  vmSelector: StringMap;
  annotationPolicy: AnnotationPolicy;
}

export function scopeOf(config: Config, namespace: string, cluster: ClusterName): Scope {
  const { infraID, infraLabels, loadBalancer } = config;
  const name = cluster.given ? cluster.name : (infraID ?? cluster.name);
  const ownership = infraID ? { [ownershipLabel(infraID)]: 'owned' } : undefined;
  const custom = Object.keys(loadBalancer.vmSelector).length > 0 ? loadBalancer.vmSelector : undefined;
  return {
    config,
    namespace,
    cluster,
    labels: { [CLUSTER_NAME_LABEL]: name, ...ownership, ...infraLabels },
    vmSelector: custom ?? ownership ?? { [CLUSTER_NAME_LABEL]: name, [ROLE_LABEL]: 'worker' },
    annotationPolicy: annotationPolicy(loadBalancer.annotations),
  };
}

/** Whether a VM's or VMI's labels give it to another cluster. One with no such label may be anyone's. */
export function isForeign(labels: StringMap = {}, { cluster, config: { infraID } }: Scope): boolean {
  const named = labels[CLUSTER_NAME_LABEL];
  if (cluster.given && named !== undefined && named !== cluster.name) return true;
  if (!infraID || labels[ownershipLabel(infraID)]) return false;
  return Object.keys(labels).some((key) => /^tenantcluster-.*-machine\.openshift\.io$/.test(key));
}
