import type { Notice } from '../events/notice.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Ingress, Node, Service } from '../kube/objects.ts';
import type { WatchCache } from '../kube/watch-cache.ts';

/** The load balancers of one tenant. */
export interface LoadBalancers {
  /** How often a load balancer that has no address is read again. */
  readonly pollMs: number;
  /** How long a Service may wait for an address before it gets a Warning. */
  readonly timeoutMs: number;
  /** Whether a Service with this `loadBalancerClass` is ours. One with no class always is. */
  servesClass(loadBalancerClass: string): boolean;
  /**
   * Says which parts of a Service will not work as written. It is pure. The webhook returns the notices as warnings, for a
   * Service that has no UID, node ports or IP families yet. The controller adds them to whatever `ensure` reports.
   */
  review(service: Service): Notice[];
  /** Called each time this replica becomes the leader. It must not wait for the infra. */
  start(tenant: TenantAccess, signal: AbortSignal): Provisioner;
  /** Lists the infra's load balancers that bear this cluster's name, whoever made them. It works without the tenant. */
  list(options?: { countBackends?: boolean }): Promise<Provisioned[]>;
}

/** The tenant cluster, as a Provisioner may use it. */
export interface TenantAccess {
  /** The UID of `default/kubernetes`. We mark everything that we create in the infra with it. */
  identity(): string;
  /**
   * Identifies the last time that underkube took the Lease from another provider, if it is known to have come back so. A load
   * balancer that was last written under another value has been in that provider's hands since, and must be adopted again.
   */
  readonly takeover: string | undefined;
  readonly client: KubeClient;
  /** Every Node, trimmed, by name. Await `ready()` before taking a Node's absence for a fact. */
  readonly nodes: WatchCache<Node>;
  /** The LoadBalancer Services, and those that still have a load balancer. It is synced, and indexed by load balancer name. */
  readonly services: WatchCache<Service>;
  /** Sets annotations on a Service, or removes those that are null. A cloud keeps here what must survive a crash. */
  annotate(service: Service, annotations: Record<string, string | null>): Promise<void>;
  /**
   * Whether the cloud config points at the part of the infra that holds this cluster. A wrong namespace or project also
   * answers "not found", so ask this before you act on a load balancer being missing.
   */
  isScopeConfirmed(): Promise<boolean>;
  /** Queues the Service with this load balancer name. If there is no such Service, it starts a search for orphans. */
  changed(loadBalancerName: string): void;
  /** Throws once this replica no longer leads. Call it before each write to the infra. */
  assertLeading: () => void;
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
  /** The new `status.loadBalancer.ingress` of the Service. An empty list withdraws the address that it has. */
  ingress: Ingress[];
  /** The problems that hold now, the most pressing first. They go into the Service's condition. */
  notices: Notice[];
  /** Stands in for the notices of `LoadBalancers.review`, when the existing load balancer shows that some do not hold. */
  review?: Notice[];
  /** What this call did that the user should hear of once. These become Events, and stay out of the condition. */
  events?: Notice[];
  /**
   * The failures of parts of the work, which the controller reports ahead of `notices`. It retries the Service unless
   * all of them are TerminalErrors. A Service that can have no address as it is written must have a TerminalError here.
   */
  errors?: unknown[];
}

/** A load balancer as the infra holds it. */
export interface Provisioned {
  /** `loadBalancerName` of the Service that it was made for. */
  name: string;
  /** Names it for people, as in `Service infra/a0123…`. */
  description: string;
  /** The Service that it was made for, where the infra records it. */
  service?: { namespace: string; name: string };
  /** The identity of the tenant that it was made for. The Go providers record none. */
  tenant?: string;
  addresses: string[];
  /** It is set when `countBackends` was asked for, and the infra can tell. */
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
