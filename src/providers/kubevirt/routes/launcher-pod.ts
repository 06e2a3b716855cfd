import type { Pod } from '../../../kube/objects.ts';
import type { Versioned } from '../../../kube/watch-cache.ts';
import { canonicalIp } from '../../../lib/ip.ts';

/** What we keep of the Pod that runs a VMI. A VMI has two of them while it migrates. */
export interface LauncherPod extends Versioned {
  metadata: { name: string; uid: string; resourceVersion: string };
  vmi: string;
  host: string | undefined;
  addresses: string[];
  isReady: boolean;
  isTerminating: boolean;
}

/** Returns undefined for a Pod that runs no VMI, or that Kubernetes would leave out of a Service's endpoints. */
export function launcherPodOf({ metadata, spec, status }: Pod): LauncherPod | undefined {
  const { name, uid, resourceVersion, ownerReferences, annotations, deletionTimestamp } = metadata;
  const owner = ownerReferences?.find(({ kind }) => kind === 'VirtualMachineInstance');
  const vmi = owner?.name ?? annotations?.['kubevirt.io/domain'];
  const ips = status?.podIPs?.map(({ ip }) => ip) ?? [status?.podIP ?? ''];
  const addresses = ips.flatMap((ip) => canonicalIp(ip) ?? []);
  if (!vmi || addresses.length === 0 || status?.phase === 'Succeeded' || status?.phase === 'Failed') return undefined;
  return {
    metadata: { name, uid, resourceVersion },
    vmi,
    host: spec?.nodeName,
    addresses,
    isReady:
      status?.conditions?.some((condition) => condition.type === 'Ready' && condition.status === 'True') === true,
    isTerminating: deletionTimestamp !== undefined,
  };
}
