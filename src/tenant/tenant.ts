import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Cloud, Controllers, Provider } from '../cloud/provider.ts';
import type { TenantSpec } from '../cloud/tenant-source.ts';
import { nodeCache, serviceCache } from '../controller/caches.ts';
import type { ControllerSettings } from '../controller/context.ts';
import { runControllers } from '../controller/controllers.ts';
import type { KubeClient } from '../kube/client.ts';
import { Election, type ElectionOptions, type Term } from '../kube/election.ts';
import { rateLimit } from '../lib/rate-limit.ts';
import { aborted } from '../lib/time.ts';
import { enabledControllers } from '../plans/controllers.ts';
import { ScopeCheck } from '../safety/scope-check.ts';
import type { ProcessTelemetry, TenantTelemetry } from '../telemetry/telemetry.ts';

/** How each tenant of this process is served. */
export interface TenantOptions {
  provider: Provider;
  telemetry: ProcessTelemetry;
  /** Whether logs and metrics name the tenant, which they must when the process can have several. */
  isNamed: boolean;
  /** The controllers that `--controllers` asks for. */
  controllers: Controllers;
  /** Absent in a process that only serves the webhook, which then never connects to the tenant. */
  controller?: ControllerOptions;
}

export interface ControllerOptions {
  settings: ControllerSettings;
  /** Absent when leader election is off. */
  lease?: Omit<ElectionOptions, 'identity'>;
  /** The limit on requests to the tenant's API server, if there is one. */
  rate?: { perSecond: number; burst: number };
}

/** One served cluster, with all that belongs to it: its cloud, telemetry, client, caches, Lease and controllers. */
export class Tenant {
  readonly cloud: Cloud;
  readonly controllers: Controllers;
  readonly telemetry: TenantTelemetry;
  readonly #spec: TenantSpec;
  readonly #options: TenantOptions;
  readonly #signal: AbortSignal;

  /** Nothing of the tenant outlives `signal`. */
  constructor(spec: TenantSpec, options: TenantOptions, signal: AbortSignal) {
    const { log, metrics } = options.telemetry;
    const name = options.isNamed ? spec.cluster.name : undefined;
    this.#spec = spec;
    this.#options = options;
    this.#signal = signal;
    this.telemetry = { log: name ? log.child({ cluster: name }) : log, metrics: metrics.forTenant(name, signal) };
    this.cloud = options.provider.cloudFor(spec.cluster);
    this.controllers = enabledControllers(options.controllers, this.cloud);
  }

  /**
   * Serves the tenant until its signal aborts. When `draining` aborts, the controllers stop and the Lease is released,
   * but the cloud's caches stay current so that the webhook can go on answering.
   */
  async run(draining: AbortSignal): Promise<void> {
    const { controller } = this.#options;
    const signal = this.#signal;
    if (!controller) {
      // Of the webhook's two mutations, only that of Nodes reads the infra.
      this.cloud.start({ ...this.controllers, nodeLifecycle: false, services: false }, signal);
      return aborted(signal);
    }
    const client = this.#spec.connect(this.telemetry);
    try {
      this.cloud.start(this.controllers, signal);
      await this.#control(client, controller, AbortSignal.any([signal, draining]));
    } finally {
      client.close();
    }
    await aborted(signal);
  }

  /** Runs the controllers whenever this replica leads. A standby keeps the Node and Service caches filled, to take over sooner. */
  async #control(direct: KubeClient, { settings, lease, rate }: ControllerOptions, signal: AbortSignal): Promise<void> {
    const { cloud, controllers, telemetry } = this;
    const client = rate ? direct.rateLimited(rateLimit(rate.perSecond, rate.burst)) : direct;
    const nodes = nodeCache(client, cloud.machines).start(signal);
    const services = serviceCache(client);
    if (controllers.services) services.start(signal);
    const scopeCheck = new ScopeCheck(cloud.machines, nodes);
    const shared = { client, telemetry, cloud, controllers, settings, nodes, services, scopeCheck };
    const lead = (term: Term): Promise<void> => runControllers(shared, term);
    if (!lease) return lead({ signal, assertLeading: () => signal.throwIfAborted() });
    // The Lease is never rate limited, so that a backlog of other requests cannot cost us the lead.
    await new Election(direct, { ...lease, identity: `${hostname()}_${randomUUID()}` }).run(lead, signal);
  }
}
