import type { Machine, NodeAddress } from '../cloud/machines.ts';
import type { Notice } from '../events/notice.ts';
import { isLabelValue } from '../kube/names.ts';
import type { Node, StringMap } from '../kube/objects.ts';
import { planAddresses } from './node-addresses.ts';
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

/** The changes that make a Node agree with its machine. A list replaces the Node's, and a map holds only the keys that change. */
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

/** A Node's zone, region or instance type, from its label or else from that label's beta form. */
export function labelOf({ metadata: { labels } }: Node, fact: keyof typeof MACHINE_LABELS): string | undefined {
  const [key, beta] = MACHINE_LABELS[fact];
  return labels?.[key] || labels?.[beta];
}

export function isReady(node: Node): boolean {
  return node.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') === true;
}

/** Plans a Node's changes from its machine. The webhook and the controller both apply this plan, so they cannot disagree. */
export function planNode(node: Node, machine: Machine, provider: string): { change: NodeChange; notices: Notice[] } {
  const joining = hasTaint(node, UNINITIALIZED_TAINT);
  const { addresses, annotations: written, notice } = planAddresses(node, machine, joining);
  const notices = [...(notice ? [notice] : []), ...(machine.notices ?? [])];
  // A machine that lacks the kubelet's address may be the wrong one, and a providerID can never be corrected.
  if (joining && notice?.reason === 'NodeIPMismatch') return { change: {}, notices };

  const change: NodeChange = addresses ? { addresses } : {};
  const labels = planLabels(node, machine, joining, notices);
  if (labels.length > 0) change.labels = Object.fromEntries(labels);
  const annotations = Object.entries({ ...machine.annotations, ...(joining && { [PROVIDER_ANNOTATION]: provider }) });
  const missing = annotations.filter(([key]) => node.metadata.annotations?.[key] === undefined);
  if (missing.length > 0 || written) change.annotations = { ...Object.fromEntries(missing), ...written };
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
    const kept = (pinned && labelOf(node, fact)) || value;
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
