import type { OpenProvider } from '../../cloud/provider.ts';
import { parseConfig } from './config/config.ts';
import { Connection } from './client/connection.ts';
import { diagnose } from './doctor/diagnose.ts';
import { Inventory } from './machines/inventory.ts';
import { CloudStackLoadBalancers } from './load-balancers/load-balancers.ts';
import { CloudStackMachines } from './machines/machines.ts';
import { PROVIDER_NAME } from './machines/vm.ts';

export const openProvider: OpenProvider = ({ config: text, env, telemetry: { log, metrics } }) => {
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
        diagnose: (tenant, situation) => diagnose(parts, tenant, situation),
        machineTerms: () => machines.allTerms(),
      };
    },
  };
};
