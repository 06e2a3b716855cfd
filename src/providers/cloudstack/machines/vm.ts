import type { Machine } from '../../../cloud/machines.ts';
import { TerminalError } from '../../../events/errors.ts';
import { firstDnsLabel, isLabelValue } from '../../../kube/names.ts';
import type { Node } from '../../../kube/objects.ts';
import { canonicalIp, isRoutable } from '../../../lib/ip.ts';
import type { Vm } from '../client/resources.ts';

export const PROVIDER_NAME = 'external-cloudstack';

const PROVIDER_ID = /^(?:(?:external-)?cloudstack:\/\/(?:[^/]*\/)?)?([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})$/i;

/** The VM's ID in any form of providerID that the Apache provider, its forks and Cluster API write. */
export function vmIdOf(providerID: string): string | undefined {
  return PROVIDER_ID.exec(providerID)?.[1]?.toLowerCase();
}

/** A destroyed VM is listed until it is expunged. */
export function isDestroyed({ state }: Vm): boolean {
  return state === 'Destroyed' || state === 'Expunging';
}

export function isHalted({ state = '' }: Vm): boolean {
  return ['Stopping', 'Stopped', 'Shutdown', 'Shutdowned', 'Error'].includes(state);
}

export function defaultNic({ nic }: Vm): Vm['nic'][number] | undefined {
  return nic.find(({ isdefault }) => isdefault) ?? nic[0];
}

/** The first DNS label in lower case. A Node is matched only to VMs that have the same short name. */
export function shortName(name: string): string {
  return firstDnsLabel(name).toLowerCase();
}

/** Whether the Node's own addresses, if it reports any, include one of the VM's. */
export function agreesOnAddress(node: Node, vm: Vm): boolean {
  const reported = (node.status?.addresses ?? []).filter(({ type }) => type === 'InternalIP');
  const own = usable(nicAddresses(vm));
  return reported.length === 0 || usable(reported.map(({ address }) => address)).some((ip) => own.includes(ip));
}

/** The VM that a Node is named after. The whole name wins over the first label, and addresses decide between VMs of one name. */
export function matchByName(node: Node, candidates: Vm[]): Vm | undefined {
  const { name } = node.metadata;
  const named = (wanted: string): Vm[] => candidates.filter((vm) => vm.name.toLowerCase() === wanted);
  const ranked = [named(name), named(shortName(name)), candidates.filter((vm) => shortName(vm.name) === name)];
  const matches = ranked.find((vms) => vms.length > 0) ?? [];
  if (matches.length <= 1) return matches[0];
  const [only, ...others] = matches.filter((vm) => agreesOnAddress(node, vm));
  if (only && others.length === 0) return only;
  throw new TerminalError({
    reason: 'AmbiguousMachine',
    message: `${matches.length} CloudStack VMs match the name ${name}. Start the kubelet with --provider-id=${PROVIDER_NAME}://<VM ID>.`,
  });
}

export function machineOf(vm: Vm, region: string | undefined): Machine {
  const nic = defaultNic(vm);
  const internal = usable([nic?.ipaddress, nic?.ip6address]);
  const external = internal.length > 0 ? usable([vm.publicip]) : [];
  const zone = vm.zonename && isLabelValue(vm.zonename) ? vm.zonename : squeezed(vm.zonename);
  return {
    providerID: `${PROVIDER_NAME}://${vm.id}`,
    name: vm.name,
    state: isHalted(vm) ? 'halted' : 'running',
    addresses: [
      ...internal.map((address) => ({ type: 'InternalIP', address })),
      ...external.map((address) => ({ type: 'ExternalIP', address })),
    ],
    otherAddresses: usable(nicAddresses(vm)).filter((address) => !internal.includes(address)),
    zone,
    region: region ?? zone,
    instanceType: squeezed(vm.serviceofferingname),
    // A VM never changes zone, but releases of the Go provider spelled zones differently, and volumes are bound to them.
    topologyIsPinned: true,
    host: vm.hostname,
  };
}

function nicAddresses({ nic }: Vm): (string | undefined)[] {
  return nic.flatMap((one) => [one.ipaddress, one.ip6address, ...(one.secondaryip ?? []).map((ip) => ip.ipaddress)]);
}

function usable(addresses: (string | undefined)[]): string[] {
  return addresses.flatMap((address) => canonicalIp(address ?? '') ?? []).filter(isRoutable);
}

/** The Apache provider's spelling of an offering, which node selectors rely on: letters and digits alone. */
function squeezed(name = ''): string | undefined {
  return name.replace(/[^A-Za-z0-9]/g, '').slice(0, 63) || undefined;
}
