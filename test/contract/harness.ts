import type { Tenant } from '../../lab/tenant.ts';

/** A machine, and what the product should make of its Node. */
export interface ContractMachine {
  /** The name that its kubelet registers. */
  name: string;
  providerID: string;
  /** Addresses and labels that its Node must have. It may have more. */
  addresses: string[];
  labels: Record<string, string>;
}

/** A load balancer, read from the infra itself and never through the product. */
export interface HeldLoadBalancer {
  /** `loadBalancerName` of the Service that it was made for. */
  name: string;
  addresses: string[];
  /** The ports that clients connect to. */
  ports: number[];
}

/** One cloud, with no machine that has a Node, no load balancer, and the product not running. */
export interface CloudHarness {
  tenant: Tenant;
  /** Whether `deploy` registers the webhook, so that Nodes are born initialized. */
  webhook: boolean;
  /** Two IPv4 addresses from which `admits` can try a load balancer. */
  clients: readonly [string, string];
  /** Starts the product with these extra flags, and resolves when it works. A `Deployment` of the lab will do. */
  deploy(flags?: string[]): Promise<{ stop(): Promise<unknown>; start(): Promise<unknown> }>;
  /** A running machine. `name` is a suggestion, unique within a test. The other methods get the name that it returns. */
  addMachine(name: string): Promise<ContractMachine>;
  haltMachine(name: string): Promise<unknown>;
  startMachine(name: string): Promise<unknown>;
  destroyMachine(name: string): Promise<unknown>;
  /** All that the infra holds for this tenant. Whatever is left of a removed one must show here too. */
  loadBalancers(): Promise<HeldLoadBalancer[]>;
  /** Whether the load balancer at `address` lets this client through on port 80. */
  admits(address: string, client: string): Promise<boolean>;
}

export type OpenHarness = () => CloudHarness | Promise<CloudHarness>;
