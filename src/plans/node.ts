import type { Machine, NodeAddress } from '../cloud/machines.ts';
import type { Notice } from '../events/notice.ts';
import { isLabelValue } from '../kube/names.ts';
import type { Node, StringMap } from '../kube/objects.ts';
import { kubeletManagesAddresses, planAddresses } from './node-addresses.ts';
import { PROVIDER_ANNOTATION } from './service-claim.ts';

export const UNINITIALIZED_TAINT = 'node.cloudprovider.kubernetes.io/uninitialized';
export const SHUTDOWN_TAINT = 'node.cloudprovider.kubernetes.io/shutdown';

/**
 * The labels that describe a machine, each followed by its beta form. NodeRestriction lets a kubelet set these six. If
 * the webhook added any other, the API server would refuse the kubelet's Node.
 */
export const MACHINE_LABELS = {
  zone: ['topology.kubernetes.io/zone', 'failure-domain.beta.kubernetes.io/zone'],
  region: ['topology.kubernetes.io/region', 'failure-domain.beta.kubernetes.io/region'],
  instanceType: ['node.kubernetes.io/instance-type', 'beta.kubernetes.io/instance-type'],
} as const;

export type Taint = NonNullable<NonNullable<Node['spec']>['taints']>[number];

/** What differs between a Node and its machine. Lists are whole; maps hold only what changes. */
export interface NodeChange {
  providerID?: string;
  taints?: Taint[];
  labels?: StringMap;
  annotations?: StringMap;
  addresses?: NodeAddress[];
}

export function hasTaint(node: Node, key: string): boolean {
  return node.spec?.taints?.some((taint) => taint.key === key) === true;
}

export function isReady(node: Node): boolean {
  return node.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') === true;
}

/** What a Node should be, given its machine. The webhook and the controller both apply it, so they cannot disagree. */
export function planNode(node: Node, machine: Machine, provider: string): { change: NodeChange; notices: Notice[] } {
  const joining = hasTaint(node, UNINITIALIZED_TAINT);
  const { addresses, mismatch } = joining || !kubeletManagesAddresses(node) ? planAddresses(node, machine) : {};
  const notices = [...(mismatch ? [mismatch] : []), ...(machine.notices ?? [])];
  // A machine that lacks the kubelet's address may be the wrong one, and a providerID can never be corrected.
  if (joining && mismatch) return { change: {}, notices };

  const change: NodeChange = addresses ? { addresses } : {};
  const labels = planLabels(node, machine, joining, notices);
  if (labels.length > 0) change.labels = Object.fromEntries(labels);
  const annotations = Object.entries({ ...machine.annotations, ...(joining && { [PROVIDER_ANNOTATION]: provider }) });
  const missing = annotations.filter(([key]) => node.metadata.annotations?.[key] === undefined);
  if (missing.length > 0) change.annotations = Object.fromEntries(missing);
  if (joining) change.taints = node.spec?.taints?.filter(({ key }) => key !== UNINITIALIZED_TAINT);
  if (joining && !node.spec?.providerID) change.providerID = machine.providerID;
  return { change, notices };
}

function planLabels(node: Node, machine: Machine, joining: boolean, notices: Notice[]): [string, string][] {
  const current = node.metadata.labels ?? {};
  return (['zone', 'region', 'instanceType'] as const).flatMap((fact) => {
    const keys = MACHINE_LABELS[fact];
    const pinned = fact !== 'instanceType' && machine.topologyIsPinned && !joining;
    const value = machine[fact];
    if (!value) return [];
    const kept = (pinned && current[keys[0]]) || value;
    if (isLabelValue(value))
      return keys.filter((key) => current[key] !== kept).map((key): [string, string] => [key, kept]);
    // An invalid value from the webhook would make the API server refuse the Node.
    notices.push({
      reason: 'InvalidLabelValue',
      message: `${keys[0]} is not set, because "${value}" is not a valid label value. Rename it in the infra.`,
    });
    return [];
  });
}
