import type { Provider, ProviderOptions } from '../../cloud/provider.ts';
import { readText } from '../../lib/text-files.ts';
import { managesNodes } from '../../plans/controllers.ts';
import { imagesOf } from './config.ts';
import { KindSource } from './discovery/source.ts';
import { diagnose } from './doctor/diagnose.ts';
import { Connection } from './engine/connection.ts';
import { endpointsOf } from './engine/endpoints.ts';
import { Engine } from './engine/engine.ts';
import { kindLoadBalancers } from './load-balancers/load-balancers.ts';
import { KindMachines } from './machines/machines.ts';
import { HostPorts } from './proxies/host-ports.ts';

/** `publishPorts` is `--enable-lb-port-mapping`. */
export function openProvider(options: ProviderOptions, { publishPorts }: { publishPorts: boolean }): Provider {
  const { env, telemetry } = options;
  const images = imagesOf(options);
  const engine = new Engine(new Connection(endpointsOf(env, process.platform, readIfPresent)), telemetry.log);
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
        diagnose: ({ nodes }) => diagnose(cluster, nodes),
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
