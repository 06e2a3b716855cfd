import type { KubeClient } from '../../../kube/client.ts';
import type { Tenant } from '../../../cloud/load-balancers.ts';
import { Refusal } from '../../../events/errors.ts';
import type { Inventory } from '../infra/inventory.ts';
import { machineNameIn } from '../machines/matching.ts';
import { VMIS, VMS } from '../infra/resources.ts';

/**
 * In a wrong namespace, or on a wrong server, every mirror looks deleted. Believing that would give each Service a new
 * address, or let it go while its real mirror stays. Another mirror is no evidence, since we may have just made it there.
 */
export class ScopeCheck {
  readonly #client: KubeClient;
  readonly #namespace: string;
  readonly #tenant: Tenant;
  readonly #inventory: Inventory;
  /** The server on which each Service's mirror was seen. */
  readonly #seenOn = new Map<string, string>();

  constructor(client: KubeClient, namespace: string, tenant: Tenant, inventory: Inventory) {
    this.#client = client;
    this.#namespace = namespace;
    this.#tenant = tenant;
    this.#inventory = inventory;
  }

  saw(name: string): void {
    if (!this.#seenOn.has(name)) this.#seenOn.set(name, this.#client.kubeconfig.server);
  }

  forget(name: string): void {
    this.#seenOn.delete(name);
  }

  /** Throws a Refusal unless this mirror has been here, or some Node's machine is, or no Node names a machine. */
  async believeAbsent(name: string): Promise<void> {
    if (this.#seenOn.get(name) === this.#client.kubeconfig.server) return;
    const { nodes } = this.#tenant;
    await nodes.ready();
    const machines = [...nodes.values()].flatMap(
      ({ spec }) => machineNameIn(spec?.providerID ?? '', this.#namespace) ?? [],
    );
    if (machines.length === 0) return;
    const { instances, definitions } = this.#inventory;
    await Promise.all([instances.ready(), definitions.ready()]);
    const witness = machines.find((machine) => instances.get(machine) ?? definitions.get(machine));
    // Read live, since the inventory can outlast a change of server.
    if (witness && (await this.#client.api(instances.get(witness) ? VMIS : VMS, this.#namespace).find(witness))) return;
    throw new Refusal({
      reason: 'WrongScope',
      message:
        `Neither this load balancer nor any Node's machine is in ${this.#namespace}, so nothing is changed. ` +
        "Check the cloud config's namespace and kubeconfig.",
    });
  }
}
