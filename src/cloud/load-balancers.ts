import type { KubeClient } from '../kube/client.ts';
import type { Ingress, Node, Service } from '../kube/objects.ts';
import type { WatchCache } from '../kube/watch-cache.ts';
import type { Notice } from '../events/errors.ts';

/** The load balancers of one tenant. */
export interface LoadBalancers {
  /** How often a load balancer without an address is looked at again, and when its wait becomes a Warning. */
  readonly pollMs: number;
  readonly timeoutMs: number;
  /** Whether a Service with this `loadBalancerClass` is ours. One with no class always is. */
  servesClass(loadBalancerClass: string): boolean;
  /**
   * What will not work as written. Pure: the webhook returns these as warnings, for a Service that has no UID, node ports
   * or IP families yet. The controller adds them to whatever `ensure` reports.
   */
  review(service: Service): Notice[];
  /** Called each time this replica becomes the leader. It must not wait for the infra. */
  start(tenant: Tenant, signal: AbortSignal): Provisioner;
  /** A live listing of what stands under this cluster's name, whoever made it. It needs no tenant. */
  list(options?: { countBackends?: boolean }): Promise<Provisioned[]>;
}

/** The tenant cluster, as a Provisioner may use it. */
export interface Tenant {
  /** The UID of `default/kubernetes`. Everything that we create is stamped with it. */
  identity(): string;
  readonly client: KubeClient;
  /** Every Node, trimmed, by name. Await `ready()` before taking a Node's absence for a fact. */
  readonly nodes: WatchCache<Node>;
  /** The Services that are or were ours, by `namespace/name`, and by load balancer name through `lookup`. Synced. */
  readonly services: WatchCache<Service>;
  /** Sets annotations on a Service, or removes those that are null. For what must be recorded before it is used. */
  annotate(service: Service, annotations: Record<string, string | null>): Promise<void>;
  /** Has the Service with this load balancer name reconciled soon. With no such Service, orphans are looked for. */
  changed(loadBalancerName: string): void;
  /** Throws once this replica no longer leads. Call it before each write to the infra. */
  checkTerm: () => void;
}

/** Calls for one Service never overlap; those for different Services do. */
export interface Provisioner {
  /**
   * Brings a Service's load balancer to what the Service asks, writing only on a difference, and returns without waiting
   * for an address. When it throws, the Service keeps the addresses that it has and shows the error. `live` is set
   * for a poll or a retry, when the cloud should not go by its cache alone.
   */
  ensure(service: Service, options: { live: boolean }): Promise<Outcome>;
  /** Removes a Service's load balancer. True once a live read shows nothing left; false while it is on its way out. */
  remove(service: Service): Promise<boolean>;
}

export interface Outcome {
  /** Empty while there is no address. It replaces the Service's own, so empty also withdraws one. */
  ingress: Ingress[];
  /** What stands now. The first gives its reason to the Service's condition. */
  notices: Notice[];
  /** What this call did that the user should hear of. These become Events alone. */
  events?: Notice[];
  /** Part of the work failed, as a notice says, and should be tried again with back-off. */
  incomplete?: boolean;
}

/** A load balancer as the infra holds it. */
export interface Provisioned {
  /** `loadBalancerName` of the Service that it was made for. */
  name: string;
  /** For people: `Service infra/a0123…`. */
  description: string;
  /** The Service that it was made for, where the infra records it. */
  service?: { namespace: string; name: string };
  /** The tenant identity that it is stamped with. The Go providers stamp none. */
  tenant?: string;
  addresses: string[];
  /** Set under `countBackends`, where the infra can tell. */
  readyBackends?: number;
  /** Removes it and all that was made for it. True once it is gone; false while it is on its way out. */
  remove(): Promise<boolean>;
}

/** The Go providers' name for a Service's load balancer: `a` and the UID without dashes, cut to 32 characters. */
export function loadBalancerName({ metadata }: { metadata: { uid: string } }): string {
  return `a${metadata.uid.replaceAll('-', '')}`.slice(0, 32);
}

export function isLoadBalancerName(name: string): boolean {
  return /^a[0-9a-f]{31}$/.test(name);
}
