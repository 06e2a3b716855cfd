import { readText } from '../../lib/text-files.ts';
import type { OpenProvider } from '../../cloud/provider.ts';
import { diagnose } from './doctor/diagnose.ts';
import { KindDiscovery } from './discovery/source.ts';
import { Connection } from './engine/connection.ts';
import { endpointsOf } from './engine/endpoints.ts';
import { Engine } from './engine/engine.ts';
import { kindLoadBalancers } from './load-balancers/load-balancers.ts';
import { KindMachines } from './machines/machines.ts';
import { HostPorts } from './proxies/host-ports.ts';
import { imagesOf } from './config.ts';

export const openProvider: OpenProvider = (options) => {
  const { env, publishPorts, telemetry } = options;
  const images = imagesOf(options);
  const engine = new Engine(new Connection(endpointsOf(env, process.platform, readIfPresent)), telemetry.log);
  const hostPorts = new HostPorts(engine);
  return {
    discovery: new KindDiscovery(engine, telemetry.log),
    cloudFor({ name }) {
      const cluster = { name, engine, images, publishPorts, hostPorts, log: telemetry.log.child({ cluster: name }) };
      return {
        name: 'kind',
        scope: name,
        machines: new KindMachines(engine, name),
        loadBalancers: kindLoadBalancers(cluster),
        diagnose: (tenant) => diagnose(cluster, tenant),
      };
    },
  };
};

function readIfPresent(path: string): string | undefined {
  try {
    return readText(path);
  } catch {
    return undefined;
  }
}
