import { canonicalCidr } from '../../../lib/ip.ts';
import type { Interface, Network, Vmi } from './resources.ts';

/** A network that a VMI declares, and how its guest is connected to it. */
export interface VmiNetwork {
  name: string;
  /**
   * The first four are bindings of the Pod network. `pod-passt` stands for slirp too, and `pod-plugin` for any other
   * binding plugin, such as OVN-Kubernetes' `l2bridge`. `multus-default` takes the Pod network's place in the Pod.
   */
  kind: 'pod-bridge' | 'pod-masquerade' | 'pod-passt' | 'pod-plugin' | 'multus-default' | 'multus';
  /** With masquerade, the ranges on the guest's side of the NAT. Nothing outside the launcher Pod can reach them. */
  natCidrs: string[] | undefined;
}

/** What KubeVirt gives a VMI that declares no network. */
const IMPLICIT_NETWORKS: Network[] = [{ name: 'default', pod: {} }];

const DEFAULT_NAT_CIDRS = { IPv4: '10.0.2.0/24', IPv6: 'fd10:0:2::/120' };

/** Thousands of VMIs are cached and most declare the same networks, so VMIs in a row share one list. */
let lastNetworks: { json: string; networks: readonly VmiNetwork[] } | undefined;

/**
 * The networks that are plugged in. The one named `default` comes first, because the Go provider gave Nodes the
 * addresses of that network alone. The Pod's network is next, and the rest keep their order.
 */
export function networksOf({ spec }: Vmi): readonly VmiNetwork[] {
  const rank = (network: VmiNetwork): number => (network.name === 'default' ? 0 : isPodNetwork(network) ? 1 : 2);
  const networks = (spec?.networks?.length ? spec.networks : IMPLICIT_NETWORKS)
    .flatMap((network) => {
      const device = spec?.domain?.devices?.interfaces?.find(({ name }) => name === network.name);
      return device?.state === 'absent' ? [] : describe(network, device);
    })
    .sort((a, b) => rank(a) - rank(b));
  const json = JSON.stringify(networks);
  if (lastNetworks?.json !== json) lastNetworks = { json, networks };
  return lastNetworks.networks;
}

/** Whether the launcher Pod has its own address on this network, so that a Service's selector reaches the VM. */
export function isPodNetwork({ kind }: VmiNetwork): boolean {
  return kind !== 'multus';
}

/** Whether the launcher image's tag is a KubeVirt version before 1.2, or undefined while the VMI names no image. */
export function hasOldLauncher({ status }: Vmi): boolean | undefined {
  const image = status?.launcherContainerImageVersion;
  return image ? /:v?(0\.\d+|1\.[01])\.\d[^/]*$/.test(image) : undefined;
}

function describe({ name, pod, multus }: Network, device: Interface | undefined): VmiNetwork {
  if (!pod) return { name, kind: multus?.default ? 'multus-default' : 'multus', natCidrs: undefined };
  if (!device?.masquerade) return { name, kind: podBindingOf(device), natCidrs: undefined };
  const natCidrs = [
    canonicalCidr(pod.vmNetworkCIDR ?? '') ?? DEFAULT_NAT_CIDRS.IPv4,
    canonicalCidr(pod.vmIPv6NetworkCIDR ?? '') ?? DEFAULT_NAT_CIDRS.IPv6,
  ];
  return { name, kind: 'pod-masquerade', natCidrs };
}

function podBindingOf(device: Interface | undefined): VmiNetwork['kind'] {
  if (device?.binding) return /passt|slirp/.test(device.binding.name) ? 'pod-passt' : 'pod-plugin';
  return (device?.passtBinding ?? device?.passt ?? device?.slirp) ? 'pod-passt' : 'pod-bridge';
}
