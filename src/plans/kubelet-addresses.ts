import type { Metadata, Node } from '../kube/objects.ts';
import { PROVIDER_ANNOTATION } from './service-claim.ts';

// A kubelet without `--cloud-provider=external` sets its Node's addresses every few seconds, and would undo ours. A kubelet
// with that flag may register an address too, but never updates it (kubernetes, pkg/kubelet/nodestatus/setters.go). No
// field of a Node says which kind it has, so the evidence is in `metadata.managedFields`.

type ManagedFields = NonNullable<Metadata['managedFields']>;

const INTERNAL_IP_FIELD = 'k:{"type":"InternalIP"}';
const OWNS_INTERNAL_IP = { 'f:status': { 'f:addresses': { [INTERNAL_IP_FIELD]: {} } } };

/** A Go provider's field manager is named after its binary, such as `kubevirt-cloud-controller-manager` or `cloudstack-ccm`. */
const GO_PROVIDER = /cloud-controller|cloud-provider|\bccm\b/;

/** The managedFields entries that this file reads, without the fields that it does not. */
export function addressEvidence({ metadata }: Node): ManagedFields {
  return (metadata.managedFields ?? []).flatMap((entry) => {
    const { manager = '' } = entry;
    if (ownsInternalIp(entry)) return { manager, fieldsV1: OWNS_INTERNAL_IP };
    return GO_PROVIDER.test(manager) ? { manager } : [];
  });
}

/** Whether the kubelet was the last to change the Node's InternalIP. The addresses that a Node is created with have no owner. */
export function kubeletWroteAddresses({ metadata }: Node): boolean {
  return metadata.managedFields?.some((entry) => entry.manager === 'kubelet' && ownsInternalIp(entry)) === true;
}

/** Whether the kubelet wrote the addresses last, or registered them for a Node that no cloud provider initialized. */
export function kubeletMayManageAddresses(node: Node): boolean {
  const isProviders = addressEvidence(node).length > 0 || Boolean(node.metadata.annotations?.[PROVIDER_ANNOTATION]);
  return kubeletWroteAddresses(node) || !isProviders;
}

function ownsInternalIp({ fieldsV1 }: ManagedFields[number]): boolean {
  const fields: Partial<typeof OWNS_INTERNAL_IP> | undefined = fieldsV1;
  return fields?.['f:status']?.['f:addresses']?.[INTERNAL_IP_FIELD] !== undefined;
}
