import { isDeepStrictEqual } from 'node:util';
import type { Notice } from '../../events/errors.ts';
import { CLEANUP_FINALIZER, OUR_PREFIX, planClaim } from '../../plans/service-claim.ts';
import { addressesOf, ingressOf, otherConditions, planStatus, readyCondition } from '../../plans/service-status.ts';
import { WriteGuard } from '../../safety/write-guard.ts';
import type { MergePatch } from '../../kube/api.ts';
import { keyOf, type Ingress, type Service } from '../../kube/objects.ts';
import { SERVICES } from '../../kube/resources.ts';
import type { Context } from '../context.ts';

/** Every write to a tenant's Service. Each is made only on a difference, and only on the version that was planned from. */
export class ServiceWriter {
  readonly #context: Context;
  readonly #guard = new WriteGuard();

  constructor(context: Context) {
    this.#context = context;
  }

  /** Adds the marks that the webhook would have. */
  async claim(service: Service): Promise<Service> {
    const claim = planClaim(service, this.#context.cloud);
    if (!claim) return service;
    return this.#guard.write(`${service.metadata.uid} marks`, "this Service's finalizer or annotations", claim, () =>
      this.#patch('patch', service, { metadata: claim }),
    );
  }

  async annotate({ metadata }: Service, annotations: Record<string, string | null>): Promise<void> {
    const { client, services } = this.#context;
    // The UID stands in for the version: these keys are ours alone, and must not land on a namesake.
    const patch = { metadata: { uid: metadata.uid, annotations } };
    services.remember(await client.api(SERVICES, metadata.namespace).patch(metadata.name, patch));
  }

  async publish(planned: Service, ingress: Ingress[], notices: Notice[]): Promise<void> {
    const service = this.#latest(planned);
    const change = planStatus(service, ingress, notices, new Date());
    if (!change.ingress && !change.conditions) return;
    // The condition remembers what was said, so that a restart repeats nothing.
    const said = readyCondition(service)?.message ?? '';
    const news = notices.filter(({ message }) => !said.includes(message));
    this.warn(service, news);

    const status = { loadBalancer: change.ingress && { ingress }, conditions: change.conditions };
    const write = (): Promise<Service> => this.#patch('patchStatus', service, { status });
    await this.#guard.write(service.metadata.uid, "this Service's status", [ingress, notices], write);
    if (change.ingress?.length) {
      const message = `The load balancer is at ${addressesOf(ingress).join(', ')}.`;
      this.#context.recorder.record('Service', service, { type: 'Normal', reason: 'EnsuredLoadBalancer', message });
    }
  }

  /** Takes our marks off a Service whose load balancer is gone. The finalizer goes last. */
  async release(planned: Service): Promise<void> {
    let service = this.#latest(planned);
    const stays = !service.metadata.deletionTimestamp;
    if (stays && readyCondition(service)) {
      service = await this.#patch('patchStatus', service, { status: { conditions: otherConditions(service) } });
    }
    const ours = Object.keys(service.metadata.annotations ?? {}).filter((key) => key.startsWith(OUR_PREFIX));
    const annotations = Object.fromEntries(ours.map((key) => [key, null]));
    const finalizers = service.metadata.finalizers?.filter((finalizer) => finalizer !== CLEANUP_FINALIZER);
    await this.#patch('patch', service, { metadata: { annotations, finalizers } });
    const message = 'The load balancer was removed.';
    this.#context.recorder.record('Service', service, { type: 'Normal', reason: 'DeletedLoadBalancer', message });
  }

  warn(service: Service, notices: Notice[]): void {
    for (const notice of notices) this.#context.recorder.record('Service', service, { type: 'Warning', ...notice });
  }

  /** A provisioner may have annotated the Service meanwhile. An address that came meanwhile must cause a conflict. */
  #latest(service: Service): Service {
    const cached = this.#context.services.get(keyOf(service.metadata));
    const essence = (one: Service): unknown => [one.metadata.uid, one.spec?.type, ingressOf(one)];
    return cached && isDeepStrictEqual(essence(cached), essence(service)) ? cached : service;
  }

  async #patch(verb: 'patch' | 'patchStatus', { metadata }: Service, patch: MergePatch<Service>): Promise<Service> {
    const { client, services } = this.#context;
    const guarded = { ...patch, metadata: { ...patch.metadata, resourceVersion: metadata.resourceVersion } };
    const written = await client.api(SERVICES, metadata.namespace)[verb](metadata.name, guarded);
    services.remember(written);
    return written;
  }
}
