import { isDeepStrictEqual } from 'node:util';
import type { Draft, Endpoints, StringMap } from '../../../kube/objects.ts';
import {
  endpointPorts,
  endpointsOfFamily,
  inPlaceOf,
  OUR_MANAGER,
  ownedBy,
  type WantedEndpoints,
} from './slice-plan.ts';

// Some allocators and CNIs still read v1 Endpoints, which Kubernetes writes only for a Service that has a selector.

/** The second label stops Kubernetes from copying our Endpoints into EndpointSlices of its own. */
export const OUR_ENDPOINTS_LABELS: StringMap = {
  'endpoints.kubernetes.io/managed-by': OUR_MANAGER,
  'endpointslice.kubernetes.io/skip-mirror': 'true',
};

/** Kubernetes' own limit on the addresses in one Endpoints object. */
const MAX_ADDRESSES = 1_000;

/**
 * The Endpoints to write for a mirror, or undefined when `existing` is right. As in those that Kubernetes writes, only the
 * primary IP family is listed, and terminating endpoints are left out.
 */
export function planEndpoints(wanted: WantedEndpoints, existing: Endpoints | undefined): Draft<Endpoints> | undefined {
  const { mirror } = wanted;
  const listed = endpointsOfFamily(wanted, mirror.spec?.ipFamilies?.[0]).filter(
    ({ conditions }) => !conditions?.terminating,
  );
  const addressesThatAre = (ready: boolean) =>
    listed
      .filter(({ conditions }) => conditions?.ready === ready)
      .map(({ addresses: [ip = ''], nodeName, targetRef }) => ({
        ip,
        ...(nodeName && { nodeName }),
        ...(targetRef && { targetRef }),
      }))
      .sort((a, b) => (a.ip < b.ip ? -1 : 1));
  const addresses = addressesThatAre(true).slice(0, MAX_ADDRESSES);
  const notReadyAddresses = addressesThatAre(false).slice(0, MAX_ADDRESSES - addresses.length);
  // The API server drops empty lists and names, so they are left out here for the comparison to hold.
  const subset = {
    ...(addresses.length > 0 && { addresses }),
    ...(notReadyAddresses.length > 0 && { notReadyAddresses }),
    ports: endpointPorts(wanted).map(({ name, ...port }) => (name ? { name, ...port } : port)),
  };
  const subsets = listed.length > 0 ? [subset] : undefined;
  const labels = { ...wanted.labels, ...OUR_ENDPOINTS_LABELS };
  const draft = { metadata: { name: mirror.metadata.name, labels, ownerReferences: ownedBy(mirror) }, subsets };
  if (!existing) return draft;
  const updated = inPlaceOf(existing, draft);
  return isDeepStrictEqual([existing.metadata, existing.subsets], [updated.metadata, subsets]) ? undefined : updated;
}
