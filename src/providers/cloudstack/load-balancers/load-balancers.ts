import type { Logger } from '../../../telemetry/log.ts';
import type { LoadBalancers, Provisioned, Provisioner, TenantAccess } from '../../../cloud/load-balancers.ts';
import { AddressPool } from '../addresses/pool.ts';
import { Api } from '../client/api.ts';
import type { Connection, Lifetime } from '../client/connection.ts';
import { Environment } from '../client/environment.ts';
import { review } from './desired.ts';
import type { Inventory } from '../machines/inventory.ts';
import type { Owner } from '../state/ownership.ts';
import { CloudStackProvisioner } from './provisioner.ts';
import { removeLoadBalancer, type Remover } from './removal.ts';
import { MEMBERS } from '../client/resources.ts';
import { readSites } from '../state/read-state.ts';
import { Survey } from '../state/listing.ts';

export interface Parts {
  cluster: string;
  connection: Connection;
  inventory: Inventory;
  log: Logger;
}

export class CloudStackLoadBalancers implements LoadBalancers {
  readonly pollMs: number;
  readonly timeoutMs = 300_000;
  readonly review = review;
  readonly #parts: Parts;
  /** The leader's, while there is one: the sweep of orphans must take the same locks as the Services. */
  #remover: Remover;
  #provisioner: CloudStackProvisioner | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.pollMs = parts.connection.config.refreshMs;
    this.#remover = this.#removerFor({});
  }

  servesClass(): boolean {
    return false;
  }

  start(tenant: TenantAccess, signal: AbortSignal): Provisioner {
    const { cluster, inventory } = this.#parts;
    this.#remover = this.#removerFor({ signal, check: tenant.assertLeading });
    const around = { ...this.#remover, tenant, cluster, environment: new Environment(this.#remover.api) };
    this.#provisioner = new CloudStackProvisioner(around, tenant, inventory, signal).start();
    return this.#provisioner;
  }

  /** The Go providers' rules name no cluster, and an account can hold several, so those are listed only once adopted. */
  async list({ countBackends = false } = {}): Promise<Provisioned[]> {
    const remover = this.#remover;
    const { api } = remover;
    await this.#provisioner?.dismissDeparted();
    const survey = await Survey.take(api);
    const ours = survey.owners().filter(({ cluster }) => cluster === this.#parts.cluster);
    const describe = async (owner: Owner): Promise<Provisioned> => {
      const sites = survey.sitesOf(owner.name);
      const [namespace = '', name = ''] = owner.service.split('/');
      const [rule] = sites.flatMap(({ rules }) => rules);
      const members = countBackends && rule ? await api.list(MEMBERS, { id: rule.id }) : undefined;
      return {
        name: owner.name,
        description: `CloudStack load balancer ${owner.name}`,
        service: { namespace, name },
        tenant: owner.tenant || undefined,
        addresses: sites.map(({ address }) => address.ipaddress),
        readyBackends: members?.filter(({ state }) => state === 'Running').length,
        remove: async () => {
          await this.#provisioner?.dismissDeparted();
          return removeLoadBalancer(remover, owner, await readSites(api, owner));
        },
      };
    };
    return Promise.all(ours.map(describe));
  }

  #removerFor(lifetime: Lifetime): Remover {
    const api = new Api(this.#parts.connection, lifetime);
    return { api, pool: new AddressPool(api), log: this.#parts.log };
  }
}
