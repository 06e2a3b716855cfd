import type { Machine, NodeAddress } from '../../../cloud/machines.ts';
import type { Node } from '../../../kube/objects.ts';
import { familyOf } from '../../../lib/ip.ts';
import { addressEvidence } from '../../../plans/kubelet-addresses.ts';
import { ipsOfNode } from '../../../plans/node-addresses.ts';
import { hasTaint, UNINITIALIZED_TAINT } from '../../../plans/node.ts';
import { PROVIDER_ANNOTATION } from '../../../plans/service-claim.ts';
import type { VmiRecord } from '../infra/vmi.ts';
import {
  preferredAddresses,
  publishedAddresses,
  type AddressSettings,
  type NetworkAddress,
} from './published-addresses.ts';
import { recallAddresses } from './recall.ts';

type Addresses = Pick<Machine, 'addresses' | 'otherAddresses' | 'preferredAddresses' | 'whyNoAddress'>;

/** How long a new Node or a new VMI is given to report an address on its first network. Some networks never have one. */
const FIRST_NETWORK_WAIT_MS = 10 * 60_000;

const BLANK_REPORT =
  'Check that the guest has an address and runs the QEMU guest agent, and check instancesV2.addresses in the cloud config.';

/** The addresses that a VMI offers to its Node. */
export function addressesForNode(node: Node, vmi: VmiRecord, settings: AddressSettings, now = Date.now()): Addresses {
  const otherAddresses = vmi.addresses.map(({ ip }) => ip);
  // The addresses of a Node that is joining are its kubelet's guess, and no record of what the VMI has reported.
  const listed = hasTaint(node, UNINITIALIZED_TAINT) ? [] : ipsOfNode(node);
  if (publishedAddresses(vmi.addresses, settings).length === 0) {
    return { addresses: listed, otherAddresses, whyNoAddress: BLANK_REPORT };
  }
  const awaited = awaitedNetwork(node, listed, vmi, settings, now);
  if (awaited && !vmi.addresses.some(({ network }) => network === awaited)) {
    const whyNoAddress = `Its first address is to come from the network ${awaited}. ${BLANK_REPORT}`;
    return { addresses: [], otherAddresses, whyNoAddress };
  }
  const known = [...vmi.addresses, ...stillOwned(recallAddresses(listed, vmi, settings), listed, vmi, now)];
  const all = vmi.networks.flatMap(({ name }) =>
    known.filter(({ network }) => network === name).sort((a, b) => familyOf(a.ip).localeCompare(familyOf(b.ip))),
  );
  return {
    addresses: publishedAddresses(all, settings),
    otherAddresses,
    preferredAddresses: preferredAddresses(all, awaited ? { ...settings, internal: [awaited] } : settings),
  };
}

/**
 * The network from which a new Node has yet to get its first address. That address then stays first, so the Node waits
 * for it. With an order that the operator has set, the Node need not wait, because it is reordered later.
 */
function awaitedNetwork(
  node: Node,
  [primary]: NodeAddress[],
  vmi: VmiRecord,
  settings: AddressSettings,
  now: number,
): string | undefined {
  const { creationTimestamp, annotations } = node.metadata;
  const age = creationTimestamp ? now - Date.parse(creationTimestamp) : 0;
  if (settings.internal.length > 0 || age >= FIRST_NETWORK_WAIT_MS) return undefined;
  const first = vmi.networks.find(({ name }) => !settings.external.includes(name))?.name;
  // If we initialized the Node during a blank report, it may still have the address that its kubelet registered.
  const isAsRegistered = annotations?.[PROVIDER_ANNOTATION] !== undefined && addressEvidence(node).length === 0;
  const isElsewhere = vmi.addresses.some(({ ip, network = first }) => ip === primary?.address && network !== first);
  return !primary || (isAsRegistered && isElsewhere) ? first : undefined;
}

/**
 * If we saw a VMI being created, we know all that it has reported, and the Node's other addresses are an earlier VMI's.
 * Those of the Node's first network stay while the guest boots, or else another network's address would become the first.
 */
function stillOwned(
  recalled: NetworkAddress[],
  [primary]: NodeAddress[],
  vmi: VmiRecord,
  now: number,
): NetworkAddress[] {
  if (vmi.createdAt === undefined) return recalled;
  const first = recalled.find(({ ip }) => ip === primary?.address);
  if (now - vmi.createdAt < FIRST_NETWORK_WAIT_MS) return recalled.filter(({ network }) => network === first?.network);
  return first && vmi.formerAddresses?.includes(first.ip) ? [first] : [];
}
