import type { LoadBalancers } from '../../cloud/load-balancers.ts';
import type { Controllers } from '../../cloud/provider.ts';
import type { Notice } from '../../events/notice.ts';
import type { Service } from '../../kube/objects.ts';
import { wantsLoadBalancer } from '../../plans/service-claim.ts';
import { ingressOf, readyCondition } from '../../plans/service-status.ts';

/** A Notice, or the reason and message of a condition, which another release may have written. */
export type ShownNotice = Record<keyof Notice, string>;

export interface ServiceState {
  state: 'ready' | 'pending' | 'deleting' | 'ignored';
  /** Why the Service is not ready, or a problem that it has although it is ready. */
  notice?: ShownNotice;
}

/** Reads a LoadBalancer Service's state from its status, where the controller records why the Service is waiting. */
export function stateOf(service: Service, loadBalancers: LoadBalancers, controllers: Controllers): ServiceState {
  if (!controllers.services) return { state: 'ignored', notice: TURNED_OFF };
  if (service.metadata.deletionTimestamp) return { state: 'deleting', notice: DELETING };
  if (!wantsLoadBalancer(service, loadBalancers)) return { state: 'ignored', notice: OTHER_CLASS };
  const condition = readyCondition(service);
  const notice = condition && { reason: condition.reason, message: condition.message };
  if (ingressOf(service).length === 0) return { state: 'pending', notice: notice ?? NOT_SEEN };
  return { state: 'ready', notice: notice?.reason === 'Provisioned' ? undefined : notice };
}

const TURNED_OFF: Notice = {
  reason: 'TurnedOff',
  message: 'The cloud config or --controllers turns load balancers off.',
};

const OTHER_CLASS: Notice = {
  reason: 'OtherClass',
  message: "Its loadBalancerClass is not one of this provider's, so it is left to another controller.",
};

const DELETING: Notice = {
  reason: 'Deleting',
  message: 'It goes once its load balancer is removed. If it stays, see its Events and that the controller runs.',
};

const NOT_SEEN: Notice = {
  reason: 'NotSeen',
  message: 'No underkube controller has reported on it. Check that one runs and holds the Lease.',
};
