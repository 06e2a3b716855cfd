import type { Node, StringMap } from '../kube/objects.ts';
import type { Notice } from '../events/errors.ts';

/** Names a Node's machine outright. */
export const INSTANCE_ID_LABEL = 'node.kubernetes.io/instance-id';
/** Where the KubeVirt CSI driver looks for a Node's machine. */
export const CLUSTER_NAMESPACE_ANNOTATION = 'cluster.x-k8s.io/cluster-namespace';

export interface NodeAddress {
  type: string;
  address: string;
}

/** What a Node runs on. */
export interface Machine {
  providerID: string;
  name: string;
  /** Halted means that the guest is known not to run. A machine that is migrating or of unknown state is not. */
  state: 'running' | 'halted';
  /** In a stable order. Empty when the infra reports none, which leaves a Node's addresses as they are. */
  addresses: NodeAddress[];
  /** Addresses that are not published, but that a kubelet may name with `--node-ip`. */
  otherAddresses?: string[];
  zone?: string;
  region?: string;
  instanceType?: string;
  /** Keeps the zone and region that a Node has, even when these differ. */
  topologyIsPinned?: boolean;
  /** Set on the Node where it lacks them. `trimNode` must keep their keys. */
  annotations?: StringMap;
  /** For `underkube status` alone; tenants never see it. */
  host?: string;
  notices?: Notice[];
}

/**
 * The machines of one tenant. A lookup answers found or absent, or it throws: an error, a cold cache, and an ambiguous
 * or refused match (a Refusal) are never "absent".
 */
export interface Machines {
  /** Fills the inventory and keeps it current. Called once, before any lookup, in every replica. */
  start(signal: AbortSignal): void;
  /** Whether a providerID is in one of this cloud's forms. Nodes with any other are left alone. */
  owns(providerID: string): boolean;
  /** The machine of a Node, by its providerID if it has one. From memory, and on a miss by a live read. */
  find(node: Node): Promise<Machine | undefined>;
  /** As `find`, for a Node whose providerID we own, but always by a live read. A Node is deleted on this word alone. */
  confirm(node: Node): Promise<Machine | undefined>;
  /** Terms that stand for the machines that could be this Node's. Pure, and cheap: the Node cache is indexed by them. */
  termsOf(node: Node): string[];
  /** Calls `changed` with the terms of a machine that appears, changes or goes. */
  subscribe(changed: (terms: string[]) => void, signal: AbortSignal): void;
  /** Changes when lookups start to ask elsewhere, as when a rotated kubeconfig names another server. */
  source(): string;
}
