import type { KubeObject } from '../../../kube/objects.ts';
import type { Resource } from '../../../kube/resources.ts';

export interface Network {
  name: string;
  pod?: { vmNetworkCIDR?: string; vmIPv6NetworkCIDR?: string };
  multus?: { default?: boolean };
}

/** How the guest is connected to the network of the same name. An interface that names no binding is bridged. */
export interface Interface {
  name: string;
  /** `absent` while the interface is being unplugged. */
  state?: string;
  masquerade?: object;
  passtBinding?: object;
  passt?: object;
  slirp?: object;
  /** A binding plugin. */
  binding?: { name: string };
}

/** The fields of a VirtualMachineInstance that we read. */
export interface Vmi extends KubeObject {
  spec?: {
    hostname?: string;
    networks?: Network[];
    domain?: { devices?: { interfaces?: Interface[] } };
  };
  status?: {
    phase?: string;
    nodeName?: string;
    launcherContainerImageVersion?: string;
    interfaces?: { name?: string; ipAddress?: string; ipAddresses?: string[] }[];
    conditions?: { type: string; status: string }[];
    migrationState?: { completed?: boolean };
  };
}

export const VMIS: Resource<Vmi> = { group: 'kubevirt.io', version: 'v1', plural: 'virtualmachineinstances' };
export const VMS: Resource<KubeObject> = { group: 'kubevirt.io', version: 'v1', plural: 'virtualmachines' };
