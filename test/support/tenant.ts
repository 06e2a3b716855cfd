import { onTestFinished } from 'vitest';
import type { Deployment } from '../../lab/deployment.ts';
import { Connections } from '../../src/cli/connections.ts';
import { parseFlags } from '../../src/cli/flags/parser.ts';
import { RUN_FLAGS } from '../../src/cli/flags/table.ts';
import { controllerOptions } from '../../src/commands/run/options.ts';
import type { ControllerSettings } from '../../src/controller/context.ts';
import { createLogger } from '../../src/telemetry/log.ts';
import { createMetrics } from '../../src/telemetry/metrics.ts';
import { Tenant } from '../../src/tenant/tenant.ts';

/** Runs a prepared deployment's controllers inside the test's process, with settings that no flag reaches. Returns what stops them. */
export async function runInProcess({ args }: Deployment, settings: Partial<ControllerSettings> = {}) {
  const stopping = new AbortController();
  const { signal } = stopping;
  const { flags } = parseFlags(RUN_FLAGS, args);
  const telemetry = { log: createLogger('silent'), metrics: createMetrics() };
  const connections = new Connections(flags, { program: 'underkube', args, env: {}, signal }, telemetry);
  const provider = await connections.provider();
  const [spec] = await connections.flagSource().list();
  const controller = controllerOptions(flags);
  Object.assign(controller.settings, settings);
  const options = { provider, telemetry, isNamed: false, controllers: flags.controllers, controller };
  const running = new Tenant(spec!, options, signal).run(signal);
  const stop = async () => {
    stopping.abort();
    await running;
  };
  onTestFinished(stop);
  return stop;
}
