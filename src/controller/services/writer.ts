import { isDeepStrictEqual } from 'node:util';
import type { Notice } from '../../events/notice.ts';
import type { MergePatch } from '../../kube/api.ts';
import { keyOf, type Ingress, type Service } from '../../kube/objects.ts';
import { SERVICES } from '../../kube/resources.ts';
import { CLEANUP_FINALIZER, OUR_PREFIX, planClaim } from '../../plans/service-claim.ts';
import {
  ingressAddresses,
  ingressOf,
  otherConditions,
  planStatus,
  readyCondition,
} from '../../plans/service-status.ts';
import { WriteGuard } from '../../safety/write-guard.ts';
import type { Context } from '../context.ts';

/** Makes every write to a tenant's Services. Each is made only on a difference, and only to the version that it was planned from. */
export class ServiceWriter {
  readonly #context: Context;
  readonly #guard = new WriteGuard();

  constructor(context: Context) {
    this.#context = context;
  }

  /** Adds our finalizer and annotations, if the webhook has not. */
  async claim(service: Service): Promise<Service> {
    const claim = planClaim(service, this.#context.cloud);
    if (!claim) return service;
    return this.#guard.write(`${service.metadata.uid} marks`, "this Service's finalizer or annotations", claim, () =>
      this.#patch('patch', service, { metadata: claim }),
    );
  }

  async annotate({ metadata }: Service, annotations: Record<string, string | null>): Promise<void> {
    const { client, services } = this.#context;
    // No one else writes these annotations, so the patch needs no resourceVersion. The UID makes it fail on a new Service
    // of the same name.
    const patch = { metadata: { uid: metadata.uid, annotations } };
    services.remember(await client.api(SERVICES, metadata.namespace).patch(metadata.name, patch));
  }

  async publish(planned: Service, ingress: Ingress[], notices: Notice[]): Promise<void> {
    const service = this.#latest(planned);
    const reported = readyCondition(service)?.message ?? '';
    const { recorder } = this.#context;
    // Waiting is no fault, so `Pending` goes only on the condition.
    for (const notice of notices.filter(({ reason }) => reason !== 'Pending')) {
      if (reported.includes(notice.message)) recorder.recordStanding('Service', service, notice);
      else recorder.record('Service', service, notice);
    }

    const change = planStatus(service, ingress, notices, new Date());
    if (!change.ingress && !change.conditions) return;
    const status = { loadBalancer: change.ingress && { ingress }, conditions: change.conditions };
    const write = (): Promise<Service> => this.#patch('patchStatus', service, { status });
    await this.#guard.write(service.metadata.uid, "this Service's status", [ingress, notices], write);
    if (change.ingress?.length) {
      const message = `The load balancer is at ${ingressAddresses(ingress).join(', ')}.`;
      this.#context.recorder.record('Service', service, { reason: 'EnsuredLoadBalancer', message });
    }
  }

  /** Removes our condition, annotations and finalizer from a Service whose load balancer is gone. The finalizer goes last. */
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
    this.#context.recorder.record('Service', service, { reason: 'DeletedLoadBalancer', message });
  }

  warn(service: Service, notices: Notice[]): void {
    for (const notice of notices) this.#context.recorder.record('Service', service, notice);
  }

  /**
   * The newest version of the Service, since a provisioner may have annotated it during this reconcile. If its type or
   * address has changed too, the old version is returned, so that the write fails with a conflict and is planned again.
   */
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
