// The CloudStack provider. CloudStack has no load balancer object, so a Service's load balancer is a public address, a
// load balancer rule for each port with the Nodes' VMs as members, and firewall rules or ACL items.
//
// Each folder imports only from those above it in this list:
//
//   config/          parses the Apache provider's INI file.
//   client/          signs requests, lists resources and runs asynchronous jobs.
//   machines/        caches the account's VMs, and matches Nodes to them.
//   desired/         translates a Service into the load balancer that it asks for.
//   state/           reads what exists, and says whose it is by tags, rule descriptions and a journal on the Service.
//   firewall/        plans and applies firewall rules and ACL items.
//   rules/           plans and applies load balancer rules and their members.
//   addresses/       plans which address serves a Service, and associates and releases addresses.
//   load-balancers/  runs those steps for each Service, adopts the Go providers' load balancers, and polls for drift.
//   doctor/          checks the account, and previews an adoption with the same plans.
//
// To follow one Service, start at `ensure` in load-balancers/balancer.ts.

import type { Provider, ProviderOptions } from '../../cloud/provider.ts';
import { managesNodes } from '../../plans/controllers.ts';
import { Connection } from './client/connection.ts';
import { parseConfig } from './config/config.ts';
import { diagnose } from './doctor/diagnose.ts';
import { createContext } from './load-balancers/context.ts';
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
      const context = createContext({ cluster: name, connection, inventory, log });
      return {
        name: PROVIDER_NAME,
        scope: config.projectId ? `project ${config.projectId}` : 'the account',
        machines,
        loadBalancers: new CloudStackLoadBalancers(context),
        start(controllers, signal) {
          if (managesNodes(controllers) || controllers.services) inventory.start(signal);
        },
        diagnose: (input) => diagnose(context, input),
      };
    },
  };
}
