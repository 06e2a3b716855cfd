import { hasAll } from '../../../kube/labels.ts';
import { firstDnsLabel } from '../../../kube/names.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import type { NodeAddress } from '../../../cloud/machines.ts';
import { MACHINE_LABELS } from '../../../plans/node.ts';
import { endpointAddresses, hasPodNetwork, nodeAddresses, reportedAddresses } from './addresses.ts';
import type { Vmi } from './resources.ts';
import { isForeign, type Scope } from '../config/scope.ts';

/** What we keep of a VirtualMachine. */
export interface VmRecord {
  metadata: { name: string; uid: string; resourceVersion: string };
  foreign: boolean;
  /** Whether its own labels match the VM selector. */
  selected: boolean;
}

/** What we keep of a VirtualMachineInstance. */
export interface VmiRecord extends VmRecord {
  hostname: string;
  halted: boolean;
  /** Whether it can take traffic now. */
  ready: boolean;
  host: string | undefined;
  instanceType: string | undefined;
  zone: string | undefined;
  region: string | undefined;
  addresses: NodeAddress[];
  otherAddresses: string[] | undefined;
  hasPodNetwork: boolean;
  endpoints: string[];
  /** It reports addresses, and a slice may hold none of them. */
  untrusted: boolean;
}

/** `Unknown` is not among them: the host is out of touch, and the guest may well be running. */
const HALTED_PHASES = ['Pending', 'Scheduling', 'Scheduled', 'Succeeded', 'Failed'];

export function isVmiRecord(machine: VmRecord | undefined): machine is VmiRecord {
  return machine !== undefined && 'hostname' in machine;
}

export function vmRecordOf({ metadata: { name, uid, resourceVersion, labels } }: KubeObject, scope: Scope): VmRecord {
  const foreign = isForeign(labels, scope);
  return { metadata: { name, uid, resourceVersion }, foreign, selected: !foreign && hasAll(labels, scope.vmSelector) };
}

export function vmiRecordOf(vmi: Vmi, scope: Scope): VmiRecord {
  const { metadata, foreign, selected } = vmRecordOf(vmi, scope);
  const { labels = {}, annotations = {} } = vmi.metadata;
  const { phase = '', nodeName, conditions = [], migrationState } = vmi.status ?? {};
  const reported = reportedAddresses(vmi);
  const addresses = nodeAddresses(reported, scope.config.instancesV2.addresses);
  const endpoints = endpointAddresses(vmi, reported, scope.config.loadBalancer.endpointCIDRs);
  const others = reported.map(({ ip }) => ip).filter((ip) => !addresses.some(({ address }) => address === ip));
  const unready = conditions.some(({ type, status }) => type === 'Ready' && status === 'False');
  // Dropping a VM while it migrates would reset its connections.
  const migrating = migrationState !== undefined && !migrationState.completed;
  return {
    metadata,
    foreign,
    selected,
    // KubeVirt's own rule for a guest that is given no hostname.
    hostname: vmi.spec?.hostname || firstDnsLabel(metadata.name).slice(0, 63),
    halted: HALTED_PHASES.includes(phase),
    ready: phase === 'Running' && (!unready || migrating),
    host: nodeName,
    instanceType: annotations['kubevirt.io/instancetype-name'] ?? annotations['kubevirt.io/cluster-instancetype-name'],
    zone: labels[MACHINE_LABELS.zone[0]],
    region: labels[MACHINE_LABELS.region[0]],
    // A copy is exactly as long as it needs to be, where a list that was built up has room for seventeen.
    addresses: addresses.slice(),
    otherAddresses: others.length > 0 ? others.slice() : undefined,
    hasPodNetwork: hasPodNetwork(vmi),
    endpoints: endpoints.slice(),
    untrusted:
      endpoints.length === 0 &&
      reported.some(({ network }) => network !== undefined) &&
      !vmi.spec?.networks?.some(({ pod }) => pod),
  };
}
