import type { KubeClient } from '../kube/client.ts';
import type { KubeconfigSource } from '../kube/kubeconfig.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import type { DoctorInput, Finding } from './diagnostics.ts';
import type { LoadBalancers, Provisioned } from './load-balancers.ts';
import type { Machines } from './machines.ts';
import type { ClusterName, TenantSource } from './tenant-source.ts';

// The provider contract. A provider is one kind of infra, opened once for the process. It gives each tenant a Cloud.

export interface ProviderOptions {
  /** The text of `--cloud-config`. */
  config: string | undefined;
  env: Readonly<Record<string, string | undefined>>;
  telemetry: Telemetry;
  /** Aborts when the process begins to shut down. */
  signal: AbortSignal;
  /**
   * Makes a client for an infra that is a Kubernetes cluster. Without a kubeconfig, that is the cluster which the process
   * runs in. A kubeconfig that cannot be used is a UsageError that names `setting`.
   */
  connect: (setting: string, kubeconfig: KubeconfigSource | undefined) => KubeClient;
  /** A client for the tenant that the flags name. It is absent for a command that must work when the tenant is gone. */
  tenant?: () => KubeClient;
}

/** Each provider's `openProvider` returns one. It checks the config, throwing UsageError, and sends the infra no request. */
export interface Provider {
  cloudFor(cluster: ClusterName): Cloud;
  /** Present when the infra knows its own tenants, which then need no `--kubeconfig`. With `only`, it lists just that one. */
  discoverTenants?(only: string | undefined): TenantSource;
}

/** Which controllers run, under the names that `--controllers` has for them. */
export interface Controllers {
  /** `cloud-node` initializes Nodes, and keeps their labels and addresses current. */
  nodes: boolean;
  /** `cloud-node-lifecycle` taints a Node whose machine is halted, and deletes one whose machine is gone. */
  nodeLifecycle: boolean;
  /** `service` gives LoadBalancer Services their load balancers. */
  services: boolean;
}

/** The infra as one tenant sees it. */
export interface Cloud {
  /** The provider's name, as in `--cloud-provider`. */
  readonly name: string;
  /** The part of the infra that serves the tenant, such as a namespace or a project. The tenant's users can read this text. */
  readonly scope: string;
  /** The cluster name that load balancers are listed under, if the cloud config can override `--cluster-name`. */
  readonly clusterName?: string;
  /** The controllers that the cloud config turns off. */
  readonly disabled?: Partial<Controllers>;
  readonly machines: Machines;
  readonly loadBalancers: LoadBalancers;
  /**
   * Starts the caches that `machines` and `loadBalancers` share, as far as these controllers need them, and keeps them
   * current until `signal` aborts. Every replica calls it once, before any lookup.
   */
  start(controllers: Controllers, signal: AbortSignal): void;
  /** Checks the infra for `underkube doctor`, and changes nothing. */
  diagnose(input: DoctorInput): Promise<Finding[]>;
  /**
   * For `cleanup --include-machines`, where the cloud supports it. Each function lists one kind of resource that the
   * cluster's machines consist of, and they are in the order of removal. It throws UsageError unless those resources are
   * marked as this cluster's beyond doubt.
   */
  machineResources?(): (() => Promise<Removable[]>)[];
}

export type Removable = Pick<Provisioned, 'description' | 'remove'>;
