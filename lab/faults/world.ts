import type { Service } from '../../src/kube/objects.ts';
import type { Deployment, DeployOptions } from '../deployment.ts';
import type { Tenant } from '../tenant.ts';
import type { Excusing } from './excuses.ts';
import type { Link } from './link.ts';
import type { Random } from './random.ts';

/** What a Node should show of a running machine. */
export interface MachineFacts {
  providerID: string;
  addresses: string[];
  labels?: Record<string, string>;
}

/** A machine that has joined the tenant, as a Node of the same name. */
export interface Member extends MachineFacts {
  name: string;
  state: 'running' | 'halted' | 'destroyed';
  ready: boolean;
  nodeUID: string;
}

/** A LoadBalancer Service as it now is, and the Nodes that have its ready Pods. */
export interface Exposed {
  service: Service;
  podNodes: string[];
}

/** Does something, and says what. Its choices come from `random` alone, so that a seed can be run again. */
export type Operation = (random: Random) => Promise<string>;

/**
 * One cloud, as the randomized test sees it, for one seed. It opens on an empty tenant, and on an infra that holds nothing
 * but another tenant's objects.
 */
export interface World {
  tenant: Tenant;
  /** The product reaches the infra through this alone. */
  infra: Link;
  /** Whether a Node that joins can be matched to a machine that is halted. */
  identifiesHalted: boolean;
  /** Makes one replica, and does not start it. */
  prepare(options: DeployOptions): Promise<Deployment>;
  addMachine(name: string): Promise<MachineFacts>;
  haltMachine(name: string): Promise<void>;
  startMachine(name: string): Promise<MachineFacts>;
  destroyMachine(name: string): Promise<void>;
  /** What else this infra's operators and controllers can do now. An operation may change the facts of a `running` member. */
  operations(running: Member[], exposed: Service[]): Operation[];
  /** Ends whatever of that would keep the product from finishing. */
  calm(): void;
  /** Throws unless each Service has exactly one load balancer, which matches it and has its address, and nothing else is left. */
  checkLoadBalancers(exposed: Exposed[], members: Member[], excuse: Excusing): Promise<void>;
  /** Throws if anything of the other tenant's has changed. */
  checkNeighbour(): Promise<void>;
}
