import type { Machine, Machines } from '../../cloud/machines.ts';
import { hasTaint, isReady, SHUTDOWN_TAINT, taintsWithout, type Taint } from '../../plans/node.ts';
import type { Node } from '../../kube/objects.ts';
import type { Report } from '../../events/recorder.ts';
import { NODES } from '../../kube/resources.ts';
import type { Context } from '../context.ts';

/** Taints the Nodes whose machines are halted, and deletes those whose machines are gone. */
export class NodeLifecycle {
  readonly #context: Context;
  readonly #machines: Machines;
  readonly #onTrusted: () => void;
  /** A wrong namespace or credential also answers "not found". Only a source that has shown a Node's machine is believed. */
  #trustedSource: string | undefined;

  constructor(context: Context, machines: Machines, onTrusted: () => void) {
    this.#context = context;
    this.#machines = machines;
    this.#onTrusted = onTrusted;
  }

  /** Returns the Node as it now is. */
  async present(node: Node, machine: Machine): Promise<Node> {
    if (!node.spec?.providerID) return node;
    const source = this.#machines.source();
    // After a change of source the inventory may still hold the old one's machines, so only a live answer counts.
    const changed = source !== this.#context.firstSource;
    if (this.#trustedSource !== source && (!changed || (await this.#machines.confirm(node)))) {
      this.#trustedSource = source;
      this.#onTrusted();
    }
    if (isReady(node)) return this.#untaint(node);
    if (machine.state !== 'halted' || hasTaint(node, SHUTDOWN_TAINT)) return node;
    const tainted = await this.#setTaints(node, [
      ...(node.spec.taints ?? []),
      { key: SHUTDOWN_TAINT, effect: 'NoSchedule' },
    ]);
    this.#report(node, 'Normal', 'MachineHalted', 'Its machine is not running. The Node is kept, and tainted.');
    return tainted;
  }

  async absent(node: Node): Promise<void> {
    if (isReady(node)) {
      await this.#untaint(node);
      return;
    }
    const { client, cloud, signal } = this.#context;
    const source = this.#machines.source();
    if (this.#trustedSource !== source) {
      const message =
        `Its machine is not in ${cloud.scope}, but neither is any other Node's, so the Node is kept. ` +
        'Check the cloud config and its credentials, or delete the Node.';
      return this.#report(node, 'Warning', 'MachineUnconfirmed', message);
    }
    if (await this.#machines.confirm(node)) return;
    const live = await client.api(NODES).get(node.metadata.name);
    const unchanged = live.metadata.uid === node.metadata.uid && !isReady(live) && this.#machines.source() === source;
    if (!unchanged || signal.aborted) return;
    await client.api(NODES).delete(node.metadata);
    this.#report(node, 'Normal', 'DeletingNode', `Its machine ${node.spec?.providerID} no longer exists.`);
  }

  /** A Node with no providerID may be anything, so it is never deleted. */
  unidentified(node: Node): void {
    if (isReady(node)) return;
    const message =
      'It is not Ready and has no providerID, so its machine is unknown and the Node is kept. ' +
      'Run its kubelet with --cloud-provider=external, or set spec.providerID.';
    this.#report(node, 'Warning', 'NoProviderID', message);
  }

  async #untaint(node: Node): Promise<Node> {
    return hasTaint(node, SHUTDOWN_TAINT) ? this.#setTaints(node, taintsWithout(node, SHUTDOWN_TAINT)) : node;
  }

  async #setTaints({ metadata: { name, resourceVersion } }: Node, taints: Taint[]): Promise<Node> {
    const { client, nodes } = this.#context;
    const written = await client.api(NODES).patch(name, { metadata: { resourceVersion }, spec: { taints } });
    nodes.remember(written);
    return written;
  }

  #report(node: Node, type: Report['type'], reason: string, message: string): void {
    this.#context.recorder.record('Node', node, { type, reason, message });
  }
}
