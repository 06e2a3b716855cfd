import type { StringMap } from '../../../kube/objects.ts';
import type { Api } from './api.ts';
import type { Tagged } from '../state/ownership.ts';

type ResourceType = 'PublicIpAddress' | 'FirewallRule';

export function tagParameters(tags: StringMap): StringMap {
  const pairs = Object.entries(tags).flatMap(([key, value], index) => [
    [`tags[${index}].key`, key],
    [`tags[${index}].value`, value],
  ]);
  return Object.fromEntries(pairs);
}

/**
 * Gives each resource these tags, in CloudStack and in the object, where null removes one. A tag cannot be changed, only
 * deleted and created. Resources that need the same change share a job.
 */
export async function setTags(
  api: Api,
  resourcetype: ResourceType,
  resources: Tagged[],
  wanted: Record<string, string | null>,
): Promise<void> {
  const batches = new Map<string, { deleteTags: StringMap; createTags: StringMap; members: Tagged[] }>();
  for (const resource of resources) {
    const [deleteTags, createTags]: [StringMap, StringMap] = [{}, {}];
    for (const [key, value] of Object.entries(wanted)) {
      const current = resource.tags[key];
      if (current !== undefined && current !== value) deleteTags[key] = current;
      if (value !== null && current !== value) createTags[key] = value;
    }
    const change = JSON.stringify([deleteTags, createTags]);
    batches.set(change, { deleteTags, createTags, members: [...(batches.get(change)?.members ?? []), resource] });
  }
  for (const batch of batches.values()) {
    const resourceids = batch.members.map(({ id }) => id);
    for (const command of ['deleteTags', 'createTags'] as const) {
      // With no tag named, deleteTags would remove them all.
      if (Object.keys(batch[command]).length === 0) continue;
      await api.run(command, { resourcetype, resourceids, ...tagParameters(batch[command]) });
    }
    for (const { tags } of batch.members) {
      for (const key in batch.deleteTags) delete tags[key];
      Object.assign(tags, batch.createTags);
    }
  }
}
