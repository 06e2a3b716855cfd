import type { Machine, Machines } from '../../cloud/machines.ts';
import { hasTaint, planNode, UNINITIALIZED_TAINT, type NodeChange } from '../../plans/node.ts';
import { noticeOf, type Notice } from '../../events/errors.ts';
import { WriteGuard } from '../../safety/write-guard.ts';
import { hasCode, isAbsent } from '../../kube/api-error.ts';
import type { Node } from '../../kube/objects.ts';
import { NODES } from '../../kube/resources.ts';
import { every } from '../../lib/time.ts';
import type { Context } from '../context.ts';
import { NodeLifecycle } from './lifecycle.ts';
import { Queue, type Result } from '../queue.ts';

/** Initializes the Nodes that the webhook missed, and keeps each in step with its machine. */
export class NodeController {
  readonly #context: Context;
  readonly #machines: Machines;
  readonly #queue: Queue;
  readonly #lifecycle: NodeLifecycle | undefined;
  readonly #guard = new WriteGuard();
  /** For each Node with no machine, how many times it has been looked for. */
  readonly #misses = new Map<string, number>();

  constructor(context: Context, machines: Machines) {
    const { client, settings, signal } = context;
    this.#context = context;
    this.#machines = machines;
    this.#queue = new Queue(
      { ...client.telemetry, name: 'nodes', workers: settings.nodeWorkers, reconcile: (name) => this.#reconcile(name) },
      signal,
    );
    const retryMisses = (): void => this.#misses.forEach((_, name) => this.#queue.add(name));
    if (settings.enabled.nodeLifecycle) this.#lifecycle = new NodeLifecycle(context, machines, retryMisses);
  }

  run(): Promise<void> {
    const { nodes, settings, signal } = this.#context;
    const addAll = (): void => {
      for (const name of nodes.keys()) this.#queue.add(name);
    };
    nodes.subscribe((name) => this.#queue.add(name), signal);
    this.#machines.subscribe((terms) => {
      for (const term of terms) for (const node of nodes.lookup(term)) this.#queue.add(node.metadata.name);
    }, signal);
    every(settings.nodeResyncMs, signal, addAll);
    addAll();
    return this.#queue.stopped();
  }

  async #reconcile(name: string): Promise<Result> {
    const node = this.#context.nodes.get(name);
    if (!node || node.metadata.deletionTimestamp) {
      this.#misses.delete(name);
      return 'done';
    }
    const providerID = node.spec?.providerID;
    if (providerID && !this.#machines.owns(providerID)) {
      if (hasTaint(node, UNINITIALIZED_TAINT)) this.#warn(node, foreignProviderID(providerID));
      return 'done';
    }
    if (!providerID && !hasTaint(node, UNINITIALIZED_TAINT)) {
      this.#lifecycle?.unidentified(node);
      return 'done';
    }
    try {
      const machine = await this.#machines.find(node);
      if (!machine) return await this.#missing(node);
      this.#misses.delete(name);
      const current = (await this.#lifecycle?.present(node, machine)) ?? node;
      if (this.#context.settings.enabled.nodes) await this.#update(current, machine);
      return 'done';
    } catch (error) {
      if (isAbsent(error, name)) return 'done';
      if (!hasCode(error, 409)) this.#warn(node, noticeOf(error));
      throw error;
    }
  }

  async #missing(node: Node): Promise<Result> {
    const { cloud, settings } = this.#context;
    const misses = this.#misses.get(node.metadata.name) ?? 0;
    this.#misses.set(node.metadata.name, misses + 1);
    if (hasTaint(node, UNINITIALIZED_TAINT)) this.#warn(node, machineNotFound(node, cloud.scope));
    if (node.spec?.providerID) await this.#lifecycle?.absent(node);
    // A watch brings a new machine at once. This only backs it up, so it slows down.
    return { afterMs: Math.min(settings.nodeMonitorMs * 2 ** misses, settings.nodeResyncMs) };
  }

  async #update(node: Node, machine: Machine): Promise<void> {
    const { cloud, client, recorder } = this.#context;
    const { change, notices } = planNode(node, machine, cloud.name);
    for (const notice of notices) this.#warn(node, notice);
    if (Object.keys(change).length === 0) return;
    if (!change.taints)
      return this.#guard.write(node.metadata.uid, 'this Node', change, () => this.#apply(node, change));
    await this.#apply(node, change);
    client.telemetry.metrics.nodesInitialized.inc({ by: 'controller' });
    recorder.record('Node', node, { type: 'Normal', reason: 'Initialized', message: `Runs on ${machine.providerID}.` });
  }

  /** Addresses go first, so that the taint is lifted from a Node that is complete. */
  async #apply(node: Node, { addresses, ...rest }: NodeChange): Promise<void> {
    const api = this.#context.client.api(NODES);
    const { name } = node.metadata;
    let current = node;
    if (addresses) {
      try {
        const { resourceVersion } = current.metadata;
        current = await api.patchStatus(name, { metadata: { resourceVersion }, status: { addresses } });
      } catch (error) {
        // A role without nodes/status should cost a Node its addresses, not its place in the cluster.
        if (!hasCode(error, 403)) throw error;
        this.#warn(node, noticeOf(error));
      }
    }
    if (Object.keys(rest).length > 0) {
      const { providerID, taints, labels, annotations } = rest;
      const { resourceVersion } = current.metadata;
      current = await api.patch(name, {
        metadata: { resourceVersion, labels, annotations },
        spec: { providerID, taints },
      });
    }
    if (current !== node) this.#context.nodes.remember(current);
  }

  #warn(node: Node, notice: Notice): void {
    this.#context.recorder.record('Node', node, { type: 'Warning', ...notice });
  }
}

function foreignProviderID(providerID: string): Notice {
  return {
    reason: 'ForeignProviderID',
    message: `The providerID ${providerID} is not this cloud's, so the Node is left alone. Check the kubelet's --provider-id.`,
  };
}

function machineNotFound({ metadata, spec }: Node, scope: string): Notice {
  return {
    reason: 'MachineNotFound',
    message:
      `No machine in ${scope} matches ${spec?.providerID || metadata.name}, so the Node stays uninitialized. ` +
      "Check the cloud config, or give the Node its machine's name.",
  };
}
