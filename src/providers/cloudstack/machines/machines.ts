import type { Node } from '../../../kube/objects.ts';
import type { Machine, Machines } from '../../../cloud/machines.ts';
import type { Config } from '../config/config.ts';
import type { Inventory } from './inventory.ts';
import type { Vm } from '../client/resources.ts';
import { agreesOnAddress, isHalted, machineOf, shortName, vmIdOf } from './vm.ts';

export class CloudStackMachines implements Machines {
  readonly #inventory: Inventory;
  readonly #config: Config;

  constructor(inventory: Inventory, config: Config) {
    this.#inventory = inventory;
    this.#config = config;
  }

  owns(providerID: string): boolean {
    return vmIdOf(providerID) !== undefined;
  }

  async find(node: Node): Promise<Machine | undefined> {
    // Until the first listing ends, the cache may hold only one of two VMs with the same name. If the listing failed, the
    // live read below reports why.
    await this.#inventory.ready().catch(() => {});
    const vm = this.#findInCache(node) ?? (await this.#inventory.read(node));
    return vm && machineOf(vm, this.#config.region);
  }

  async confirm(node: Node): Promise<Machine | undefined> {
    const vm = await this.#inventory.read(node);
    return vm && machineOf(vm, this.#config.region);
  }

  indexKeysOf({ metadata, spec }: Node): string[] {
    return [vmIdOf(spec?.providerID ?? '') ?? shortName(metadata.name)];
  }

  subscribe(changed: (indexKeys: string[]) => void, signal: AbortSignal): void {
    this.#inventory.subscribe((vm) => changed(indexKeysOfVm(vm)), signal);
  }

  async indexKeys(): Promise<Set<string>> {
    await this.#inventory.ready();
    return new Set(this.#inventory.all().flatMap(indexKeysOfVm));
  }

  server(): string {
    return `${this.#config.apiUrl.href} ${this.#config.projectId ?? ''}`;
  }

  /** A Node's providerID cannot be corrected later, so a cached match by name is not used if the VM may have been replaced. */
  #findInCache(node: Node): Vm | undefined {
    try {
      const vm = this.#inventory.match(node);
      return vm && (node.spec?.providerID || (!isHalted(vm) && agreesOnAddress(node, vm))) ? vm : undefined;
    } catch {
      // Several cached VMs match the name, but all except one may be gone by now. If not, the live read throws the same error.
      return undefined;
    }
  }
}

function indexKeysOfVm({ id, name }: Vm): string[] {
  return [id, shortName(name)];
}
