import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { json } from 'node:stream/consumers';
import { ApiError } from '../src/kube/api-error.ts';
import type { Draft, Node, Service } from '../src/kube/objects.ts';
import { collectionPath, LEASES, NODES, SERVICES } from '../src/kube/resources.ts';
import { messageOf } from '../src/lib/errors.ts';
import { Cluster, type User } from './cluster.ts';
import {
  addressesOf,
  newNode,
  newService,
  nodeConditions,
  UNINITIALIZED_TAINT,
  type NodeOptions,
  type ServiceOptions,
} from './objects.ts';
import { eventually, found } from './waits.ts';

const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';

const MATCH_CONDITIONS = {
  nodes: `has(object.spec.taints) && object.spec.taints.exists(taint, taint.key == '${UNINITIALIZED_TAINT}')`,
  services: `object.spec.type == 'LoadBalancer' && !has(object.metadata.deletionTimestamp) && !has(object.spec.loadBalancerClass)`,
};

/** The name of the MutatingWebhookConfiguration that the lab registers. */
export const WEBHOOK_CONFIGURATION = 'underkube';

/** The cluster that the product serves. */
export class Tenant extends Cluster {
  /** Registers a Node as its kubelet, under NodeRestriction, and returns what the kubelet gets back. */
  join(name: string, options?: NodeOptions): Promise<Node> {
    return this.register(newNode(name, options));
  }

  /** As `join`, for a Node built by hand. It impersonates the kubelet, so thousands need no certificate or connection each. */
  async register(node: Draft<Node>): Promise<Node> {
    const { options } = await this.client.kubeconfig.requestDefaults();
    const path = collectionPath(NODES);
    const headers = {
      'content-type': 'application/json',
      'impersonate-user': `system:node:${node.metadata.name}`,
      'impersonate-group': 'system:nodes',
    };
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      request({ ...options, method: 'POST', path, headers }, resolve)
        .on('error', reject)
        .end(JSON.stringify(node));
    });
    const body = await json(reply);
    if (reply.statusCode !== 201) throw new ApiError(reply.statusCode ?? 0, body, `POST ${path}`);
    return body as Node;
  }

  /** A kubelet's own certificate and kubeconfig. */
  kubelet(nodeName: string): Promise<User> {
    return this.user([], { name: `system:node:${nodeName}`, groups: ['system:nodes'] });
  }

  setReady(nodeName: string, ready: boolean): Promise<Node> {
    return this.nodes.patchStatus(nodeName, { status: { conditions: nodeConditions(ready) } });
  }

  /** Creates a LoadBalancer Service, and does not wait for its address. */
  expose(name: string, options: ServiceOptions = {}): Promise<Service> {
    return this.client.api(SERVICES, options.namespace ?? this.namespace).create(newService(name, options));
  }

  /** Waits for a Service's first external address. */
  address(name: string, namespace = this.namespace): Promise<string> {
    const services = this.client.api(SERVICES, namespace);
    return found(`the address of Service ${name}`, async () => addressesOf(await services.get(name))[0]);
  }

  /** The UID that the product stamps on what it makes for this cluster. */
  async identity(): Promise<string> {
    return (await this.client.api(SERVICES, 'default').get('kubernetes')).metadata.uid;
  }

  /**
   * Registers a webhook in place of any other, and resolves once the API server calls it.
   * It is sent every Node and Service, unless `filtered` adds the chart's match conditions.
   */
  async registerWebhook(url: string, authorityPem: string, { filtered = false } = {}): Promise<void> {
    const hook = (resource: keyof typeof MATCH_CONDITIONS, operations: string[]) => ({
      ...webhook(`${resource}.underkube.io`, resource, operations),
      clientConfig: { url: `${url}/mutate/${resource}`, caBundle: btoa(authorityPem) },
      failurePolicy: 'Ignore',
      timeoutSeconds: 2,
      matchConditions: filtered ? [{ name: resource, expression: MATCH_CONDITIONS[resource] }] : undefined,
    });
    const webhooks = [hook('nodes', ['CREATE']), hook('services', ['CREATE', 'UPDATE'])];
    await this.deleteAll(WEBHOOKS);
    await this.post(WEBHOOKS, { metadata: { name: WEBHOOK_CONFIGURATION }, webhooks });
    await this.admissionIsCurrent();
  }

  async unregisterWebhooks(): Promise<void> {
    const { items } = await this.client.transport.send<{ items: unknown[] }>({ method: 'GET', path: WEBHOOKS });
    if (items.length === 0) return;
    await this.deleteAll(WEBHOOKS);
    await this.admissionIsCurrent();
  }

  /**
   * Resolves once every earlier change to a MutatingWebhookConfiguration is in force. The API server takes them in
   * order, so it is enough to add one that refuses a marked request, and to see that refusal.
   */
  async admissionIsCurrent(): Promise<void> {
    const name = `marker-${randomUUID()}`;
    const labels = { [name]: '' };
    const marker = {
      ...webhook(`${name}.underkube.io`, 'configmaps', ['CREATE']),
      clientConfig: { url: this.server.url },
      objectSelector: { matchLabels: labels },
    };
    await this.post(WEBHOOKS, { metadata: { name }, webhooks: [marker] });
    const attempt = () => this.post('/api/v1/namespaces/default/configmaps?dryRun=All', { metadata: { name, labels } });
    await eventually(async () => (await attempt().then(() => '', messageOf)).includes('failed calling webhook'));
    await this.client.transport.send({ method: 'DELETE', path: `${WEBHOOKS}/${name}` });
  }

  /** Deletes the Leases that a killed leader leaves, so that the next need not wait for them to expire. */
  async releaseLeases(): Promise<void> {
    await this.deleteAll(`${collectionPath(LEASES, 'kube-system')}?labelSelector=!apiserver.kubernetes.io/identity`);
  }

  override async reset(): Promise<void> {
    await this.server.start();
    await this.unregisterWebhooks();
    await this.releaseLeases();
    await super.reset();
  }
}

function webhook(name: string, resource: string, operations: string[]) {
  const rules = [{ apiGroups: [''], apiVersions: ['v1'], resources: [resource], operations }];
  return { name, rules, admissionReviewVersions: ['v1'], sideEffects: 'None' };
}
