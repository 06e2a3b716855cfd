import type { Cloud } from '../cloud/provider.ts';
import { planClaim, wantsLoadBalancer } from '../plans/service-claim.ts';
import { reviewService } from '../plans/service-review.ts';
import type { AdmissionRequest, Mutation } from './admission.ts';
import { setEntries } from './patch.ts';
import { isService } from './shapes.ts';

/** Adds our finalizer and annotations to a Service as it becomes a LoadBalancer, and warns of what will not work. */
export function mutateService(
  cloud: Pick<Cloud, 'name' | 'scope' | 'loadBalancers'>,
  { operation, subResource, object: service, oldObject: old }: AdmissionRequest,
): Mutation {
  const { loadBalancers } = cloud;
  const isEdit = (operation === 'CREATE' || operation === 'UPDATE') && !subResource;
  if (!isEdit || !isService(service) || !wantsLoadBalancer(service, loadBalancers)) {
    return { operations: [] };
  }
  // Adding the finalizer on any later update would undo a user's removal of it.
  const becomesOurs = !isService(old) || old.spec?.type !== 'LoadBalancer';
  const claim = becomesOurs ? planClaim(service, cloud) : undefined;
  return {
    operations: [
      ...setEntries('/metadata/annotations', service.metadata.annotations, claim?.annotations),
      ...setEntries('/metadata', service.metadata, { finalizers: claim?.finalizers }),
    ],
    warnings: reviewService(service, loadBalancers).map(({ message }) => message),
  };
}
