import type { Machine, NodeAddress } from '../cloud/machines.ts';
import type { Notice } from '../events/notice.ts';
import type { Node, StringMap } from '../kube/objects.ts';
import { canonicalIp, familyOf } from '../lib/ip.ts';
import { kubeletMayManageAddresses, kubeletWroteAddresses } from './kubelet-addresses.ts';
import { PROVIDER_ANNOTATION } from './service-claim.ts';

/** A kubelet with `--cloud-provider=external` puts its `--node-ip` here. */
export const PROVIDED_IP_ANNOTATION = 'alpha.kubernetes.io/provided-node-ip';

/** The addresses that we last wrote over someone else's. If the kubelet undoes them, we do not write the same ones again. */
export const WRITTEN_ADDRESSES_ANNOTATION = 'underkube.io/written-addresses';

export interface AddressPlan {
  /** The Node's new addresses, or undefined when they are to stay as they are. */
  addresses?: NodeAddress[];
  annotations?: StringMap;
  notice?: Notice;
}

export function ipsOfNode(node: Node): NodeAddress[] {
  return node.status?.addresses?.filter(isIp) ?? [];
}

/** What to do about a Node's addresses. `joining` says whether the Node still has the uninitialized taint. */
export function planAddresses(node: Node, machine: Machine, joining: boolean): AddressPlan {
  const current = ipsOfNode(node);
  const offered = machine.addresses.filter(isIp);
  const known = [...new Set([...offered.map(({ address }) => address), ...(machine.otherAddresses ?? [])])];
  const nodeIps = nodeIpsOf(node);
  if (known.length > 0 && nodeIps.some((ip) => !known.includes(ip))) return { notice: nodeIpMismatch(nodeIps, known) };

  const wanted = known.length > 0 ? withNodeIps(offered, nodeIps) : [];
  if (wanted.length === 0)
    return current.length === 0 && machine.state !== 'halted' ? { notice: noAddress(machine) } : {};
  const ips = nodeIps.length > 0 ? wanted : keepingFirst(wanted, joining ? [] : current, machine.preferredAddresses);
  const addresses = withNames(ips, node, machine);
  const isSameSet =
    addresses.length === node.status?.addresses?.length &&
    addresses.every((one) => node.status?.addresses?.some(equalTo(one)));
  const isSameOrder = firstOfEachType(ips).every((one) => firstOfEachType(current).some(equalTo(one)));
  if (isSameSet && isSameOrder) return {};
  const isExternal = joining || Boolean(node.metadata.annotations?.[PROVIDED_IP_ANNOTATION]);
  return isExternal || current.length === 0 ? { addresses } : besideKubelet(node, machine, addresses, known);
}

/**
 * Plans a change to addresses that the kubelet may be managing. Its addresses are left alone while the machine has them.
 * Otherwise we write ours once, since that is the only way to learn whether the kubelet still updates them.
 */
function besideKubelet(node: Node, machine: Machine, addresses: NodeAddress[], known: string[]): AddressPlan {
  const written = listOf(addresses.filter(isIp).map(({ address }) => address));
  const write = { addresses, annotations: { [WRITTEN_ADDRESSES_ANNOTATION]: written } };
  const { annotations } = node.metadata;
  if (!kubeletMayManageAddresses(node)) return annotations?.[PROVIDER_ANNOTATION] ? { addresses } : write;

  const current = ipsOfNode(node);
  const dead = current.map(({ address }) => canonicalIp(address) ?? address).filter((ip) => !known.includes(ip));
  const isOverruled = firstOfEachType(current).some((one) => !mayBeFirst(one, machine.preferredAddresses));
  if (machine.state === 'halted' || (dead.length === 0 && !isOverruled)) return {};
  if (!kubeletWroteAddresses(node) || annotations?.[WRITTEN_ADDRESSES_ANNOTATION] !== written) return write;
  return { notice: kubeletKeepsAddresses(current, written) };
}

function nodeIpsOf(node: Node): string[] {
  const provided = node.metadata.annotations?.[PROVIDED_IP_ANNOTATION]?.split(',').map((ip) => ip.trim()) ?? [];
  return [...new Set(provided.map((ip) => canonicalIp(ip) ?? ip))].filter((ip) => !['', '0.0.0.0', '::'].includes(ip));
}

/** As in Kubernetes' own providers, a `--node-ip` comes first and replaces the other addresses of its type. */
function withNodeIps(offered: NodeAddress[], nodeIps: string[]): NodeAddress[] {
  const first = nodeIps.flatMap((address) => {
    const published = offered.filter((one) => one.address === address);
    return published.length > 0 ? published : [{ type: 'InternalIP', address }];
  });
  return [...first, ...offered.filter(({ type }) => !first.some((one) => one.type === type))];
}

/**
 * Kubernetes and network plugins take a Node's first address of a type as its primary one. So that address stays first
 * while the machine has it, and is succeeded by one of the same IP family, unless the operator prefers others.
 */
function keepingFirst(wanted: NodeAddress[], current: NodeAddress[], preferred?: NodeAddress[]): NodeAddress[] {
  return firstOfEachType(wanted).flatMap((fallback) => {
    const ofType = wanted.filter(({ type }) => type === fallback.type);
    const eligible = ofType.filter((one) => mayBeFirst(one, preferred));
    const was = current.find(({ type }) => type === fallback.type);
    const first = (was && (eligible.find(equalTo(was)) ?? eligible.find(ofSameFamily(was)))) ?? eligible[0] ?? fallback;
    return [first, ...ofType.filter((one) => one !== first)];
  });
}

function mayBeFirst(address: NodeAddress, preferred: NodeAddress[] = []): boolean {
  return !preferred.some(({ type }) => type === address.type) || preferred.some(equalTo(address));
}

/** Adds the machine's host and DNS names, and keeps the Node's own names of every other type. */
function withNames(ips: NodeAddress[], node: Node, machine: Machine): NodeAddress[] {
  const names = machine.addresses.filter((one) => !isIp(one));
  const kept = node.status?.addresses?.filter((one) => !isIp(one) && !names.some(({ type }) => type === one.type));
  return [...ips, ...names, ...(kept ?? [])];
}

function firstOfEachType(addresses: NodeAddress[]): NodeAddress[] {
  return addresses.filter((one) => addresses.find(({ type }) => type === one.type) === one);
}

function isIp({ type }: NodeAddress): boolean {
  return type === 'InternalIP' || type === 'ExternalIP';
}

function equalTo(one: NodeAddress): (other: NodeAddress) => boolean {
  return (other) => one.type === other.type && one.address === other.address;
}

function ofSameFamily(one: NodeAddress): (other: NodeAddress) => boolean {
  return (other) => familyOf(one.address) === familyOf(other.address);
}

function listOf(ips: string[]): string {
  return ips.toSorted().join(', ');
}

function nodeIpMismatch(provided: string[], known: string[]): Notice {
  return {
    reason: 'NodeIPMismatch',
    message: `The kubelet's --node-ip is ${provided.join(', ')}, but its machine has ${listOf(known)}. Correct or remove --node-ip.`,
  };
}

function noAddress({ whyNoAddress = "Check the machine's network interfaces." }: Machine): Notice {
  return {
    reason: 'NoNodeAddress',
    message: `The Node has no IP address yet, and gets one as soon as its machine reports it. ${whyNoAddress}`,
  };
}

function kubeletKeepsAddresses(current: NodeAddress[], written: string): Notice {
  return {
    reason: 'KubeletKeepsAddresses',
    message:
      `The kubelet replaced the machine's addresses (${written}) with ${listOf(current.map(({ address }) => address))}, ` +
      'which are left as they are. Run the kubelet with --cloud-provider=external, or correct its --node-ip.',
  };
}
