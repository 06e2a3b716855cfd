import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import type { Telemetry } from '../telemetry/telemetry.ts';
import { Api } from './api.ts';
import { Kubeconfig, type KubeconfigSource } from './kubeconfig.ts';
import type { KubeObject } from './objects.ts';
import type { Resource } from './resources.ts';
import { Transport } from './transport.ts';

/** One RBAC permission. Without a namespace it is asked for the whole cluster. */
export interface Permission {
  verb: string;
  resource: Resource<unknown>;
  subresource?: string;
  namespace?: string;
  name?: string;
}

/** One API server. */
export class KubeClient {
  readonly name: string;
  readonly kubeconfig: Kubeconfig;
  readonly telemetry: Telemetry;
  readonly transport: Transport;
  readonly #throttle: (() => Promise<void>) | undefined;

  /** Throws when the kubeconfig cannot be read. Nothing is sent until the first request. */
  static load(name: string, source: KubeconfigSource, telemetry: Telemetry): KubeClient {
    return new KubeClient(name, Kubeconfig.load(source, telemetry.log), telemetry);
  }

  private constructor(name: string, kubeconfig: Kubeconfig, telemetry: Telemetry, throttle?: () => Promise<void>) {
    this.name = name;
    this.kubeconfig = kubeconfig;
    this.telemetry = telemetry;
    this.#throttle = throttle;
    this.transport = new Transport({ name, kubeconfig, metrics: telemetry.metrics, throttle });
  }

  /** A client on the same connections that waits for `turn` before each request other than a watch. */
  rateLimited(turn: () => Promise<void>): KubeClient {
    return this.#preceded(turn);
  }

  /** A client on the same connections that sends no request once `assertLeading` throws, so a former leader writes nothing. */
  fenced(assertLeading: () => void): KubeClient {
    return this.#preceded(assertLeading);
  }

  #preceded(step: () => Promise<void> | void): KubeClient {
    return new KubeClient(this.name, this.kubeconfig, this.telemetry, async () => {
      await this.#throttle?.();
      await step();
    });
  }

  api<T extends KubeObject>(resource: Resource<T>, namespace?: string, timeoutMs?: number): Api<T> {
    return new Api(this.transport, resource, namespace, timeoutMs);
  }

  /** Asks the server whether our credential has a permission. Every authenticated user may ask. */
  async may({ resource, ...attributes }: Permission): Promise<boolean> {
    const review = await this.transport.send<V1SelfSubjectAccessReview>({
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
      body: { spec: { resourceAttributes: { ...attributes, group: resource.group, resource: resource.plural } } },
    });
    return review.status?.allowed === true;
  }

  /** Ends every connection. */
  close(): void {
    this.kubeconfig.close();
  }
}
