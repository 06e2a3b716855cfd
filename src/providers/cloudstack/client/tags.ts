import type { StringMap } from '../../../kube/objects.ts';
import type { CloudStackApi } from './api.ts';

export interface Tagged {
  id: string;
  tags: Readonly<StringMap>;
}

/** The tags that a resource should have. Null removes a tag, and tags that are not named stay. */
export type TagChange = Record<string, string | null>;

export function tagParameters(tags: StringMap): StringMap {
  const pairs = Object.entries(tags).flatMap(([key, value], index) => [
    [`tags[${index}].key`, key],
    [`tags[${index}].value`, value],
  ]);
  return Object.fromEntries(pairs);
}

/** Returns a copy of a resource as it is after `setTags`. */
export function withTags<T extends Tagged>(resource: T, change: TagChange): T {
  const tags: StringMap = {};
  for (const [key, value] of Object.entries({ ...resource.tags, ...change })) if (value !== null) tags[key] = value;
  return { ...resource, tags };
}

/**
 * Changes the tags of resources in CloudStack, and sends nothing for those that have them already. CloudStack cannot edit
 * a tag, so a new value takes a deletion and a creation. Resources that need the same change share a job.
 */
export async function setTags(
  api: CloudStackApi,
  resourcetype: 'PublicIpAddress' | 'FirewallRule',
  resources: readonly Tagged[],
  change: TagChange,
): Promise<void> {
  const batches = new Map<string, { deleteTags: StringMap; createTags: StringMap; resourceids: string[] }>();
  for (const { id, tags } of resources) {
    const [deleteTags, createTags]: [StringMap, StringMap] = [{}, {}];
    for (const [key, value] of Object.entries(change)) {
      const current = tags[key];
      if (current !== undefined && current !== value) deleteTags[key] = current;
      if (value !== null && current !== value) createTags[key] = value;
    }
    const key = JSON.stringify([deleteTags, createTags]);
    batches.set(key, { deleteTags, createTags, resourceids: [...(batches.get(key)?.resourceids ?? []), id] });
  }
  for (const { resourceids, ...batch } of batches.values()) {
    for (const command of ['deleteTags', 'createTags'] as const) {
      // A call of deleteTags that names no tag would remove all of them.
      if (Object.keys(batch[command]).length === 0) continue;
      await api.run(command, { resourcetype, resourceids, ...tagParameters(batch[command]) });
    }
  }
}
