import type { LoadBalancers } from '../cloud/load-balancers.ts';
import { noticeOf, TerminalError } from '../events/errors.ts';
import type { Notice } from '../events/notice.ts';
import type { Service } from '../kube/objects.ts';
import { listed } from '../lib/words.ts';
import { sourceRangesOf } from './source-ranges.ts';

/**
 * Says which parts of a Service will not work as written: first those that fail on every cloud, then those of this one.
 * The webhook, the controller and `doctor` all report these notices.
 */
export function reviewService(service: Service, loadBalancers: Pick<LoadBalancers, 'review'>): Notice[] {
  const { error } = sourceRangesOf(service);
  return [...(error ? [noticeOf(error)] : []), ...reviewNodePorts(service), ...loadBalancers.review(service)];
}

/** Why no load balancer should be made for a Service that has none, on any cloud. */
export function whyNoLoadBalancer(service: Service): TerminalError | undefined {
  const [noNodePorts] = service.spec?.ports?.some(({ nodePort }) => nodePort) ? [] : reviewNodePorts(service);
  return sourceRangesOf(service).error ?? (noNodePorts && new TerminalError(noNodePorts));
}

/**
 * Every cloud sends traffic to node ports. A Service under admission has none allocated yet, so a missing node port is
 * reported only with `allocateLoadBalancerNodePorts: false`.
 */
function reviewNodePorts({ spec }: Service): Notice[] {
  const bare = spec?.allocateLoadBalancerNodePorts === false ? spec.ports?.filter(({ nodePort }) => !nodePort) : [];
  if (!bare?.length) return [];
  const message =
    `Traffic reaches the Nodes on node ports, and port ${listed(bare.map(({ port }) => String(port)))} has none. ` +
    'Remove allocateLoadBalancerNodePorts: false, or set nodePort.';
  return [{ reason: 'NoNodePorts', message }];
}
