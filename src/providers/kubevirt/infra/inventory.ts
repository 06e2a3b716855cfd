import { isDeepStrictEqual } from 'node:util';
import type { KubeClient } from '../../../kube/client.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import { WatchCache, type ChangeHandler } from '../../../kube/watch-cache.ts';
import { vmRecordOf, vmiRecordOf, isVmiRecord, type VmRecord, type VmiRecord } from './vmi.ts';
import { vmiIndexKeys } from '../machines/matching.ts';
import { VMIS, VMS, type Vmi } from './resources.ts';
import type { Scope } from '../config/scope.ts';

/** The namespace's VMs and VMIs, and which of them take traffic. */
export class Inventory {
  readonly vmis: WatchCache<Vmi, VmiRecord>;
  readonly vms: WatchCache<KubeObject, VmRecord>;
  readonly #scope: Scope;
  readonly #backends = new Set<string>();
  /** Back ends that a Service's selector cannot reach, and those of them with no address that a slice may hold. */
  readonly #beyondSelector = new Set<string>();
  readonly #unreachable = new Set<string>();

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

  /** Calls `changed` with a machine's indexKeys when anything that we keep of it changes. */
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

  /** What every Service's routing depends on. */
  summary(): { hasBackends: boolean; needsSlices: boolean; hasUnreachable: boolean } {
    return {
      hasBackends: this.#backends.size > 0,
      needsSlices: this.#beyondSelector.size > 0,
      hasUnreachable: this.#unreachable.size > 0,
    };
  }

  #classify(name: string): void {
    const instance = this.vmis.get(name);
    // OpenShift's machine controller labels the VM and not its VMI, so its Pod has no label to select either.
    const inherited = Boolean(this.#scope.config.infraID && this.vms.get(name)?.selected);
    const isBackend = instance !== undefined && !instance.foreign && (instance.selected || inherited);
    toggle(this.#backends, name, isBackend);
    toggle(this.#beyondSelector, name, isBackend && !(instance.selected && instance.hasPodNetwork));
    toggle(this.#unreachable, name, isBackend && instance.untrusted);
  }
}

function toggle(set: Set<string>, name: string, member: boolean): void {
  if (member) set.add(name);
  else set.delete(name);
}
