import type { KubeObject } from '../../../kube/objects.ts';
import type { Resource } from '../../../kube/resources.ts';

/** The fields of a VirtualMachineInstance that we read. */
export interface Vmi extends KubeObject {
  spec?: {
    hostname?: string;
    networks?: { name: string; pod?: object; multus?: { default?: boolean } }[];
  };
  status?: {
    phase?: string;
    nodeName?: string;
    interfaces?: { name?: string; ipAddress?: string; ipAddresses?: string[] }[];
    conditions?: { type: string; status: string }[];
    migrationState?: { completed?: boolean };
  };
}

export const VMIS: Resource<Vmi> = { group: 'kubevirt.io', version: 'v1', plural: 'virtualmachineinstances' };
export const VMS: Resource<KubeObject> = { group: 'kubevirt.io', version: 'v1', plural: 'virtualmachines' };
