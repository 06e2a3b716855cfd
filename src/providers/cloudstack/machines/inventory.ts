import { isDeepStrictEqual } from 'node:util';
import type { Node } from '../../../kube/objects.ts';
import { messageOf } from '../../../lib/errors.ts';
import { Multimap } from '../../../lib/multimap.ts';
import { aborted, backoff, pause } from '../../../lib/time.ts';
import type { Logger } from '../../../telemetry/log.ts';
import { CloudStackApi } from '../client/api.ts';
import type { Connection } from '../client/connection.ts';
import { readCapabilities } from '../client/capabilities.ts';
import { VMS, type Vm } from '../client/resources.ts';
import { isDestroyed, matchByName, shortName, vmIdOf } from './vm.ts';

/** The VMs of the account or project that are not destroyed, listed once a period. */
export class Inventory {
  readonly #log: Logger;
  readonly #vms = new Map<string, Vm>();
  readonly #byName = new Multimap();
  readonly #listeners = new Set<(vm: Vm) => void>();
  /** The VMs that were read by ID or name since the current listing began. The listing's pages may be older than those reads. */
  readonly #readSingly = new Set<string>();
  #api: CloudStackApi;
  #firstAttempt: Promise<void> | undefined;
  #synced = false;
  #failure: unknown;

  constructor(connection: Connection, log: Logger) {
    this.#api = new CloudStackApi(connection);
    this.#log = log;
  }

  start(signal: AbortSignal): void {
    if (this.#firstAttempt) return;
    this.#api = new CloudStackApi(this.#api.connection, { signal });
    this.#firstAttempt = new Promise((attempted) => void this.#run(signal, attempted).finally(attempted));
  }

  /** Waits for the first listing, and throws the latest failure while there has been none. */
  async ready(): Promise<void> {
    await this.#firstAttempt;
    if (!this.#synced) throw this.#failure ?? new Error("CloudStack's VMs have not been listed");
  }

  all(): Vm[] {
    return [...this.#vms.values()];
  }

  get(id: string): Vm | undefined {
    return this.#vms.get(id);
  }

  /** Finds a Node's VM in the cache. It throws when several VMs match. */
  match(node: Node): Vm | undefined {
    const providerID = node.spec?.providerID;
    return providerID ? this.get(vmIdOf(providerID) ?? '') : matchByName(node, this.named(node));
  }

  /** Finds a Node's VM by asking CloudStack. */
  async read(node: Node): Promise<Vm | undefined> {
    const providerID = node.spec?.providerID;
    if (providerID) {
      const id = vmIdOf(providerID);
      if (!id) throw new Error(`${providerID} is not the providerID of a CloudStack VM`);
      return this.#readOne(id);
    }
    // The filter `name` matches a substring on some servers and the whole name on others. `keyword` always matches a substring.
    const keyword = shortName(node.metadata.name);
    const found = (await this.#api.list(VMS, { keyword })).filter(({ name }) => shortName(name) === keyword);
    for (const vm of found) this.#learn(vm.id, vm);
    for (const { id } of this.named(node)) if (!found.some((vm) => vm.id === id)) await this.#readOne(id);
    return this.match(node);
  }

  /** Calls `listener` with a VM that appears, changes or goes, once as it was and once as it is. */
  subscribe(listener: (vm: Vm) => void, signal: AbortSignal): void {
    this.#listeners.add(listener);
    void aborted(signal).then(() => this.#listeners.delete(listener));
  }

  async refresh(): Promise<void> {
    const unseen = new Set(this.#vms.keys());
    this.#readSingly.clear();
    let pages = 0;
    for await (const page of this.#api.pages(VMS)) {
      pages++;
      for (const vm of page) {
        unseen.delete(vm.id);
        if (!this.#readSingly.has(vm.id)) this.#store(vm.id, vm);
      }
    }
    // A deletion during the listing shifts the pages, so a living VM can fall between two of them.
    for (const id of unseen) {
      if (pages > 1 || this.#readSingly.has(id)) await this.#readOne(id);
      else this.#store(id, undefined);
    }
    this.#synced = true;
  }

  async #run(signal: AbortSignal, attempted: () => void): Promise<void> {
    const { refreshMs } = this.#api.connection.config;
    // This call learns the server's rate limit. If the server cannot be reached, the listing below reports that.
    void readCapabilities(this.#api).catch(() => {});
    for (let failures = 0; !signal.aborted;) {
      try {
        await this.refresh();
        failures = 0;
      } catch (error) {
        this.#failure = error;
        failures++;
        if (!signal.aborted) this.#log.warn({ error: messageOf(error) }, 'cannot list CloudStack VMs');
      }
      attempted();
      await pause(failures > 0 ? backoff(failures, 500, refreshMs) : refreshMs, signal);
    }
  }

  /** The cached VMs whose name has the same first DNS label as the Node's. */
  named({ metadata }: Node): Vm[] {
    return this.#byName.get(shortName(metadata.name)).flatMap((id) => this.#vms.get(id) ?? []);
  }

  async #readOne(id: string): Promise<Vm | undefined> {
    this.#learn(id, await this.#api.find(VMS, id));
    return this.get(id);
  }

  #learn(id: string, vm: Vm | undefined): void {
    this.#readSingly.add(id);
    this.#store(id, vm);
  }

  #store(id: string, listed: Vm | undefined): void {
    const before = this.#vms.get(id);
    const after = listed && !isDestroyed(listed) ? listed : undefined;
    if (isDeepStrictEqual(before, after)) return;
    if (before) this.#byName.delete(shortName(before.name), id);
    if (after) this.#byName.add(shortName(after.name), id);
    if (after) this.#vms.set(id, after);
    else this.#vms.delete(id);
    for (const listener of this.#listeners) for (const vm of [before, after]) if (vm) listener(vm);
  }
}
