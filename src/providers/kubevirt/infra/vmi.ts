import { hasAll } from '../../../kube/labels.ts';
import { firstDnsLabel } from '../../../kube/names.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import { MACHINE_LABELS } from '../../../plans/node.ts';
import { CLUSTER_NAME_LABEL, isForeign, type Scope } from '../config/scope.ts';
import { addressesOf, endpointsOf, type VmiAddress } from './addresses.ts';
import { hasOldLauncher, isPodNetwork, networksOf, type VmiNetwork } from './networks.ts';
import type { Vmi } from './resources.ts';

/** What we keep of a VirtualMachine. */
export interface VmRecord {
  metadata: { name: string; uid: string; resourceVersion: string };
  /** Whether its labels say that it belongs to another tenant cluster. */
  foreign: boolean;
  /** Whether its own labels match the selector of the VMs that take a load balancer's traffic. */
  selected: boolean;
}

/** What we keep of a VirtualMachineInstance. */
export interface VmiRecord extends VmRecord {
  /** Whether its labels say that it belongs to this tenant cluster, in whatever role. */
  isMember: boolean;
  hostname: string;
  /** Whether the guest is known not to be running. */
  halted: boolean;
  /** Whether the VMI can take traffic now. */
  ready: boolean;
  /** The infra Node that runs the VMI. */
  host: string | undefined;
  instanceType: string | undefined;
  zone: string | undefined;
  region: string | undefined;
  /** The declared networks, in the order in which a Node lists their addresses. */
  networks: readonly VmiNetwork[];
  /** What the VMI reports now, and its last addresses on each network whose report is blank or bogus. */
  addresses: VmiAddress[];
  /** The last few addresses that we saw this VMI give up, on a network where it went on reporting others. */
  formerAddresses: string[] | undefined;
  /** When we saw the VMI being created. It is undefined for an older VMI, whose earlier reports we do not know. */
  createdAt: number | undefined;
  /** Whether the launcher is older than KubeVirt 1.2. It is kept because a migration briefly clears the version. */
  hasOldLauncher: boolean;
  /** Whether the VM is reached at its launcher Pod's address, so that a Service's selector works. */
  hasPodNetwork: boolean;
  /** Whether the VM is on a network that ignores our EndpointSlices, such as an OVN-Kubernetes primary user-defined one. */
  needsSelector: boolean;
  /** The addresses that may enter an EndpointSlice: the first of each IP family. */
  endpoints: string[];
  /** The addresses that are not in `endpoints` only because the guest could have chosen them. None is behind masquerade. */
  untrustedAddresses: string[] | undefined;
  /** Whether the VMI reports addresses, and an EndpointSlice may hold none of them. */
  untrusted: boolean;
}

const MAX_FORMER_ADDRESSES = 8;

/** The phase `Unknown` is not listed, because it means that the host is out of touch. The guest may well be running. */
const HALTED_PHASES = ['Pending', 'Scheduling', 'Scheduled', 'Succeeded', 'Failed'];

export function isVmiRecord(machine: VmRecord | undefined): machine is VmiRecord {
  return machine !== undefined && 'hostname' in machine;
}

export function vmRecordOf({ metadata: { name, uid, resourceVersion, labels } }: KubeObject, scope: Scope): VmRecord {
  const foreign = isForeign(labels, scope);
  return { metadata: { name, uid, resourceVersion }, foreign, selected: !foreign && hasAll(labels, scope.vmSelector) };
}

/** `previous` is the last record of the same VMI. Without one, `isNew` says whether the VMI has only just been created. */
export function vmiRecordOf(vmi: Vmi, scope: Scope, previous?: VmiRecord, isNew = false): VmiRecord {
  const { metadata, foreign, selected } = vmRecordOf(vmi, scope);
  const { labels = {}, annotations = {} } = vmi.metadata;
  const { phase = '', nodeName } = vmi.status ?? {};
  const halted = HALTED_PHASES.includes(phase);
  const isOld = hasOldLauncher(vmi) ?? previous?.hasOldLauncher ?? false;
  const networks = networksOf(vmi);
  const addresses = addressesOf(vmi, networks, isOld, halted ? undefined : previous);
  const { endpoints, untrusted } = endpointsOf(addresses, networks, scope.config.loadBalancer.endpointCIDRs);
  return {
    metadata,
    foreign,
    selected,
    isMember: labels[CLUSTER_NAME_LABEL] === scope.labels[CLUSTER_NAME_LABEL],
    // This is KubeVirt's own rule for a guest that is given no hostname.
    hostname: vmi.spec?.hostname || firstDnsLabel(metadata.name).slice(0, 63),
    halted,
    ready: isReady(vmi),
    host: nodeName,
    instanceType: annotations['kubevirt.io/instancetype-name'] ?? annotations['kubevirt.io/cluster-instancetype-name'],
    zone: labels[MACHINE_LABELS.zone[0]],
    region: labels[MACHINE_LABELS.region[0]],
    networks,
    // V8 gives a list that was built up room for seventeen items. A copy takes only the memory that it needs.
    addresses: addresses.slice(),
    formerAddresses: previous && formerAddresses(previous, addresses),
    createdAt: isNew && !previous ? Date.now() : previous?.createdAt,
    hasOldLauncher: isOld,
    hasPodNetwork: networks.some(isPodNetwork),
    needsSelector: networks.some(({ kind }) => kind === 'pod-plugin'),
    endpoints: endpoints.slice(),
    untrustedAddresses: untrusted.length > 0 ? untrusted.slice() : undefined,
    untrusted: endpoints.length === 0 && untrusted.length > 0,
  };
}

function isReady({ status: { phase, conditions = [], migrationState } = {} }: Vmi): boolean {
  const isUnready = conditions.some(({ type, status }) => type === 'Ready' && status === 'False');
  // Taking a VM out of a load balancer while it migrates would reset its connections.
  const isMigrating = migrationState !== undefined && !migrationState.completed;
  return phase === 'Running' && (!isUnready || isMigrating);
}

function formerAddresses(previous: VmiRecord, current: VmiAddress[]): string[] | undefined {
  const isReporting = ({ network }: VmiAddress): boolean =>
    network !== undefined && current.some((one) => one.network === network);
  const had = previous.addresses.filter(isReporting).map(({ ip }) => ip);
  const former = [...(previous.formerAddresses ?? []), ...had].filter((ip) => !current.some((one) => one.ip === ip));
  return former.length > 0 ? former.slice(-MAX_FORMER_ADDRESSES) : undefined;
}
