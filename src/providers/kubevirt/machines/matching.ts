import { KnownError, TerminalError } from '../../../events/errors.ts';
import { firstDnsLabel, isDnsSubdomain } from '../../../kube/names.ts';
import type { Node } from '../../../kube/objects.ts';
import type { VmRecord, VmiRecord } from '../infra/vmi.ts';

/** A Node label whose value is the name of the Node's VMI. */
export const INSTANCE_ID_LABEL = 'node.kubernetes.io/instance-id';

const SCHEME = 'kubevirt://';

export function providerIDOf(name: string): string {
  return SCHEME + name;
}

/** The VM's name in `kubevirt://<name>`, or in OpenShift's `kubevirt://<namespace>/<name>` when the namespace is ours. */
export function machineNameIn(providerID: string, namespace: string): string | undefined {
  const prefix = [`${SCHEME}${namespace}/`, SCHEME].find((one) => providerID.startsWith(one));
  const name = prefix && providerID.slice(prefix.length);
  return name && isDnsSubdomain(name) ? name : undefined;
}

/** The VM's name in a Node's providerID or instance-id label. Only a Node that has neither is matched by its own name. */
export function namedMachine({ metadata, spec }: Node, namespace: string): string | undefined {
  return spec?.providerID
    ? machineNameIn(spec.providerID, namespace)
    : metadata.labels?.[INSTANCE_ID_LABEL] || undefined;
}

export function nodeIndexKeys(node: Node, namespace: string): string[] {
  const named = namedMachine(node, namespace);
  return named ? [named] : [node.metadata.name, firstDnsLabel(node.metadata.name)];
}

export function vmiIndexKeys({ metadata: { name }, hostname }: VmiRecord): string[] {
  return name === hostname ? [name] : [name, hostname];
}

/**
 * Finds the VMI that has the Node's name, or else the VMI whose guest has that hostname. If there is none, it tries the
 * first DNS label of the Node's name in the same way. `lookup` returns the VMIs that have a given name or hostname.
 */
export function matchByName(nodeName: string, lookup: (indexKey: string) => VmiRecord[]): VmiRecord | undefined {
  const whole = lookup(nodeName);
  const tiers = [whole.filter(({ metadata }) => metadata.name === nodeName), whole, lookup(firstDnsLabel(nodeName))];
  for (const tier of tiers) {
    const ours = tier.filter(({ foreign }) => !foreign);
    if (ours.length === 1) return ours[0];
    if (ours.length === 0) continue;
    const names = ours.map(({ metadata }) => metadata.name).sort();
    throw new TerminalError({
      reason: 'AmbiguousMachine',
      message: `The VMIs ${names.join(', ')} all have the name or hostname ${nodeName}. Name one in the Node label ${INSTANCE_ID_LABEL}.`,
    });
  }
  return refuseIfForeign(tiers.flat()[0]);
}

/** Returns the machine, or throws if its labels say that it belongs to another tenant cluster. */
export function refuseIfForeign<T extends VmRecord>(machine: T | undefined): T | undefined {
  if (!machine?.foreign) return machine;
  throw new KnownError({
    reason: 'ForeignMachine',
    message: `The machine ${machine.metadata.name} is labelled for another cluster. Check --cluster-name against its labels.`,
  });
}
