import type { Removable } from '../../../cloud/provider.ts';
import { hasCode } from '../../../kube/api-error.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { selectorOf } from '../../../kube/labels.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import type { Resource } from '../../../kube/resources.ts';
import { SECRETS } from '../../../kube/secret-kubeconfig.ts';
import { UsageError } from '../../../lib/errors.ts';
import { ownershipLabel } from '../config/config.ts';
import type { Scope } from '../config/scope.ts';
import { VMS } from '../infra/resources.ts';

const DATA_VOLUMES: Resource<KubeObject> = { group: 'cdi.kubevirt.io', version: 'v1beta1', plural: 'datavolumes' };

/** What OpenShift's installer and machine controller labelled. VMs come first, since a VM makes its DataVolumes again. */
export function machineResources(
  client: KubeClient,
  { config, namespace, cluster }: Scope,
): (() => Promise<Removable[]>)[] {
  const { infraID } = config;
  if (!infraID) {
    throw new UsageError([
      "--include-machines: needs infraID in the cloud config, which names OpenShift's ownership label",
    ]);
  }
  // The name that was typed must be the one that is destroyed, whichever config was at hand.
  if (cluster.name !== infraID) {
    throw new UsageError([`--cluster-name: with --include-machines, expected the cloud config's infraID, ${infraID}`]);
  }
  // Metadata alone, so that no Secret's data is ever sent to us.
  const query = { labelSelector: selectorOf({ [ownershipLabel(infraID)]: 'owned' }), metadataOnly: true };
  const list = async (kind: string, resource: Resource<KubeObject>): Promise<Removable[]> => {
    const api = client.api(resource, namespace);
    return (await api.list(query)).map(({ metadata }) => ({
      description: `${kind} ${namespace}/${metadata.name}`,
      remove: () => api.delete(metadata),
    }));
  };
  const noneWithoutCdi = (error: unknown): Removable[] => {
    if (!hasCode(error, 404)) throw error;
    return [];
  };
  return [
    () => list('VirtualMachine', VMS),
    () => list('DataVolume', DATA_VOLUMES).catch(noneWithoutCdi),
    () => list('Secret', SECRETS),
  ];
}
