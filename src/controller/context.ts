import type { Cloud } from '../cloud/provider.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Node, Service } from '../kube/objects.ts';
import type { Recorder } from '../events/recorder.ts';
import type { WatchCache } from '../kube/watch-cache.ts';

export interface ControllerSettings {
  enabled: { nodes: boolean; nodeLifecycle: boolean; services: boolean };
  nodeWorkers: number;
  serviceWorkers: number;
  /** Backstops behind the watches. They read caches, so they cost no request while nothing differs. */
  nodeResyncMs: number;
  serviceResyncMs: number;
  /** How soon a Node whose machine cannot be found is first looked at again. */
  nodeMonitorMs: number;
  orphanSweepMs: number;
}

/** What the controllers of one tenant share for one term of leadership. */
export interface Context {
  client: KubeClient;
  cloud: Cloud;
  /** `Machines.source` when the inventory was started. */
  firstSource: string | undefined;
  nodes: WatchCache<Node>;
  services: WatchCache<Service>;
  recorder: Recorder;
  settings: ControllerSettings;
  signal: AbortSignal;
  /** Throws once the term is over. `client` calls it before each request. */
  checkTerm: () => void;
}
