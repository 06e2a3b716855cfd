import type { CloudStackApi } from '../client/api.ts';
import type { Parameters } from '../client/connection.ts';
import { FIREWALL_RULES, RULES, type FirewallRule, type Rule } from '../client/resources.ts';
import { setTags } from '../client/tags.ts';
import { listOnAddress, withOwnedFirewall, type AddressState } from './address-state.ts';
import { ownerTags, type LoadBalancerRef } from './ownership.ts';

/**
 * Makes one load balancer's changes to the rules and firewall of one address. `state` follows each change that
 * succeeds, so it is still right after a later change has failed.
 */
export class AddressWriter {
  readonly #api: CloudStackApi;
  readonly #owner: LoadBalancerRef;
  #state: AddressState;

  constructor(api: CloudStackApi, owner: LoadBalancerRef, state: AddressState) {
    this.#api = api;
    this.#owner = owner;
    this.#state = state;
  }

  get state(): AddressState {
    return this.#state;
  }

  async createRule(parameters: Parameters): Promise<Rule> {
    const publicipid = this.#state.address.id;
    const rule = await this.#api.write(RULES, 'createLoadBalancerRule', { ...parameters, publicipid });
    this.#update({ rules: [...this.#state.rules, rule] });
    return rule;
  }

  async updateRule({ id }: Rule, parameters: Parameters): Promise<Rule> {
    const updated = await this.#api.write(RULES, 'updateLoadBalancerRule', { id, ...parameters });
    this.#update({ rules: this.#state.rules.map((rule) => (rule.id === id ? updated : rule)) });
    return updated;
  }

  async deleteRule({ id }: Rule): Promise<void> {
    await this.#api.run('deleteLoadBalancerRule', { id });
    const { address, rules, firewall } = this.#state;
    this.#update({ rules: rules.filter((rule) => rule.id !== id) });
    // The swisstxt provider made its rules with `openfirewall`, and CloudStack deletes such a firewall rule with its rule.
    if (firewall.length > 0) this.#update({ firewall: await listOnAddress(this.#api, FIREWALL_RULES, address) });
  }

  async createFirewallRule(parameters: Parameters): Promise<FirewallRule> {
    const ipaddressid = this.#state.address.id;
    const rule = await this.#api.write(FIREWALL_RULES, 'createFirewallRule', { ipaddressid, ...parameters });
    this.#update({ firewall: [...this.#state.firewall, rule] });
    return rule;
  }

  /** Tags rules of `state.firewall` as the load balancer's own, or corrects their tags. */
  async tagFirewallRules(rules: readonly FirewallRule[]): Promise<void> {
    await setTags(this.#api, 'FirewallRule', rules, ownerTags(this.#owner));
    this.#update(withOwnedFirewall(this.#state, this.#owner, rules));
  }

  async deleteFirewallRule({ id }: FirewallRule): Promise<void> {
    await this.#api.run('deleteFirewallRule', { id });
    this.#update({ firewall: this.#state.firewall.filter((rule) => rule.id !== id) });
  }

  #update(change: Partial<AddressState>): void {
    this.#state = { ...this.#state, ...change };
  }
}
