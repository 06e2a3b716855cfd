import type { NodeAddress } from '../../cloud/machines.ts';
import { noticeOf } from '../../events/errors.ts';
import { hasCode } from '../../kube/api-error.ts';
import { Api } from '../../kube/api.ts';
import type { Node } from '../../kube/objects.ts';
import { NODES } from '../../kube/resources.ts';
import { isReady, type NodeChange } from '../../plans/node.ts';
import { wrongScope } from '../../safety/scope-check.ts';
import { WriteGuard } from '../../safety/write-guard.ts';
import type { Context } from '../context.ts';

/** Makes every write to a tenant's Nodes. Each one applies only to the version of the Node that it was planned from. */
export class NodeWriter {
  readonly #context: Context;
  readonly #api: Api<Node>;
  readonly #guard = new WriteGuard();

  constructor(context: Context) {
    this.#context = context;
    this.#api = context.client.api(NODES);
  }

  /** The addresses go first, so that the uninitialized taint is lifted from a Node that is complete. */
  async apply(planned: Node, { addresses, ...rest }: NodeChange): Promise<void> {
    const node = addresses ? await this.#setAddresses(planned, addresses) : planned;
    if (Object.keys(rest).length === 0) return;
    const { name, uid, resourceVersion } = node.metadata;
    const { providerID, taints, labels, annotations } = rest;
    const write = (): Promise<Node> =>
      this.#api.patch(name, { metadata: { resourceVersion, labels, annotations }, spec: { providerID, taints } });
    // Taints decide whether Pods can run, so a change of them is never slowed down.
    this.#context.nodes.remember(await (taints ? write() : this.#guard.write(uid, 'this Node', rest, write)));
  }

  /** Deletes a Node whose machine seems to be gone, once live reads of both agree. Returns whether it did. */
  async deleteIfMachineIsGone(node: Node): Promise<boolean> {
    const { cloud, scopeCheck, recorder } = this.#context;
    const server = cloud.machines.server();
    if (!(await scopeCheck.isConfirmed())) {
      recorder.record('Node', node, wrongScope("The Node's machine", cloud.scope));
      return false;
    }
    if (await cloud.machines.confirm(node)) return false;
    const live = await this.#api.get(node.metadata.name);
    if (live.metadata.uid !== node.metadata.uid || isReady(live) || cloud.machines.server() !== server) return false;
    await this.#api.delete(node.metadata);
    return true;
  }

  /** Returns the Node as it is afterwards. */
  async #setAddresses(node: Node, addresses: NodeAddress[]): Promise<Node> {
    const { name, uid, resourceVersion } = node.metadata;
    try {
      const written = await this.#guard.write(`${uid} status`, "this Node's addresses", addresses, () =>
        this.#api.patchStatus(name, { metadata: { resourceVersion }, status: { addresses } }),
      );
      this.#context.nodes.remember(written);
      return written;
    } catch (error) {
      // A role that lacks nodes/status should cost a Node its addresses, and not its initialization.
      if (!hasCode(error, 403)) throw error;
      this.#context.recorder.record('Node', node, noticeOf(error));
      return node;
    }
  }
}
