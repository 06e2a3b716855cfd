// The source is kubevirt/kubevirt at d923fdb815: `pkg/virt-controller/services/template.go` for the Pod, and
// `pkg/virt-controller/watch/vmi/lifecycle.go` for its readiness gate.
import type { Draft, Pod, StringMap } from '../src/kube/objects.ts';
import type { Vmi } from '../src/providers/kubevirt/infra/resources.ts';

/** The label that holds the UID of a launcher Pod's VMI. */
export const CREATED_BY_LABEL = 'kubevirt.io/created-by';

const UNPAUSED_GATE = 'kubevirt.io/virtual-machine-unpaused';

/** The Pod that runs a VMI on `host`. */
export function newLauncherPod({ metadata, spec }: Vmi, host: string | undefined, labels?: StringMap): Draft<Pod> {
  const { name, uid } = metadata;
  const hostname = spec?.hostname ?? name.replace(/\..*/, '').slice(0, 63).replace(/-+$/, '');
  const owner = { apiVersion: 'kubevirt.io/v1', kind: 'VirtualMachineInstance', name, uid };
  return {
    metadata: {
      generateName: `virt-launcher-${name}-`.slice(0, 58).replace(/\.$/, '-'),
      labels: {
        ...metadata.labels,
        'kubevirt.io': 'virt-launcher',
        [CREATED_BY_LABEL]: uid,
        'vm.kubevirt.io/name': hostname,
        ...labels,
      },
      annotations: { 'kubevirt.io/domain': name, ...metadata.annotations },
      ownerReferences: [{ ...owner, controller: true, blockOwnerDeletion: true }],
    },
    spec: {
      nodeName: host,
      hostname,
      restartPolicy: 'Never',
      readinessGates: [{ conditionType: UNPAUSED_GATE }],
      containers: [{ name: 'compute', image: 'virt-launcher' }],
      // No kubelet is there to confirm a deletion.
      terminationGracePeriodSeconds: 0,
    },
  };
}

/** A finished Pod keeps its addresses in its status. */
export function launcherStatus(phase: string, ready: boolean, addresses?: string[]): NonNullable<Pod['status']> {
  const status = ready ? 'True' : 'False';
  return {
    phase,
    conditions: [UNPAUSED_GATE, 'Ready'].map((type) => ({ type, status })),
    podIP: addresses?.[0],
    podIPs: addresses?.map((ip) => ({ ip })),
  };
}

/** Whether traffic to the Pod's address reaches the guest. With only secondary Multus networks it does not. */
export function isOnPodNetwork({ spec }: Vmi): boolean {
  return spec?.networks?.some(({ pod, multus }) => pod ?? multus?.default) ?? false;
}
