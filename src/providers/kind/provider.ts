// The kind provider. A kind cluster's Nodes are containers on a Docker or Podman engine, and each of its load balancers is
// a group of proxy containers that we run on the same engine and network.
//
//   engine/          is a client for the Docker Engine API. Every other folder reads and writes through it.
//   discovery/       finds the kind clusters on the engine and their credentials, and offers each cluster as a tenant.
//   machines/        maps a Node to its container.
//   proxies/         describes single proxy containers (their labels, specs and configuration files), and runs them.
//   load-balancers/  gives a Service its group of proxies. Start at provisioner.ts, and go on to ensure-proxies.ts.
//   doctor/          checks the engine and a cluster's containers for `underkube doctor`.
//
// The engine holds all the state. Labels say what each proxy is for, and every reconcile starts from a live listing.

import type { Provider, ProviderOptions } from '../../cloud/provider.ts';
import { readText } from '../../lib/text-files.ts';
import { managesNodes } from '../../plans/controllers.ts';
import { proxyImagesOf } from './config.ts';
import { KindSource } from './discovery/source.ts';
import { diagnoseKind } from './doctor/diagnose.ts';
import { EngineConnection } from './engine/connection.ts';
import { engineEndpointsOf } from './engine/endpoints.ts';
import { Engine } from './engine/engine.ts';
import { kindLoadBalancers } from './load-balancers/load-balancers.ts';
import { KindMachines } from './machines/machines.ts';
import { HostPorts } from './proxies/host-ports.ts';

/** `publishPorts` is the value of `--enable-lb-port-mapping`. */
export function openProvider(options: ProviderOptions, { publishPorts }: { publishPorts: boolean }): Provider {
  const { env, telemetry } = options;
  const images = proxyImagesOf(options);
  const engine = new Engine(
    new EngineConnection(engineEndpointsOf(env, process.platform, readIfPresent)),
    telemetry.log,
  );
  const hostPorts = new HostPorts(engine);
  return {
    discoverTenants: (only) => new KindSource(engine, telemetry.log, only),
    cloudFor({ name }) {
      const cluster = { name, engine, images, publishPorts, hostPorts, log: telemetry.log.child({ cluster: name }) };
      const machines = new KindMachines(engine, name);
      return {
        name: 'kind',
        scope: name,
        machines,
        loadBalancers: kindLoadBalancers(cluster),
        start(controllers, signal) {
          if (managesNodes(controllers)) machines.watch(signal);
        },
        diagnose: ({ nodes }) => diagnoseKind(cluster, nodes),
      };
    },
  };
}

function readIfPresent(path: string): string | undefined {
  try {
    return readText(path);
  } catch {
    return undefined;
  }
}
