import { isLoadBalancerName } from '../../../cloud/load-balancers.ts';
import { KnownError, TerminalError } from '../../../events/errors.ts';
import type { Notice } from '../../../events/notice.ts';
import { hasCode, type ApiError } from '../../../kube/api-error.ts';
import type { Api, MergePatch } from '../../../kube/api.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { selectorOf } from '../../../kube/labels.ts';
import { trimMetadata, type Draft, type Service } from '../../../kube/objects.ts';
import { SERVICES } from '../../../kube/resources.ts';
import { WatchCache } from '../../../kube/watch-cache.ts';
import { pause } from '../../../lib/time.ts';
import { WriteGuard } from '../../../safety/write-guard.ts';
import { CLUSTER_NAME_LABEL, type Scope } from '../config/scope.ts';
import type { Edit } from './difference.ts';
import { sharingKeyOf } from './sharing.ts';

/** Picks the Services that bear this cluster's name. Those with a load balancer's name among them are its mirrors. */
export function mirrorSelector({ labels }: Scope): string {
  return selectorOf({ [CLUSTER_NAME_LABEL]: labels[CLUSTER_NAME_LABEL] ?? '' });
}

export interface EditResult {
  /** The mirror as it is afterwards. */
  mirror: Service;
  made: Edit[];
  refused: KnownError[];
}

/** While another writer keeps widening a mirror's source ranges, we wait this long before each repair. */
const URGENT_GAP_MS = 250;

/** The edits that would expose more of a Service. They wait while its source ranges cannot be set. */
const EXPOSING_FIELDS = ['type', 'ports', 'externalIPs', 'ipFamilies'];

/** Makes every read and write of mirrors. */
export class MirrorStore {
  /** This tenant's mirrors, by name, and indexed by their sharing key. */
  readonly cache: WatchCache<Service>;
  readonly #api: Api<Service>;
  readonly #guard = new WriteGuard();

  constructor(client: KubeClient, scope: Scope) {
    this.#api = client.api(SERVICES, scope.namespace);
    const isMirror = ({ name, labels }: Service['metadata']): boolean =>
      isLoadBalancerName(name) && labels?.[CLUSTER_NAME_LABEL] === scope.labels[CLUSTER_NAME_LABEL];
    this.cache = new WatchCache<Service>({
      client,
      namespace: scope.namespace,
      resource: SERVICES,
      query: { labelSelector: mirrorSelector(scope) },
      trim: ({ metadata, spec, status }) =>
        isMirror(metadata) ? { metadata: trimMetadata(metadata), spec, status } : undefined,
      index: (mirror) => [sharingKeyOf(mirror) ?? []].flat(),
    });
  }

  /** A live read, which also finds a mirror that has lost its labels. */
  async read(name: string): Promise<Service | undefined> {
    const mirror = await this.#api.find(name);
    if (mirror) this.cache.remember(mirror);
    return mirror;
  }

  /** A live listing of every Service in the namespace that has a sharing key, whoever made it. */
  async listSharing(): Promise<Service[]> {
    return (await this.#api.list()).filter((service) => sharingKeyOf(service) !== undefined);
  }

  /** Returns true once the mirror is gone, and false while finalizers hold it. */
  delete({ metadata }: Service): Promise<boolean> {
    return this.#api.delete(metadata);
  }

  /** The new mirror, or the one that turns out to exist, or why the infra will not have it. */
  async create(draft: Draft<Service>): Promise<Service | KnownError> {
    try {
      const mirror = await this.#api.create(draft);
      this.cache.remember(mirror);
      return mirror;
    } catch (error) {
      if (!hasCode(error, 409) && !isRejection(error)) throw error;
      const { spec } = draft;
      if (
        spec?.ipFamilyPolicy === 'PreferDualStack' &&
        spec.ipFamilies &&
        error.fields.some((field) => field.startsWith('spec.ipFamilies'))
      ) {
        // The infra has only the tenant's second family.
        return this.create({ ...draft, spec: { ...spec, ipFamilies: undefined } });
      }
      // A quota is checked before the name, so any refusal may hide a mirror that exists.
      const existing = await this.read(draft.metadata.name ?? '');
      if (!existing && error.code === 409) throw error;
      return existing ?? rejected(error, 'the load balancer');
    }
  }

  /** Makes the edits in one write. When the infra refuses that, it makes those that it can, and says why not the rest. */
  async edit(mirror: Service, edits: Edit[]): Promise<EditResult> {
    if (edits.length === 0) return { mirror, made: [], refused: [] };
    const fields = edits.map(({ field }) => field).join(', ');
    try {
      const write = (): Promise<Service> => this.#patch(mirror, edits);
      const patches = edits.map(({ patch }) => patch);
      return {
        mirror: await this.#guard.write(mirror.metadata.uid, `the infra load balancer's ${fields}`, patches, write),
        made: edits,
        refused: [],
      };
    } catch (error) {
      if (error instanceof KnownError) return { ...(await this.#closeExposure(mirror, edits)), refused: [error] };
      if (!isRejection(error)) throw error;
      if (edits.length === 1) return { mirror, made: [], refused: [rejected(error, `the change of ${fields}`)] };
    }
    return this.#editOneByOne(mirror, edits);
  }

  async #editOneByOne(mirror: Service, edits: Edit[]): Promise<EditResult> {
    const result: EditResult = { mirror, made: [], refused: [] };
    let isTooOpen = false;
    for (const edit of edits) {
      if (isTooOpen && EXPOSING_FIELDS.includes(edit.field)) continue;
      const step = await this.edit(result.mirror, [edit]);
      result.mirror = step.mirror;
      result.made.push(...step.made);
      result.refused.push(...step.refused);
      if (edit.closesExposure && step.made.length === 0) isTooOpen = true;
    }
    return result;
  }

  /** The WriteGuard slows contested repairs to one in minutes, which is too long to admit clients that the tenant shut out. */
  async #closeExposure(mirror: Service, edits: Edit[]): Promise<Omit<EditResult, 'refused'>> {
    const made = edits.filter(({ closesExposure }) => closesExposure);
    if (made.length === 0) return { mirror, made };
    await pause(URGENT_GAP_MS);
    return { mirror: await this.#patch(mirror, made), made };
  }

  async #patch({ metadata: { name, resourceVersion } }: Service, edits: Edit[]): Promise<Service> {
    const patch: MergePatch<Service> = {};
    for (const { metadata, spec } of edits.map((edit) => edit.patch)) {
      const annotations = { ...patch.metadata?.annotations, ...metadata?.annotations };
      patch.metadata = { ...patch.metadata, ...metadata, annotations };
      patch.spec = { ...patch.spec, ...spec };
    }
    const written = await this.#api.patch(name, { ...patch, metadata: { ...patch.metadata, resourceVersion } });
    this.cache.remember(written);
    return written;
  }
}

/** Whether the infra refused the request for what it asks, as opposed to failing to handle it. */
function isRejection(error: unknown): error is ApiError {
  return (
    hasCode(error, 400, 403, 422) || (hasCode(error, 500) && /range is full|failed to allocate/.test(error.message))
  );
}

function rejected(error: ApiError, what: string): KnownError {
  if (/exceeded quota|failed quota/.test(error.message)) {
    // The figures in use change from one try to the next, and would make each a new report.
    const quota = error.message
      .replace(/^.*?(exceeded|failed) quota/, '$1 quota')
      .replace(/, used: .*?(, limited: )/, '$1');
    const message = `The infra refused ${what}: ${quota}. Free some, or ask for a larger quota.`;
    return new KnownError({ reason: 'QuotaExceeded', message }, { cause: error });
  }
  const notice: Notice = { reason: 'MirrorRejected', message: `The infra refused ${what}: ${error.message}.` };
  // The infra found a value invalid, and would do so again. A missing grant or a full range of ports can pass.
  return new (error.code === 400 || error.code === 422 ? TerminalError : KnownError)(notice, { cause: error });
}
