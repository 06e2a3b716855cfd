import type { Cloud } from '../cloud/provider.ts';
import { needsMachine } from '../plans/node-sync.ts';
import { hasTaint, planNode, UNINITIALIZED_TAINT } from '../plans/node.ts';
import type { AdmissionRequest, Mutation } from './admission.ts';
import { setEntries } from './patch.ts';
import { isNode } from './shapes.ts';

/** Initializes a Node inside its own CREATE request. */
export async function mutateNode(
  { name, machines }: Pick<Cloud, 'name' | 'machines'>,
  { operation, object: node }: AdmissionRequest,
): Promise<Mutation> {
  const unchanged = { operations: [] };
  if (operation !== 'CREATE' || !isNode(node) || !hasTaint(node, UNINITIALIZED_TAINT)) return unchanged;
  const machine = needsMachine(node, machines) ? await machines.find(node) : undefined;
  if (!machine) return unchanged;
  const { providerID, taints, labels, annotations, addresses } = planNode(node, machine, name).change;
  return {
    operations: [
      ...setEntries('/metadata/labels', node.metadata.labels, labels),
      ...setEntries('/metadata/annotations', node.metadata.annotations, annotations),
      ...setEntries('/spec', node.spec, { providerID, taints }),
      ...setEntries('/status', node.status, { addresses }),
    ],
  };
}
