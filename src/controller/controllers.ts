import { Recorder } from '../events/recorder.ts';
import type { Term } from '../kube/election.ts';
import { aborted } from '../lib/time.ts';
import { managesNodes } from '../plans/controllers.ts';
import { keepCaBundle } from './ca-bundle.ts';
import type { Context, SharedState } from './context.ts';
import { NodeController } from './nodes/controller.ts';
import { ServiceController } from './services/controller.ts';

/** Runs one tenant's controllers for one term of leadership, and resolves when all of their work has ended. */
export async function runControllers(shared: SharedState, term: Term): Promise<void> {
  const { client, telemetry, cloud, controllers, settings, services } = shared;
  const { signal } = term;
  const recorder = new Recorder(client, signal, settings.warningRepeatMs);
  const context: Context = { ...shared, ...term, client: client.fenced(term.assertLeading), recorder };
  const runServiceController = async (): Promise<void> => {
    await services.untilSynced(signal);
    if (!signal.aborted) await new ServiceController(context).run();
  };
  telemetry.log.info({ provider: cloud.name, scope: cloud.scope }, 'leading');
  telemetry.metrics.leader.set(1);
  await Promise.all([
    managesNodes(controllers) && new NodeController(context).run(),
    controllers.services && runServiceController(),
    settings.caBundle && keepCaBundle(context, settings.caBundle),
    aborted(signal).then(() => telemetry.metrics.leader.set(0)),
  ]);
}
