import { counted } from '../../lib/words.ts';
import { firstFew, paragraphs, table, wrap } from '../report/layout.ts';
import type { Cleanup, Entry } from './cleanup.ts';

export function cleanupText({ objects, refusal }: Cleanup, width: number): string {
  if (objects.length === 0 && !refusal) return 'Nothing stands under this name.';
  const inState = (wanted: Entry['state']): number => objects.filter(({ state }) => state === wanted).length;
  const reasons = [...new Set(objects.flatMap(({ reason }) => reason ?? []))];
  const numbers = new Map(reasons.map((reason, at) => [reason, `[${at + 1}]`]));
  const tally = (['to remove', 'removed', 'not removed', 'kept'] as const)
    .filter((state) => inState(state) > 0)
    .map((state) => `${inState(state)} ${state}`);
  const next = inState('to remove') > 0 ? ' Nothing was deleted: add --yes to do it.' : '';
  return paragraphs(
    table(objects, {
      OBJECT: ({ description }) => description,
      'MADE FOR': ({ service }) => service,
      ADDRESSES: ({ addresses }) => addresses?.join(),
      'TENANT ID': ({ tenantID }) => tenantID,
      STATE: ({ state, reason }) => (reason ? `${state} ${numbers.get(reason)}` : state),
    }),
    firstFew(reasons)
      .map((reason) => wrap(`  ${numbers.get(reason) ?? '...'} `, reason, width))
      .join('\n'),
    refusal ? wrap('Refused: ', refusal, width) : `${counted(objects.length, 'object')}: ${tally.join(', ')}.${next}`,
  );
}
