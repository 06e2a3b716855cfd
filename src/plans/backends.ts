import type { Notice } from '../events/notice.ts';
import type { Node } from '../kube/objects.ts';

export const EXCLUDE_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';

/** Whether a Node should take load balancer traffic. Readiness is left to health checks, so a flap moves nothing. */
export function isBackend(node: Node): boolean {
  const { metadata, spec } = node;
  return (
    !metadata.deletionTimestamp &&
    !isExcludedByLabel(node) &&
    !spec?.taints?.some(({ key }) => key === 'ToBeDeletedByClusterAutoscaler')
  );
}

export function isExcludedByLabel({ metadata }: Node): boolean {
  const value = metadata.labels?.[EXCLUDE_LABEL];
  return value !== undefined && value.toLowerCase() !== 'false';
}

/** Why a cluster with these Nodes has no back end. */
export function noBackendNodes(nodes: Node[]): Notice {
  const allExcluded = nodes.length > 0 && !nodes.some(isBackend);
  return {
    reason: 'NoBackends',
    message: allExcluded
      ? `Every Node is being removed or has the label ${EXCLUDE_LABEL}. Add a worker, or remove the label from one Node.`
      : 'No Node has a machine that can take traffic. Join a Node.',
  };
}
