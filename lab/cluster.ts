import { randomUUID } from 'node:crypto';
import type { V1SubjectAccessReview } from '@kubernetes/client-node';
import { hasCode } from '../src/kube/api-error.ts';
import type { Api } from '../src/kube/api.ts';
import type { KubeClient } from '../src/kube/client.ts';
import type { EndpointSlice, Event, KubeObject, Node, Service } from '../src/kube/objects.ts';
import { collectionPath, ENDPOINT_SLICES, EVENTS, NODES, SERVICES, type Resource } from '../src/kube/resources.ts';
import { mapInParallel } from '../src/lib/parallel.ts';
import type { ApiServer, KubeconfigOptions } from './api-server.ts';
import { AUDITED_GROUP, isWrite, type ApiRequest } from './audit-log.ts';
import type { Grant } from './grants.ts';
import { run, type Exit } from './processes.ts';
import { program } from './programs.ts';
import { eventually, found } from './waits.ts';

export interface User {
  name: string;
  /** A kubeconfig's path. */
  kubeconfig: string;
  /** What this user has asked of the API server, oldest first. */
  requests(): ApiRequest[];
  /** Those that change something, Leases aside. */
  writes(): ApiRequest[];
}

export interface UserOptions extends KubeconfigOptions {
  name?: string;
  /** The default is the group whose requests are recorded. */
  groups?: string[];
}

const RBAC = 'rbac.authorization.k8s.io';

/** A cluster as its administrator sees it. */
export class Cluster {
  readonly server: ApiServer;
  readonly client: KubeClient;
  /** The administrator's kubeconfig file. */
  readonly kubeconfig: string;
  readonly nodes: Api<Node>;
  /** Where `services`, `slices`, `events` and `kubectl` look. */
  namespace = 'default';

  constructor(server: ApiServer) {
    this.server = server;
    this.client = server.client;
    this.kubeconfig = server.kubeconfig;
    this.nodes = this.client.api(NODES);
  }

  get services(): Api<Service> {
    return this.client.api(SERVICES, this.namespace);
  }

  get slices(): Api<EndpointSlice> {
    return this.client.api(ENDPOINT_SLICES, this.namespace);
  }

  /** The Events about the object of this name. */
  events(name: string): Promise<Event[]> {
    return this.client.api(EVENTS).list({ fieldSelector: `involvedObject.name=${name}` });
  }

  /** Waits for an Event with this reason about the object of this name. */
  event(name: string, reason: string): Promise<Event> {
    const find = async () => (await this.events(name)).find((event) => event.reason === reason);
    return found(`a ${reason} Event about ${name}`, find);
  }

  /** Runs real kubectl, and throws unless it exits 0. A string is split at its spaces. */
  async kubectl(command: string | string[], input?: string): Promise<Exit> {
    const args = typeof command === 'string' ? command.split(' ') : command;
    const env = { KUBECONFIG: this.kubeconfig, KUBECACHEDIR: `${this.server.files.folder}/kubectl` };
    return run(await program('kubectl'), [`--namespace=${this.namespace}`, ...args], { env, input });
  }

  /** Creates an object of any kind in the collection at `path`. */
  post<T = unknown>(path: string, body: unknown): Promise<T> {
    return this.client.transport.send({ method: 'POST', path, body });
  }

  async addNamespace(name: string): Promise<void> {
    await this.post('/api/v1/namespaces', { metadata: { name } }).catch((error: unknown) => {
      if (!hasCode(error, 409)) throw error;
    });
  }

  /** A new user with these grants and no others. It resolves once they hold. */
  async user(grants: Grant[], options: UserOptions = {}): Promise<User> {
    const { name = `user-${randomUUID()}`, groups = [AUDITED_GROUP] } = options;
    await this.grant(name, grants);
    const credential = await this.server.authority.issue({ name, groups });
    const kubeconfig = this.server.files.write('kubeconfig', this.server.kubeconfigText(credential, options));
    const requests = () => this.server.requests().filter(({ user }) => user === name);
    return { name, kubeconfig, requests, writes: () => requests().filter(isWrite) };
  }

  /** Gives a user more grants, and returns what takes them away again. Both resolve once the change holds. */
  async grant(user: string, grants: Grant[]): Promise<() => Promise<void>> {
    const namespaceOf = ({ namespace }: Grant) => (namespace === true ? this.namespace : namespace);
    const revokers = await Promise.all(
      [...new Set(grants.map(namespaceOf))].map((namespace) => {
        const here = grants.filter((grant) => namespaceOf(grant) === namespace);
        return this.#bind(user, here, namespace);
      }),
    );
    return async () => {
      await mapInParallel(revokers, (revoke) => revoke());
    };
  }

  /** Removes every Node, and every Service, EndpointSlice and Event, finalizers or not. */
  async reset(): Promise<void> {
    await this.server.start();
    await this.#purge(SERVICES, 'metadata.name!=kubernetes');
    await this.#purge(NODES);
    for (const resource of [ENDPOINT_SLICES, EVENTS]) {
      const objects = await this.client.api<EndpointSlice | Event>(resource).list({ metadataOnly: true });
      for (const namespace of new Set(objects.map(({ metadata }) => metadata.namespace))) {
        await this.deleteAll(collectionPath(resource, namespace));
      }
    }
    this.server.forgetRequests();
  }

  /** Empties the collection at `path`. The server gives one request a minute, which a large one can outlast. */
  async deleteAll(path: string): Promise<void> {
    try {
      await this.client.transport.send({ method: 'DELETE', path, timeoutMs: 90_000 });
    } catch (error) {
      if (!hasCode(error, 504)) throw error;
      await this.deleteAll(path);
    }
  }

  async #purge(resource: Resource<KubeObject>, fieldSelector?: string): Promise<void> {
    await mapInParallel(
      await this.client.api(resource).list({ fieldSelector, metadataOnly: true }),
      async ({ metadata }) => {
        const api = this.client.api(resource, metadata.namespace);
        if (metadata.finalizers) await api.patch(metadata.name, { metadata: { finalizers: null } });
        await api.delete(metadata);
      },
    );
  }

  async #bind(user: string, grants: Grant[], namespace: string | undefined): Promise<() => Promise<void>> {
    const name = `lab-${randomUUID()}`;
    const kind = namespace ? 'Role' : 'ClusterRole';
    const roles = `/apis/${RBAC}/v1/${namespace ? `namespaces/${namespace}/roles` : 'clusterroles'}`;
    const bindings = roles.replace(/s$/, 'bindings');
    await this.post(roles, { metadata: { name }, rules: grants.map((grant) => ({ ...grant, namespace: undefined })) });
    const subjects = [{ kind: 'User', name: user }];
    await this.post(bindings, { metadata: { name }, roleRef: { apiGroup: RBAC, kind, name }, subjects });

    const [first] = grants;
    const [resource, subresource] = first?.resources?.[0]?.split('/') ?? [];
    const asked = { verb: first?.verbs[0], group: first?.apiGroups?.[0], name: first?.resourceNames?.[0] };
    const spec = first?.nonResourceURLs
      ? { user, nonResourceAttributes: { verb: asked.verb, path: first.nonResourceURLs[0] } }
      : { user, resourceAttributes: { ...asked, resource, subresource, namespace } };
    const review = async () =>
      (await this.post<V1SubjectAccessReview>('/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec })).status;
    await eventually(async () => (await review())?.allowed === true);
    return async () => {
      await this.client.transport.send({ method: 'DELETE', path: `${bindings}/${name}` });
      await eventually(async () => !(await review())?.reason?.includes(name));
    };
  }
}
