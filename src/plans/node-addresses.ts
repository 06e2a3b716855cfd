import type { Machine, NodeAddress } from '../cloud/machines.ts';
import type { Notice } from '../events/notice.ts';
import type { Metadata, Node } from '../kube/objects.ts';
import { canonicalIp } from '../lib/ip.ts';
import { PROVIDER_ANNOTATION } from './service-claim.ts';

export const PROVIDED_IP_ANNOTATION = 'alpha.kubernetes.io/provided-node-ip';

type ManagedFields = NonNullable<Metadata['managedFields']>;

const INTERNAL_IP_FIELD = 'k:{"type":"InternalIP"}';
const OWNS_INTERNAL_IP = { 'f:status': { 'f:addresses': { [INTERNAL_IP_FIELD]: {} } } };

/** The managedFields entries that own the Node's InternalIP, without their other fields. */
export function addressWriters({ metadata }: Node): ManagedFields {
  return (metadata.managedFields ?? [])
    .filter(({ fieldsV1 }) => {
      const fields: Partial<typeof OWNS_INTERNAL_IP> | undefined = fieldsV1;
      return fields?.['f:status']?.['f:addresses']?.[INTERNAL_IP_FIELD];
    })
    .map(({ manager }) => ({ manager, fieldsV1: OWNS_INTERNAL_IP }));
}

/**
 * A kubelet without `--cloud-provider=external` sets its own addresses and would undo ours. No field says how a kubelet
 * runs, so this goes by who wrote the addresses last, and else by whether a provider initialized the Node.
 */
export function kubeletManagesAddresses(node: Node): boolean {
  const { annotations } = node.metadata;
  if (annotations?.[PROVIDED_IP_ANNOTATION] || !node.status?.addresses?.some(isIp)) return false;
  const writers = addressWriters(node);
  return writers.length > 0
    ? writers.some(({ manager }) => manager === 'kubelet')
    : !annotations?.[PROVIDER_ANNOTATION];
}

/** The Node's new addresses, none when it is right already, or why its kubelet's `--node-ip` cannot be honoured. */
export function planAddresses(node: Node, machine: Machine): { addresses?: NodeAddress[]; mismatch?: Notice } {
  const current = node.status?.addresses ?? [];
  const offered = machine.addresses.filter(isIp);
  const known = [...offered.map(({ address }) => address), ...(machine.otherAddresses ?? [])];
  const provided = node.metadata.annotations?.[PROVIDED_IP_ANNOTATION]?.split(',').map((ip) => ip.trim()) ?? [];
  const pinned = [...new Set(provided.map((ip) => canonicalIp(ip) ?? ip))].filter(
    (ip) => !['', '0.0.0.0', '::'].includes(ip),
  );
  if (known.length === 0) return {};
  if (pinned.some((ip) => !known.includes(ip))) return { mismatch: nodeIpMismatch(pinned, known) };

  // As in Kubernetes' own providers, a `--node-ip` replaces the other addresses of its type.
  const first = pinned.flatMap((address) => {
    const published = offered.filter((one) => one.address === address);
    return published.length > 0 ? published : [{ type: 'InternalIP', address }];
  });
  const ips = [...first, ...offered.filter(({ type }) => !first.some((one) => one.type === type))];
  if (ips.length === 0) return {};
  const names = machine.addresses.filter((one) => !isIp(one));
  const kept = current.filter((one) => !isIp(one) && !names.some(({ type }) => type === one.type));
  const addresses = [...ips, ...names, ...kept];
  // The first address is the Node's primary one, so a mere change of order is not followed.
  const same = addresses.length === current.length && addresses.every((one) => current.some(equalTo(one)));
  return same ? {} : { addresses };
}

function isIp({ type }: NodeAddress): boolean {
  return type === 'InternalIP' || type === 'ExternalIP';
}

function equalTo(one: NodeAddress): (other: NodeAddress) => boolean {
  return (other) => one.type === other.type && one.address === other.address;
}

function nodeIpMismatch(provided: string[], known: string[]): Notice {
  return {
    reason: 'NodeIPMismatch',
    message:
      `The kubelet's --node-ip is ${provided.join(', ')}, but its machine has ${known.toSorted().join(', ')}. ` +
      'Correct or remove --node-ip.',
  };
}
