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
import { WriteGuard } from '../../../safety/write-guard.ts';
import { CLUSTER_NAME_LABEL, type Scope } from '../config/scope.ts';
import type { Edit } from './plan.ts';

/** Picks the Services that bear this cluster's name. Those with a load balancer's name among them are its mirrors. */
export function mirrorSelector({ labels }: Scope): string {
  return selectorOf({ [CLUSTER_NAME_LABEL]: labels[CLUSTER_NAME_LABEL] ?? '' });
}

/** Reads and writes of mirrors. */
export class MirrorStore {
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
    });
  }

  /** A live read, which also finds a mirror that has lost its labels. */
  async read(name: string): Promise<Service | undefined> {
    const mirror = await this.#api.find(name);
    if (mirror) this.cache.remember(mirror);
    return mirror;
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
  async edit(mirror: Service, edits: Edit[]): Promise<{ mirror: Service; refused: KnownError[] }> {
    if (edits.length === 0) return { mirror, refused: [] };
    try {
      return { mirror: await this.#patch(mirror, edits), refused: [] };
    } catch (error) {
      if (error instanceof KnownError) return { mirror, refused: [error] };
      if (!isRejection(error)) throw error;
      if (edits.length === 1) return { mirror, refused: [rejected(error, `the change of ${edits[0]?.field}`)] };
    }
    const result = { mirror, refused: new Array<KnownError>() };
    for (const edit of edits) {
      const step = await this.edit(result.mirror, [edit]);
      result.mirror = step.mirror;
      result.refused.push(...step.refused);
    }
    return result;
  }

  #patch({ metadata: { name, uid, resourceVersion } }: Service, edits: Edit[]): Promise<Service> {
    const patch: MergePatch<Service> = {};
    for (const { metadata, spec } of edits.map((edit) => edit.patch)) {
      const annotations = { ...patch.metadata?.annotations, ...metadata?.annotations };
      patch.metadata = { ...patch.metadata, ...metadata, annotations };
      patch.spec = { ...patch.spec, ...spec };
    }
    const what = `the infra load balancer's ${edits.map(({ field }) => field).join(', ')}`;
    return this.#guard.write(uid, what, patch, async () => {
      const written = await this.#api.patch(name, { ...patch, metadata: { ...patch.metadata, resourceVersion } });
      this.cache.remember(written);
      return written;
    });
  }
}

/** The infra has understood the request, and said no. */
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
