import { expect, test } from 'vitest';
import { provisionAs } from '../../../lab/cloudstack/go-providers.ts';
import { eventually } from '../../../lab/waits.ts';
import { mapInParallel } from '../../../src/lib/parallel.ts';
import { ANNOTATION, edit, NOTHING, OFFICE, Rig, serviceOf, STRANGER, WORKERS } from './rig.ts';

const [FIRST, SECOND] = ['198.18.0.8', '198.18.0.9'];
const PROXY = { annotations: { [`${ANNOTATION}proxy-protocol`]: 'true' } };

interface Story {
  name: string;
  vpc?: boolean;
  /** Whether FIRST is the user's. */
  users?: boolean;
  /** Runs undisturbed. The pass after it is the one that is cut short. */
  before(rig: Rig, web): unknown;
  removes?: boolean;
  /** The address that the Service must end on. Without it, that is the first address whose association succeeded. */
  endsAt?: string;
}

const served = (change) => async (rig: Rig, web) => {
  await rig.ensure(web, { loadBalancerIP: FIRST });
  edit(web, { loadBalancerIP: undefined, ...change });
};

const STORIES: Story[] = [
  { name: 'a first address', before: () => {} },
  { name: 'a first address in a VPC', vpc: true, before: () => {} },
  { name: 'a requested address', before: (_, web) => edit(web, { loadBalancerIP: FIRST }), endsAt: FIRST },
  { name: 'a move', before: served({ loadBalancerIP: SECOND }), endsAt: SECOND },
  { name: "a move from the user's address", users: true, before: served({ loadBalancerIP: SECOND }), endsAt: SECOND },
  { name: "a replaced rule on the user's address", users: true, before: served(PROXY), endsAt: FIRST },
  { name: 'a change of ranges', before: served({ loadBalancerSourceRanges: ['192.0.2.0/25'] }), endsAt: FIRST },
  {
    name: 'an adoption that replaces the rule',
    before: (rig, web) => provisionAs('apache', rig.double, web, rig.double.acquire(FIRST)) && edit(web, PROXY),
    endsAt: FIRST,
  },
  { name: 'a removal', before: served({}), removes: true },
  { name: 'a removal in a VPC', vpc: true, before: served({}), removes: true },
];

type Blow = 'before' | 'after' | 'in its job';

async function expectServed(rig: Rig, web, expectedIp: () => string | undefined, usersOwn: string[]): Promise<void> {
  const { cloud } = rig;
  await eventually(async () => expect((await rig.ensure(web)).reasons).toEqual([]), { timeoutMs: 20_000 });
  const { ip } = web.status.loadBalancer.ingress[0];
  expect(ip).toBe(expectedIp());
  expect(cloud.acquired()).toEqual([...new Set([...usersOwn, ip])]);
  expect([cloud.rules.size, cloud.firewall.size + cloud.aclItems.size]).toEqual([1, 1]);
  expect(cloud.reach(OFFICE, ip, 80)).toEqual(WORKERS);
}

/** The Service goes without its finalizer, and only the sweep of orphans is left. */
async function sweep(rig: Rig): Promise<void> {
  rig.services.clear();
  for (const orphan of await rig.provider.loadBalancers.list()) await orphan.remove();
}

/** Has the write with this index fail, whether it is to CloudStack or to the Service. Gives how many writes there were. */
async function play(
  story: Story,
  index: number,
  blow: Blow,
  then: 'restart' | 'retry' | 'delete' | 'strip',
): Promise<number> {
  const rig = await Rig.start({ vpc: story.vpc, config: { 'refresh-seconds': 1 } });
  const { cloud, double } = rig;
  const usersOwn = story.users ? [double.acquire(FIRST)] : [];
  const web = serviceOf('web', { loadBalancerSourceRanges: ['192.0.2.0/24'] });
  await story.before(rig, web);
  let writes = 0;
  const breaches: string[] = [];
  let firstAcquired: string | undefined;
  double.onChange = () => {
    firstAcquired ??= cloud.acquired().find((ip) => cloud.address(ip).state === 'Allocated');
    breaches.push(...cloud.acquired().flatMap((ip) => cloud.reach(STRANGER, ip, 80)));
  };
  double.intercept = ({ command }) => {
    if (/^(list|query)/.test(command) || writes++ !== index) return undefined;
    return ({ before: 'lose request', after: 'lose reply', 'in its job': 'fail job' } as const)[blow];
  };
  rig.onAnnotate = async (write) => {
    const fails = writes++ === index;
    if (!fails || blow === 'after') write();
    if (fails) throw new Error('no reply');
  };

  const attempt = story.removes ? rig.remove(web) : rig.ensure(web);
  await (index < 0 ? attempt : attempt.catch(() => {}));
  const count = writes;
  expect(count).toBeGreaterThan(index);
  if (then === 'restart' || then === 'delete') rig.restart();
  await eventually(() => double.pendingJobs === 0);

  if ((then === 'restart' || then === 'retry') && !story.removes)
    await expectServed(rig, web, () => story.endsAt ?? firstAcquired, usersOwn);
  await (then === 'strip' ? sweep(rig) : eventually(() => rig.remove(web)));
  expect(rig.remains()).toEqual({ ...NOTHING, addresses: usersOwn });
  expect(breaches).toEqual([]);
  rig.crash();
  return count;
}

test.each(STORIES)(
  'a crash at any write of $name leaks nothing and opens nothing',
  { timeout: 120_000 },
  async (story) => {
    const writes = await play(story, -1, 'before', 'restart');
    const endings = [
      ['before', 'restart'],
      ['after', 'restart'],
      ['before', 'delete'],
      ['after', 'delete'],
      ['after', 'retry'],
      ['after', 'strip'],
      ['in its job', 'retry'],
    ] as const;
    const cases = Array.from({ length: writes }, (_, index) =>
      endings.map((ending) => [index, ...ending] as const),
    ).flat();

    expect(writes).toBeGreaterThanOrEqual(3);
    await mapInParallel(
      cases,
      ([index, blow, then]) =>
        play(story, index, blow, then).catch((cause) => {
          throw new Error(`write ${index}, ${blow}, then ${then}`, { cause });
        }),
      32,
    );
  },
);
