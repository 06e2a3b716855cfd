import type { Logger } from '../../telemetry/log.ts';
import type { ProxyImages } from './config.ts';
import type { Engine } from './engine/engine.ts';
import type { HostPorts } from './proxies/host-ports.ts';

/** One kind cluster, with the engine that it runs on and the settings of its load balancers. */
export interface KindCluster {
  name: string;
  engine: Engine;
  images: ProxyImages;
  /** Whether each Service's ports are also published on the engine's host. */
  publishPorts: boolean;
  hostPorts: HostPorts;
  log: Logger;
}
