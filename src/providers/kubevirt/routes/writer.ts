import { hasCode } from '../../../kube/api-error.ts';
import { Api } from '../../../kube/api.ts';
import { KubeClient } from '../../../kube/client.ts';
import type { Draft, Endpoints, EndpointSlice } from '../../../kube/objects.ts';
import { ENDPOINT_SLICES, ENDPOINTS } from '../../../kube/resources.ts';
import { WriteGuard } from '../../../safety/write-guard.ts';
import { RouteCaches } from './caches.ts';
import { planEndpoints } from './endpoints-plan.ts';
import { inPlaceOf, planSlices, writerOf, type WantedEndpoints } from './slice-plan.ts';

/** Makes every write to the EndpointSlices and v1 Endpoints of mirrors. */
export class EndpointWriter {
  readonly #slices: Api<EndpointSlice>;
  readonly #endpoints: Api<Endpoints>;
  readonly #caches: RouteCaches;
  readonly #guard = new WriteGuard();

  constructor(client: KubeClient, namespace: string, caches: RouteCaches) {
    this.#slices = client.api(ENDPOINT_SLICES, namespace);
    this.#endpoints = client.api(ENDPOINTS, namespace);
    this.#caches = caches;
  }

  /** Brings our slices of a mirror to `wanted`, and then deletes the `superseded` slices of other writers. */
  async writeSlices(wanted: WantedEndpoints, superseded: EndpointSlice[] = []): Promise<void> {
    const { uid, name } = wanted.mirror.metadata;
    const cache = this.#caches.slices.peek();
    const { create, replace, remove } = planSlices(
      wanted,
      cache.lookup(name).filter((slice) => writerOf(slice) === 'underkube'),
    );
    // The Go provider relabels our slices when it takes them over, so one of those may have the name that we need.
    const others = superseded.filter((slice) => !create.some(({ metadata }) => metadata.name === slice.metadata.name));
    const removed = [...remove, ...others];
    const contents = [...create, ...replace].map(({ endpoints, ports }) => [endpoints, ports]);
    if (contents.length + removed.length === 0) return;
    await this.#guard.write(uid, "the load balancer's EndpointSlices", [contents, removed.length], async () => {
      for (const slice of create) cache.remember(await this.#createSlice(slice));
      for (const slice of replace) cache.remember(await this.#slices.replace(slice));
      await this.deleteSlices(removed);
    });
  }

  async deleteSlices(slices: EndpointSlice[]): Promise<void> {
    for (const { metadata } of slices) await this.#slices.delete(metadata);
  }

  /** Brings a mirror's v1 Endpoints to `wanted`, where RBAC allows. With `onlyIfOurs`, it takes over no one else's. */
  async writeEndpoints(wanted: WantedEndpoints, { onlyIfOurs }: { onlyIfOurs: boolean }): Promise<void> {
    const { uid, name } = wanted.mirror.metadata;
    const cache = await this.#caches.endpoints.open();
    const existing = cache?.get(name);
    const draft = cache && (existing || !onlyIfOurs) ? planEndpoints(wanted, existing) : undefined;
    if (!cache || !draft) return;
    // An update of Endpoints needs no resource version, and creates the object if it is missing.
    const write = (): Promise<Endpoints> =>
      this.#endpoints.replace({ ...draft, metadata: { uid: '', resourceVersion: '', ...draft.metadata, name } });
    cache.remember(await this.#guard.write(`${uid} endpoints`, "the load balancer's Endpoints", draft.subsets, write));
  }

  async #createSlice(slice: Draft<EndpointSlice>): Promise<EndpointSlice> {
    try {
      return await this.#slices.create(slice);
    } catch (error) {
      // A slice of this name is ours, even if its labels no longer say so.
      if (!hasCode(error, 409)) throw error;
      return this.#slices.replace(inPlaceOf(await this.#slices.get(slice.metadata.name ?? ''), slice));
    }
  }
}
