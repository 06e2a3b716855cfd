import type { EndpointSlice } from '../../../kube/objects.ts';
import { familyOf } from '../../../lib/ip.ts';
import { isReachedBySelector } from '../infra/inventory.ts';
import type { PodState } from './caches.ts';
import type { LauncherPod } from './launcher-pod.ts';
import type { Backend } from './placement.ts';

export type SliceEndpoint = NonNullable<EndpointSlice['endpoints']>[number];

export interface AddressSource {
  namespace: string;
  /** The launcher Pods of a VMI. Absent when RBAC hides them. */
  podsOf: ((vmi: string) => LauncherPod[]) | undefined;
  /**
   * Set under `enableEPSController: true`. The endpoints then have the Go provider's form, with the VMI's addresses and no
   * `targetRef`. Its controller crashes when it takes over a slice in which it recognizes no endpoint.
   */
  hasGoForm: boolean;
}

/** The endpoints for a mirror's back ends, one for each address. */
export function listEndpoints(backends: Backend[], source: AddressSource): SliceEndpoint[] {
  const byAddress = new Map<string, SliceEndpoint>();
  for (const backend of backends) {
    const { vmi } = backend;
    const pods = source.podsOf && isReachedBySelector(vmi) ? source.podsOf(vmi.metadata.name) : undefined;
    const endpoints =
      pods && !source.hasGoForm ? pods.flatMap((pod) => ofPod(pod, backend, source.namespace)) : ofVmi(backend, pods);
    for (const endpoint of endpoints) {
      const [address = ''] = endpoint.addresses;
      // A VMI that has ended may still report an address that a running one has been given since.
      if (!byAddress.get(address)?.conditions?.serving) byAddress.set(address, endpoint);
    }
  }
  return [...byAddress.values()];
}

/** These are the endpoints that Kubernetes would write for the Pod, unless the VMI or the tenant's Pods on it are not ready. */
function ofPod(pod: LauncherPod, { vmi, state }: Backend, namespace: string): SliceEndpoint[] {
  const targetRef = { kind: 'Pod', namespace, name: pod.metadata.name, uid: pod.metadata.uid };
  const podState = pod.isTerminating && state === 'ready' ? 'draining' : state;
  return pod.addresses.map((address) => ({
    ...endpointOf(address, pod.isReady && vmi.ready ? podState : 'unready', pod.host),
    targetRef,
  }));
}

/** The launcher Pod supplies a family in which the VMI reports no address that can be trusted. */
function ofVmi({ vmi, state }: Backend, pods: LauncherPod[] = []): SliceEndpoint[] {
  const ofPods = pods.find(({ host }) => host === vmi.host)?.addresses ?? [];
  const missing = ofPods.filter((address) => !vmi.endpoints.some((ip) => familyOf(ip) === familyOf(address)));
  return [...vmi.endpoints, ...missing].map((address) => endpointOf(address, vmi.ready ? state : 'unready', vmi.host));
}

function endpointOf(address: string, state: PodState, host: string | undefined): SliceEndpoint {
  const conditions = { ready: state === 'ready', serving: state !== 'unready', terminating: state === 'draining' };
  return { addresses: [address], conditions, ...(host && { nodeName: host }) };
}
