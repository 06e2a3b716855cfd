import type { V1PolicyRule } from '@kubernetes/client-node';

/** RBAC rules for the whole cluster, or for one namespace: the one named, or with `true`, the user's own. */
export interface Grant extends V1PolicyRule {
  namespace?: string | true;
}

/** `allow('get list', 'nodes leases.coordination.k8s.io services/status')`, in kubectl's spelling. */
export function allow(verbs: string, resources: string, namespace?: string | true): Grant[] {
  return resources.split(' ').map((qualified) => {
    const [resource = '', ...group] = qualified.split('.');
    return { verbs: verbs.split(' '), apiGroups: [group.join('.')], resources: [resource], namespace };
  });
}

const SLICES = 'endpointslices.discovery.k8s.io';
const LEASES = 'leases.coordination.k8s.io';
const VMS = 'virtualmachines.kubevirt.io';
const VMIS = 'virtualmachineinstances.kubevirt.io';

const tenantCore = [
  ...allow('get list watch patch delete', 'nodes'),
  ...allow('get list watch patch', 'services'),
  ...allow('patch', 'nodes/status services/status'),
  ...allow('create', 'events'),
  ...allow('get create update', LEASES, 'kube-system'),
];

export const TENANT_GRANTS = {
  /** The least that the controller needs. */
  minimal: tenantCore,
  /** The default: also what EndpointSlices and /metrics need. */
  full: [
    ...tenantCore,
    ...allow('list watch', SLICES),
    ...allow('create', 'tokenreviews.authentication.k8s.io subjectaccessreviews.authorization.k8s.io'),
  ],
  /** What Cluster API, HyperShift and Cozystack hand to their provider. */
  admin: [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'] }],
  /** The Apache CloudStack provider's deployment. */
  cloudstack: [
    ...allow('*', 'nodes'),
    ...allow('patch', 'nodes/status'),
    ...allow('get list watch patch update', 'services'),
    ...allow('list watch patch update', 'services/status'),
    ...allow('get create update', LEASES),
    ...allow('create patch update', 'events'),
    ...allow('list watch', 'configmaps'),
    ...allow('get list', 'pods'),
    ...allow('create get list watch update', 'endpoints'),
    ...allow('create', 'serviceaccounts'),
    ...allow('list watch patch', 'persistentvolumes'),
  ],
} satisfies Record<string, Grant[]>;

const hosts = allow('get', 'nodes');
const infraCore = [
  ...allow('get list watch create patch delete', 'services', true),
  ...allow('get list watch', `${VMS} ${VMIS}`, true),
];
const hypershift = [
  ...allow('*', 'services', true),
  ...allow('get list watch', VMS, true),
  ...allow('get list watch update', VMIS, true),
];
const isolated = [...hypershift, ...allow('get list watch', 'pods', true)];

export const INFRA_GRANTS = {
  /** The least that the KubeVirt cloud needs. */
  minimal: infraCore,
  /** The default: also `get` on hosts, for zones and regions. */
  standard: [...infraCore, ...hosts],
  /** Also all that is optional. */
  full: [
    ...infraCore,
    ...hosts,
    ...allow('list watch', 'events', true),
    ...allow('get list watch create update delete', SLICES, true),
    ...allow('list watch', 'pods', true),
    ...allow('list watch create update', 'endpoints', true),
  ],
  /** The Go provider's own default deployment. */
  upstream: [...isolated, ...hosts],
  /** Its isolated deployment, and Cluster API's template. */
  isolated,
  cozystack: [...isolated, ...hosts, ...allow('*', SLICES, true)],
  hypershift,
  hypershiftExternal: allow(
    '*',
    `services events ${VMS} ${VMIS} ${SLICES} endpointslices/restricted.discovery.k8s.io`,
    true,
  ),
} satisfies Record<string, Grant[]>;
