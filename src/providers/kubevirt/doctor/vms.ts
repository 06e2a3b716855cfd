import type { Finding } from '../../../cloud/diagnostics.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { selectorOf } from '../../../kube/labels.ts';
import type { StringMap } from '../../../kube/objects.ts';
import { counted } from '../../../lib/words.ts';
import { CLUSTER_NAME_LABEL, type Scope } from '../config/scope.ts';
import type { Inventory } from '../infra/inventory.ts';
import { VMIS, VMS } from '../infra/resources.ts';
import type { Infra } from './infra.ts';

const LABEL_FIX =
  "Put those labels in the worker VMs' spec.template.metadata.labels and restart them, or name their VMIs' labels in loadBalancer.vmSelector.";

/** Checks that the cluster's name selects some VMs. With `routes`, some of those VMs must also be able to take traffic. */
export async function checkMembership({ client, scope, inventory }: Infra, routes: boolean): Promise<Finding> {
  const check = 'cluster name';
  const { namespace, vmSelector } = scope;
  const machines = [...inventory.vms.values(), ...inventory.vmis.values()];
  if (machines.length === 0) {
    const fix = "Set namespace in the cloud config to the one that holds this cluster's VMs.";
    return { check, result: 'failed', detail: `There is no VM in the namespace ${namespace}.`, fix };
  }
  const ours = routes ? inventory.backends() : machines.filter(({ foreign }) => !foreign);
  const count = new Set(ours.map(({ metadata }) => metadata.name)).size;
  const test = routes ? `labelled ${selectorOf(vmSelector).replaceAll(',', ' and ')}` : "that may be this cluster's";
  if (count > 0)
    return { check, result: 'ok', detail: `The namespace ${namespace} has ${counted(count, 'VM')} ${test}.` };

  if (routes && machines.some(({ selected }) => selected)) {
    const fix = `Start them. ${LABEL_FIX}`;
    return { check, result: 'failed', detail: `The namespace ${namespace} has VMs ${test}, but no such VMI.`, fix };
  }
  const items = await namesInUse(client, namespace);
  const found = items.length > 0 ? 'Its VMs are labelled:' : `None has the label ${CLUSTER_NAME_LABEL}.`;
  return {
    check,
    result: 'failed',
    detail: `The namespace ${namespace} has no VM ${test}. ${found}`,
    items,
    fix: fixFor(scope, items),
  };
}

function fixFor({ config: { infraID, loadBalancer }, labels }: Scope, found: string[]): string {
  if (Object.keys(loadBalancer.vmSelector).length > 0)
    return "Correct loadBalancer.vmSelector and --cluster-name to match the VMs' labels.";
  const isNamed = found.some((item) => item.startsWith(`${CLUSTER_NAME_LABEL}=${labels[CLUSTER_NAME_LABEL]} `));
  if (found.length === 0 || (isNamed && !infraID)) return LABEL_FIX;
  const byInfraID = infraID !== undefined || found.every((item) => !item.startsWith(CLUSTER_NAME_LABEL));
  return byInfraID
    ? "Set infraID in the cloud config to the ID in this cluster's label, tenantcluster-ID-machine.openshift.io."
    : "Set --cluster-name to this cluster's value.";
}

/** The labels that give VMs to clusters, the commonest first. The inventory keeps no labels, so this lists them again. */
async function namesInUse(client: KubeClient, namespace: string): Promise<string[]> {
  const listings = await Promise.all(
    [VMS, VMIS].map((kind) => client.api(kind, namespace).list({ metadataOnly: true })),
  );
  const labelsByName = new Map<string, StringMap>();
  for (const { metadata } of listings.flat())
    labelsByName.set(metadata.name, { ...labelsByName.get(metadata.name), ...metadata.labels });
  const counts = new Map<string, number>();
  for (const [key, value] of [...labelsByName.values()].flatMap((labels) => Object.entries(labels))) {
    const label = `${key}=${value}`;
    if (key === CLUSTER_NAME_LABEL || key.startsWith('tenantcluster-')) counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  return [...counts].sort(([, a], [, b]) => b - a).map(([label, count]) => `${label} (${counted(count, 'VM')})`);
}

/** Whether VMs that are only on a Multus network have an address that a slice may hold. */
export function checkReach(inventory: Inventory): Finding[] {
  const check = 'VM networks';
  const beyond = inventory.backends().filter(({ hasPodNetwork, halted }) => !hasPodNetwork && !halted);
  if (beyond.length === 0) return [];
  const items = beyond
    .filter(({ endpoints }) => endpoints.length === 0)
    .map(
      ({ metadata, addresses }) =>
        `${metadata.name}: ${addresses.flatMap(({ ip, network }) => (network ? ip : [])).join(', ') || 'reports no address'}`,
    );
  if (items.length === 0) {
    return [
      {
        check,
        result: 'ok',
        detail: `loadBalancer.endpointCIDRs covers the ${counted(beyond.length, 'VM')} with no Pod network.`,
      },
    ];
  }
  const detail =
    'These VMs have no Pod network and no address within loadBalancer.endpointCIDRs, so they get no traffic.';
  return [
    {
      check,
      result: 'failed',
      detail,
      items,
      fix: "Add their network's CIDR to loadBalancer.endpointCIDRs. One that reports no address needs qemu-guest-agent.",
    },
  ];
}
