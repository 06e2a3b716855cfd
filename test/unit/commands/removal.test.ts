import { expect, test } from 'vitest';
import { removeAll } from '../../../src/commands/cleanup/removal.ts';

/** A kind of object whose members each do as `behaviour` says when they are removed. */
function kindOf(keys: string[], behaviour: (key: string, standing: Set<string>) => boolean) {
  const standing = new Set(keys);
  const calls: string[] = [];
  const list = () =>
    [...standing].map((key) => ({
      key,
      remove: async () => {
        calls.push(key);
        return behaviour(key, standing);
      },
    }));
  return { calls, listing: { first: list(), again: async () => list() } };
}

const run = (listings, signal = new AbortController().signal) => removeAll(listings, 20_000, () => {}, signal);

test('one that is made again after its deletion is reported, and not deleted twice', async () => {
  const { calls, listing } = kindOf(
    ['stubborn', 'plain'],
    (key, standing) => key === 'stubborn' || standing.delete(key),
  );

  expect([...(await run([listing]))]).toEqual([['stubborn', expect.stringContaining('made it again')]]);
  expect(calls).toEqual(['stubborn', 'plain']);
});

test('a deletion or a listing that fails once is tried again', async () => {
  const { calls, listing } = kindOf(['flaky'], (key, standing) => {
    if (calls.length === 1) throw new Error('connection reset');
    return standing.delete(key);
  });
  let listings = 0;
  const again = () => (++listings === 1 ? Promise.reject(new Error('connection reset')) : listing.again());

  expect((await run([{ ...listing, again }])).size).toBe(0);
  expect(calls).toEqual(['flaky', 'flaky']);
});

test('nothing counts as gone until a listing shows it', async () => {
  const { listing } = kindOf(['one'], (key, standing) => standing.delete(key));

  const left = await run([{ ...listing, again: () => Promise.reject(new Error('no reply')) }]);

  expect([...left]).toEqual([['one', expect.stringContaining('no reply')]]);
});

test('after an interruption no more is deleted', async () => {
  const stop = new AbortController();
  const first = kindOf(['vm'], (key, standing) => {
    stop.abort();
    return standing.delete(key);
  });
  const second = kindOf(['secret'], (key, standing) => standing.delete(key));

  expect([...(await run([first.listing, second.listing], stop.signal)).keys()]).toEqual(['secret']);
  expect(second.calls).toEqual([]);
});

test('disks stay while their VM cannot be deleted', async () => {
  const vms = kindOf(['vm'], () => {
    throw new Error('protected');
  });
  const disks = kindOf(['disk'], (key, standing) => standing.delete(key));

  expect([...(await run([vms.listing, disks.listing])).keys()]).toEqual(['vm', 'disk']);
  expect(disks.calls).toEqual([]);
});
