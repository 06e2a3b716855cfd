import { isDeepStrictEqual } from 'node:util';
import type { KubeClient } from '../../../kube/client.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import { WatchCache, type Listener } from '../../../kube/watch-cache.ts';
import { definitionOf, instanceOf, isInstance, type Definition, type Instance } from './vmi.ts';
import { instanceTerms } from '../machines/matching.ts';
import { VMIS, VMS, type Vmi } from './resources.ts';
import type { Scope } from '../config/scope.ts';

/** The namespace's VMs and VMIs, and which of them take traffic. */
export class Inventory {
  readonly instances: WatchCache<Vmi, Instance>;
  readonly definitions: WatchCache<KubeObject, Definition>;
  readonly #scope: Scope;
  readonly #backends = new Set<string>();
  /** Back ends that a Service's selector cannot reach, and those of them with no address that a slice may hold. */
  readonly #beyondSelector = new Set<string>();
  readonly #unreachable = new Set<string>();
  #started = false;

  constructor(client: KubeClient, scope: Scope) {
    const { namespace } = scope;
    this.#scope = scope;
    this.instances = new WatchCache({
      client,
      namespace,
      resource: VMIS,
      trim: (vmi) => instanceOf(vmi, scope),
      index: (instance) => instanceTerms(instance).slice(1),
    });
    this.definitions = new WatchCache({
      client,
      namespace,
      resource: VMS,
      query: { metadataOnly: true },
      trim: (vm) => definitionOf(vm, scope),
    });
  }

  start(signal: AbortSignal): this {
    this.#started = true;
    for (const cache of [this.instances, this.definitions]) {
      cache.subscribe((name) => this.#classify(name), signal);
      cache.start(signal);
    }
    return this;
  }

  get started(): boolean {
    return this.#started;
  }

  /** Waits until the back ends are known, or throws why they are not. */
  async ready(): Promise<void> {
    await this.instances.ready();
    if (this.#scope.config.infraID) await this.definitions.ready();
  }

  /** The VMIs with this name or guest hostname. */
  answeringTo(term: string): Instance[] {
    const named = this.instances.get(term);
    return [...(named ? [named] : []), ...this.instances.lookup(term)];
  }

  /** Calls `changed` with a machine's terms when anything that we keep of it changes. */
  subscribe(changed: (terms: string[], mayBeBackend: boolean) => void, signal: AbortSignal): void {
    const onChange: Listener<Definition> = (name, after, before) => {
      if (after && before && isDeepStrictEqual({ ...after, metadata: 0 }, { ...before, metadata: 0 })) return;
      const instances = [after, before, this.instances.get(name)].filter(isInstance);
      const mayBeBackend = [after, before, this.definitions.get(name)].some((one) => one?.selected);
      changed([...new Set([name, ...instances.flatMap(instanceTerms)])], mayBeBackend);
    };
    this.instances.subscribe(onChange, signal);
    this.definitions.subscribe(onChange, signal);
  }

  isBackend({ metadata }: Instance): boolean {
    return this.#backends.has(metadata.name);
  }

  backends(): Instance[] {
    return [...this.#backends].flatMap((name) => this.instances.get(name) ?? []);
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
    const instance = this.instances.get(name);
    // OpenShift's machine controller labels the VM and not its VMI, so its Pod has no label to select either.
    const inherited = Boolean(this.#scope.config.infraID && this.definitions.get(name)?.selected);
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
