import type { Cloud, Controllers } from '../cloud/provider.ts';
import { Recorder } from '../events/recorder.ts';
import { KubeClient } from '../kube/client.ts';
import type { Term } from '../kube/election.ts';
import type { Node, Service } from '../kube/objects.ts';
import { WatchCache } from '../kube/watch-cache.ts';
import { ScopeCheck } from '../safety/scope-check.ts';
import type { TenantTelemetry } from '../telemetry/telemetry.ts';

export interface ControllerSettings {
  nodeWorkers: number;
  serviceWorkers: number;
  /** How often every Node and every Service is reconciled. A resync reads caches, so it costs no request while nothing differs. */
  nodeResyncMs: number;
  serviceResyncMs: number;
  /** How soon a Node whose machine cannot be found is first looked at again. */
  nodeMonitorMs: number;
  orphanSweepMs: number;
  /** How often a Warning that still holds is recorded again. The Recorder has the default. */
  warningRepeatMs?: number;
  caBundle?: CaBundleSettings;
}

export interface CaBundleSettings {
  /** The PEM file of the authorities that sign the webhook's certificate. */
  file: string;
  /** The MutatingWebhookConfiguration's name. */
  configuration: string;
}

/** What the controllers of one tenant share for as long as the tenant runs, on a standby replica too. */
export interface SharedState {
  client: KubeClient;
  telemetry: TenantTelemetry;
  cloud: Cloud;
  controllers: Controllers;
  settings: ControllerSettings;
  nodes: WatchCache<Node>;
  services: WatchCache<Service>;
  scopeCheck: ScopeCheck;
}

/** What the controllers of one tenant share for one term of leadership. Its client sends nothing once the term is over. */
export interface Context extends SharedState, Term {
  recorder: Recorder;
}
