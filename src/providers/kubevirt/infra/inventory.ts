import { isDeepStrictEqual } from 'node:util';
import type { KubeClient } from '../../../kube/client.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import { WatchCache, type ChangeHandler } from '../../../kube/watch-cache.ts';
import { vmRecordOf, vmiRecordOf, isVmiRecord, type VmRecord, type VmiRecord } from './vmi.ts';
import { vmiIndexKeys } from '../machines/matching.ts';
import { VMIS, VMS, type Vmi } from './resources.ts';
import type { Scope } from '../config/scope.ts';

/** What the route of every mirror depends on. A back end is a VMI of this cluster that the VM selector picks. */
export interface BackendSummary {
  /** Some back end is running. */
  hasRunning: boolean;
  /** The VM selector picks some VM or VMI, whether or not it is running. */
  hasSelected: boolean;
  /** A Service's selector reaches some back end. */
  selectorReachesSome: boolean;
  /** Some back end is out of a selector's reach, because it has no Pod network or its Pod lacks the labels. */
  needsSlices: boolean;
  /** Some back end is on a network where only a selector works. */
  needsSelector: boolean;
  /** Some back end reports an address that an EndpointSlice may hold. */
  hasEndpoints: boolean;
  /** Some back end reports addresses, of which an EndpointSlice may hold none. */
  hasUntrusted: boolean;
}

/** The namespace's VMs and VMIs, and which of them take traffic. */
export class Inventory {
  readonly vmis: WatchCache<Vmi, VmiRecord>;
  readonly vms: WatchCache<KubeObject, VmRecord>;
  readonly #scope: Scope;
  readonly #backends = new Set<string>();
  /** For each fact of the summary, the names of the machines that make it true. */
  readonly #witnesses: Record<keyof BackendSummary, Set<string>> = {
    hasRunning: new Set(),
    hasSelected: new Set(),
    selectorReachesSome: new Set(),
    needsSlices: new Set(),
    needsSelector: new Set(),
    hasEndpoints: new Set(),
    hasUntrusted: new Set(),
  };

  constructor(client: KubeClient, scope: Scope) {
    const { namespace } = scope;
    this.#scope = scope;
    this.vmis = new WatchCache({
      client,
      namespace,
      resource: VMIS,
      trim: (vmi, previous) => vmiRecordOf(vmi, scope, previous, this.vmis.synced),
      index: (instance) => vmiIndexKeys(instance).slice(1),
    });
    this.vms = new WatchCache({
      client,
      namespace,
      resource: VMS,
      query: { metadataOnly: true },
      trim: (vm) => vmRecordOf(vm, scope),
    });
  }

  start(signal: AbortSignal): void {
    for (const cache of [this.vmis, this.vms]) {
      cache.subscribe((name) => this.#classify(name), signal);
      cache.start(signal);
    }
  }

  /** Waits until the back ends are known, or throws why they are not. */
  async ready(): Promise<void> {
    await this.vmis.ready();
    if (this.#scope.config.infraID) await this.vms.ready();
  }

  /** The VMIs with this name or guest hostname. */
  answeringTo(indexKey: string): VmiRecord[] {
    const named = this.vmis.get(indexKey);
    return [...(named ? [named] : []), ...this.vmis.lookup(indexKey)];
  }

  /** Calls `changed` with a machine's index keys when anything that we keep of it changes. */
  subscribe(changed: (indexKeys: string[], mayBeBackend: boolean) => void, signal: AbortSignal): void {
    const onChange: ChangeHandler<VmRecord> = (name, after, before) => {
      if (after && before && isDeepStrictEqual({ ...after, metadata: 0 }, { ...before, metadata: 0 })) return;
      const vmis = [after, before, this.vmis.get(name)].filter(isVmiRecord);
      const mayBeBackend = [after, before, this.vms.get(name)].some((one) => one?.selected);
      changed([...new Set([name, ...vmis.flatMap(vmiIndexKeys)])], mayBeBackend);
    };
    this.vmis.subscribe(onChange, signal);
    this.vms.subscribe(onChange, signal);
  }

  isBackend({ metadata }: VmiRecord): boolean {
    return this.#backends.has(metadata.name);
  }

  backends(): VmiRecord[] {
    return [...this.#backends].flatMap((name) => this.vmis.get(name) ?? []);
  }

  get runningBackends(): number {
    return this.#witnesses.hasRunning.size;
  }

  summary(): BackendSummary {
    const holds = (fact: keyof BackendSummary): boolean => this.#witnesses[fact].size > 0;
    return {
      hasRunning: holds('hasRunning'),
      hasSelected: holds('hasSelected'),
      selectorReachesSome: holds('selectorReachesSome'),
      needsSlices: holds('needsSlices'),
      needsSelector: holds('needsSelector'),
      hasEndpoints: holds('hasEndpoints'),
      hasUntrusted: holds('hasUntrusted'),
    };
  }

  #classify(name: string): void {
    const vmi = this.vmis.get(name);
    const isVmSelected = this.vms.get(name)?.selected === true;
    // OpenShift's machine controller labels the VM and not its VMI, so the launcher Pod has no label to select either.
    const inheritsLabels = this.#scope.config.infraID !== undefined && isVmSelected;
    const isBackend = vmi !== undefined && !vmi.foreign && (vmi.selected || inheritsLabels);
    const facts = this.#witnesses;
    toggle(this.#backends, name, isBackend);
    toggle(facts.hasSelected, name, isBackend || (isVmSelected && !vmi));
    toggle(facts.hasRunning, name, isBackend && !vmi.halted);
    toggle(facts.selectorReachesSome, name, isBackend && isReachedBySelector(vmi));
    toggle(facts.needsSlices, name, isBackend && !isReachedBySelector(vmi));
    toggle(facts.needsSelector, name, isBackend && vmi.needsSelector);
    toggle(facts.hasEndpoints, name, isBackend && vmi.endpoints.length > 0);
    toggle(facts.hasUntrusted, name, isBackend && vmi.untrusted);
  }
}

/** Whether a Service with the VM selector picks the VMI's launcher Pod, and that Pod's address leads to the guest. */
export function isReachedBySelector({ selected, hasPodNetwork }: VmiRecord): boolean {
  return selected && hasPodNetwork;
}

function toggle(set: Set<string>, name: string, member: boolean): void {
  if (member) set.add(name);
  else set.delete(name);
}
