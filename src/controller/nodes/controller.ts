import type { Machine } from '../../cloud/machines.ts';
import { noticeOf } from '../../events/errors.ts';
import type { Notice } from '../../events/notice.ts';
import { hasCode, isAbsent } from '../../kube/api-error.ts';
import type { Node } from '../../kube/objects.ts';
import { every } from '../../lib/time.ts';
import { needsMachine, planNodeSync } from '../../plans/node-sync.ts';
import type { Context } from '../context.ts';
import { Queue, type Result } from '../queue.ts';
import { NodeWriter } from './writer.ts';

/** Initializes the Nodes that the webhook missed, keeps each in step with its machine, and deletes those whose machine is gone. */
export class NodeController {
  readonly #context: Context;
  readonly #queue: Queue;
  readonly #writer: NodeWriter;
  /** For each Node that has no machine, how many times in a row we have looked for one. */
  readonly #misses = new Map<string, number>();

  constructor(context: Context) {
    const { telemetry, settings, signal } = context;
    this.#context = context;
    this.#writer = new NodeWriter(context);
    this.#queue = new Queue(
      { ...telemetry, name: 'nodes', workers: settings.nodeWorkers, reconcile: (name) => this.#reconcile(name) },
      signal,
    );
  }

  run(): Promise<void> {
    const { cloud, nodes, recorder, settings, signal } = this.#context;
    const addAll = (): void => {
      for (const name of nodes.keys()) this.#queue.add(name);
    };
    nodes.subscribe((name) => this.#queue.add(name), signal);
    cloud.machines.subscribe((indexKeys) => {
      for (const key of indexKeys) for (const node of nodes.lookup(key)) this.#queue.add(node.metadata.name);
    }, signal);
    recorder.onWarningDue('Node', ({ name }) => this.#queue.add(name));
    every(settings.nodeResyncMs, signal, addAll);
    addAll();
    return this.#queue.stopped();
  }

  async #reconcile(name: string): Promise<Result> {
    const { cloud, nodes, recorder, settings, scopeCheck } = this.#context;
    const node = nodes.get(name);
    if (!node) return this.#forget(name);
    try {
      const isSought = needsMachine(node, cloud.machines);
      const machine = isSought ? await cloud.machines.find(node) : undefined;
      // The first machine that is found allows the deletion of the Nodes that have none.
      if (machine && (await scopeCheck.noteMachineOf(node))) this.#misses.forEach((_, other) => this.#queue.add(other));
      if (machine || !isSought) {
        await this.#sync(node, machine);
        return this.#forget(name);
      }
      const misses = this.#misses.get(name) ?? 0;
      this.#misses.set(name, misses + 1);
      await this.#sync(node, undefined);
      // The cloud reports a new machine at once. This poll only backs that up, so it slows down.
      return { afterMs: Math.min(settings.nodeMonitorMs * 2 ** misses, settings.nodeResyncMs) };
    } catch (error) {
      if (isAbsent(error, name)) return 'done';
      if (!hasCode(error, 409)) recorder.record('Node', node, noticeOf(error));
      throw error;
    }
  }

  #forget(name: string): Result {
    this.#misses.delete(name);
    return 'done';
  }

  async #sync(node: Node, machine: Machine | undefined): Promise<void> {
    const { cloud, controllers, recorder, telemetry } = this.#context;
    const record = (notice: Notice): void => recorder.record('Node', node, notice);
    const { change, initializes, halts, deletes, notices } = planNodeSync(node, machine, cloud, controllers);
    notices.forEach(record);
    await this.#writer.apply(node, change);
    if (initializes) {
      telemetry.metrics.nodesInitialized.inc({ by: 'controller' });
      record({ reason: 'Initialized', message: `Runs on ${machine?.providerID}.` });
    }
    if (halts)
      record({ reason: 'MachineHalted', message: 'Its machine is not running. The Node is kept, and tainted.' });
    if (deletes && (await this.#writer.deleteIfMachineIsGone(node))) {
      record({ reason: 'DeletingNode', message: `Its machine ${node.spec?.providerID} no longer exists.` });
    }
  }
}
