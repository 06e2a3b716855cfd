import type { Cloud } from '../cloud/provider.ts';
import { nodeCache, serviceCache } from './caches.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Election, Term } from '../kube/election.ts';
import { Recorder } from '../events/recorder.ts';
import { aborted, pause } from '../lib/time.ts';
import { keepCaBundle, type CaBundleSettings } from './ca-bundle.ts';
import type { Context, ControllerSettings } from './context.ts';
import { NodeController } from './nodes/controller.ts';
import { ServiceController } from './services/controller.ts';

export interface ControllerOptions {
  client: KubeClient;
  /** Its machines have been started, and what is turned off has been left out. */
  cloud: Cloud;
  settings: ControllerSettings;
  election: Election | undefined;
  caBundle: CaBundleSettings | undefined;
}

/** Runs one tenant's controllers, whenever this replica leads, until `signal` aborts. */
export async function runControllers(options: ControllerOptions, signal: AbortSignal): Promise<void> {
  const { client, cloud, settings, election, caBundle } = options;
  const { log, metrics } = client.telemetry;
  const { machines, loadBalancers } = cloud;
  const firstSource = machines?.source();
  // A standby keeps its caches warm, so that it takes over with no listing.
  const nodes = nodeCache(client, machines).start(signal);
  const services = serviceCache(client);
  if (loadBalancers) services.start(signal);

  const lead = async ({ signal: term, check: checkTerm }: Term): Promise<void> => {
    const recorder = new Recorder(client, term);
    const context: Context = {
      client: client.throttled(checkTerm),
      cloud,
      firstSource,
      nodes,
      services,
      recorder,
      settings,
      signal: term,
      checkTerm,
    };
    const serveServices = async (): Promise<void> => {
      if (!loadBalancers) return;
      await services.ready().catch(() => {});
      while (!services.synced && !term.aborted) await pause(100, term);
      if (!term.aborted) await new ServiceController(context, loadBalancers).run();
    };
    log.info({ provider: cloud.name, scope: cloud.scope }, 'leading');
    metrics.leader.set(1);
    await Promise.all([
      machines && new NodeController(context, machines).run(),
      serveServices(),
      caBundle && keepCaBundle(client, caBundle, term),
      aborted(term).then(() => metrics.leader.set(0)),
    ]);
  };
  await (election ? election.run(lead, signal) : lead({ signal, check: () => signal.throwIfAborted() }));
}
