import { KubeClient } from '../kube/client.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';

export interface ClusterName {
  /** A valid label value. */
  name: string;
  /** False when the name is only the default of `--cluster-name`, which many clusters share. */
  given: boolean;
}

/** A cluster that should be served. */
export interface TenantSpec {
  cluster: ClusterName;
  /** Makes a client for the cluster's API server, which the caller closes. It throws when the kubeconfig cannot be used. */
  connect: (telemetry: Telemetry) => KubeClient;
}

/** What a source tells of its tenants. Calls for one cluster name must not overlap. */
export interface TenantHandler {
  /** Starts to serve a cluster. If a tenant of that name is running, it is stopped first. */
  add(tenant: TenantSpec): Promise<void>;
  /** Resolves once the tenant of that name has stopped, and so writes nothing more. */
  remove(name: string): Promise<void>;
}

/** Says which tenants there are. */
export interface TenantSource {
  /** The tenants that can be reached now. */
  list(): Promise<TenantSpec[]>;
  /** Tells `handler` of each tenant that appears, changes its credentials or goes, until `signal` aborts. */
  follow(handler: TenantHandler, signal: AbortSignal): Promise<void>;
}
