import type { LoadBalancers, Provisioned, Provisioner, TenantAccess } from '../../../cloud/load-balancers.ts';
import { MEMBERS } from '../client/resources.ts';
import { review } from '../desired/desired.ts';
import { readAddressStates } from '../state/address-state.ts';
import { AccountListing } from '../state/listing.ts';
import type { LoadBalancerRef } from '../state/ownership.ts';
import { createContext, type CloudStackContext } from './context.ts';
import { CloudStackProvisioner } from './provisioner.ts';
import { removeLoadBalancer } from './removal.ts';

export class CloudStackLoadBalancers implements LoadBalancers {
  readonly pollMs: number;
  readonly timeoutMs = 300_000;
  readonly review = review;
  /** `start` replaces this with the leader's context, so that orphans are removed under the address locks that Services take. */
  #context: CloudStackContext;
  #provisioner: CloudStackProvisioner | undefined;

  constructor(context: CloudStackContext) {
    this.#context = context;
    this.pollMs = context.connection.config.refreshMs;
  }

  servesClass(): boolean {
    return false;
  }

  start(tenant: TenantAccess, signal: AbortSignal): Provisioner {
    this.#context = createContext(this.#context, { signal, check: tenant.assertLeading });
    this.#provisioner = new CloudStackProvisioner(this.#context, tenant, signal).start();
    return this.#provisioner;
  }

  /** A Go provider's rules name no cluster, and an account can hold several clusters, so they are listed only once adopted. */
  async list({ countBackends = false } = {}): Promise<Provisioned[]> {
    const context = this.#context;
    const { api } = context;
    await this.#provisioner?.forgetDeletedServices();
    const listing = await AccountListing.read(api);
    const ours = listing.owners().filter(({ cluster }) => cluster === context.cluster);
    const describe = async (owner: LoadBalancerRef): Promise<Provisioned> => {
      const states = listing.addressStates(owner.name);
      const [namespace = '', name = ''] = owner.service.split('/');
      const [rule] = states.flatMap(({ rules }) => rules);
      const members = countBackends && rule ? await api.list(MEMBERS, { id: rule.id }) : undefined;
      return {
        name: owner.name,
        description: `CloudStack load balancer ${owner.name}`,
        service: { namespace, name },
        tenant: owner.tenant || undefined,
        addresses: states.map(({ address }) => address.ipaddress),
        readyBackends: members?.filter(({ state }) => state === 'Running').length,
        remove: async () => {
          await this.#provisioner?.forgetDeletedServices();
          return removeLoadBalancer(context, owner, await readAddressStates(api, owner));
        },
      };
    };
    return Promise.all(ours.map(describe));
  }
}
