import type { Provider, ProviderOptions } from '../../cloud/provider.ts';
import { managesNodes } from '../../plans/controllers.ts';
import { Connection } from './client/connection.ts';
import { parseConfig } from './config/config.ts';
import { diagnose } from './doctor/diagnose.ts';
import { CloudStackLoadBalancers } from './load-balancers/load-balancers.ts';
import { Inventory } from './machines/inventory.ts';
import { CloudStackMachines } from './machines/machines.ts';
import { PROVIDER_NAME } from './machines/vm.ts';

export function openProvider({ config: text, env, telemetry: { log, metrics } }: ProviderOptions): Provider {
  const config = parseConfig(text);
  const connection = new Connection(config, metrics, env);
  return {
    cloudFor({ name }) {
      const inventory = new Inventory(connection, log);
      const machines = new CloudStackMachines(inventory, config);
      const parts = { cluster: name, connection, inventory, log };
      return {
        name: PROVIDER_NAME,
        scope: config.projectId ? `project ${config.projectId}` : 'the account',
        machines,
        loadBalancers: new CloudStackLoadBalancers(parts),
        start(controllers, signal) {
          if (managesNodes(controllers) || controllers.services) inventory.start(signal);
        },
        diagnose: (input) => diagnose(parts, input),
      };
    },
  };
}
