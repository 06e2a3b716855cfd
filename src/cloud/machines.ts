import type { Notice } from '../events/notice.ts';
import type { Node, StringMap } from '../kube/objects.ts';

export interface NodeAddress {
  type: string;
  address: string;
}

/** What a Node runs on. */
export interface Machine {
  providerID: string;
  name: string;
  /** `halted` means that the guest is known not to be running. A machine that is migrating, or whose state is unknown, is `running`. */
  state: 'running' | 'halted';
  /** The addresses, in a stable order. The list is empty when the infra reports none, which leaves a Node's addresses as they are. */
  addresses: NodeAddress[];
  /** Addresses that are not published, but that a kubelet may name with `--node-ip`. */
  otherAddresses?: string[];
  /** For each type that appears here, the operator wants one of these addresses first, even if the Node has another first. */
  preferredAddresses?: NodeAddress[];
  /** Sentences that say why `addresses` is empty and what to check, for the Warning on a Node that has no address. */
  whyNoAddress?: string;
  zone?: string;
  region?: string;
  instanceType?: string;
  /** When true, an initialized Node keeps its zone and region labels even if the machine's have changed. */
  topologyIsPinned?: boolean;
  /** Annotations to set on a Node that lacks them. Their keys must be in `Machines.nodeMetadata`. */
  annotations?: StringMap;
  /** The hypervisor. Only `underkube status` shows it, and the tenant never learns it. */
  host?: string;
  notices?: Notice[];
}

/**
 * The machines of one tenant. A lookup answers found or absent, or it throws. A failed request, a cache that is not
 * filled yet, and a match that is ambiguous or another cluster's are never "absent".
 */
export interface Machines {
  /** The keys of the Node labels and annotations that only this cloud reads or sets. The Node cache keeps them for it. */
  readonly nodeMetadata?: { labels: string[]; annotations: string[] };
  /** Whether a providerID is in one of this cloud's forms. Nodes with any other are left alone. */
  owns(providerID: string): boolean;
  /** Finds a Node's machine, by its providerID if it has one. It answers from the cache, and reads the infra on a miss. */
  find(node: Node): Promise<Machine | undefined>;
  /** As `find`, for a Node whose providerID we own, but it always reads the infra. A Node is deleted only on this answer. */
  confirm(node: Node): Promise<Machine | undefined>;
  /** The names or IDs under which this Node's machine could be known. The Node cache is indexed by them, so it is pure and cheap. */
  indexKeysOf(node: Node): string[];
  /** The index keys of every machine in the cloud's cache. A Node that has none of them has no machine there. */
  indexKeys(): Promise<Set<string>>;
  /** Calls `changed` with the index keys of each machine that appears, changes or goes. */
  subscribe(changed: (indexKeys: string[]) => void, signal: AbortSignal): void;
  /** Identifies the server that lookups ask. It changes when, for example, a rotated kubeconfig names another one. */
  server(): string;
}
