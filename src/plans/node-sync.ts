import type { Machine, Machines } from '../cloud/machines.ts';
import type { Cloud, Controllers } from '../cloud/provider.ts';
import type { Notice } from '../events/notice.ts';
import type { Node } from '../kube/objects.ts';
import { hasTaint, isReady, planNode, SHUTDOWN_TAINT, UNINITIALIZED_TAINT, type NodeChange } from './node.ts';

// What the two Node controllers do about one Node. The controller carries this plan out, and `doctor` and `status` show it.

export interface NodeSync {
  change: NodeChange;
  /** Whether the change lifts the uninitialized taint. */
  initializes: boolean;
  /** Whether the change adds the shutdown taint. */
  halts: boolean;
  /** Whether the Node is to be deleted, provided that the scope is confirmed and a live read agrees. */
  deletes: boolean;
  notices: Notice[];
}

export const FOREIGN_PROVIDER_ID: Notice = {
  reason: 'ForeignProviderID',
  message:
    "The Node's providerID is not this cloud's, so the Node is left alone. If it does run here, check the kubelet's --provider-id.",
};

export const NO_PROVIDER_ID: Notice = {
  reason: 'NoProviderID',
  message:
    'The Node joined with no providerID and did not ask for one, so it is never changed or deleted. ' +
    'Run its kubelet with --cloud-provider=external and let it join again, or set spec.providerID.',
};

export function machineNotFound(scope: string): Notice {
  return {
    reason: 'MachineNotFound',
    message: `No machine in ${scope} matches the Node. Check the cloud config and the Node's name or providerID, or delete the Node if its machine is gone.`,
  };
}

/**
 * Whose a Node is. A `foreign` one has another cloud's providerID. An `unmanaged` one has neither a providerID nor the
 * uninitialized taint, so it could be running anywhere. We change only a Node that is `ours`.
 */
export function ownershipOf(node: Node, machines: Pick<Machines, 'owns'>): 'ours' | 'foreign' | 'unmanaged' {
  const providerID = node.spec?.providerID;
  if (providerID) return machines.owns(providerID) ? 'ours' : 'foreign';
  return hasTaint(node, UNINITIALIZED_TAINT) ? 'ours' : 'unmanaged';
}

/** Whether the controllers need to look up this Node's machine. */
export function needsMachine(node: Node, machines: Pick<Machines, 'owns'>): boolean {
  return !node.metadata.deletionTimestamp && ownershipOf(node, machines) === 'ours';
}

/** `machine` is undefined when the Node has none, or when it does not need one. */
export function planNodeSync(
  node: Node,
  machine: Machine | undefined,
  cloud: Pick<Cloud, 'name' | 'scope'> & { machines: Pick<Machines, 'owns'> },
  controllers: Controllers,
): NodeSync {
  const sync: NodeSync = { change: {}, initializes: false, halts: false, deletes: false, notices: [] };
  if (node.metadata.deletionTimestamp) return sync;
  const isJoining = hasTaint(node, UNINITIALIZED_TAINT);
  const ownership = ownershipOf(node, cloud.machines);
  if (ownership === 'foreign') return { ...sync, notices: isJoining ? [FOREIGN_PROVIDER_ID] : [] };
  if (ownership === 'unmanaged') {
    return { ...sync, notices: controllers.nodeLifecycle && !isReady(node) ? [NO_PROVIDER_ID] : [] };
  }

  if (!machine && isJoining) sync.notices = [machineNotFound(cloud.scope)];
  if (machine && controllers.nodes) {
    ({ change: sync.change, notices: sync.notices } = planNode(node, machine, cloud.name));
    sync.initializes = sync.change.taints !== undefined;
  }
  if (!controllers.nodeLifecycle || !node.spec?.providerID) return sync;

  const taints = sync.change.taints ?? node.spec.taints ?? [];
  const isTainted = hasTaint(node, SHUTDOWN_TAINT);
  sync.deletes = !machine && !isReady(node);
  sync.halts = machine?.state === 'halted' && !isReady(node) && !isTainted;
  if (sync.halts) sync.change.taints = [...taints, { key: SHUTDOWN_TAINT, effect: 'NoSchedule' }];
  if (isReady(node) && isTainted) sync.change.taints = taints.filter(({ key }) => key !== SHUTDOWN_TAINT);
  return sync;
}
