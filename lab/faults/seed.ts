import assert from 'node:assert/strict';
import { messageOf } from '../../src/lib/errors.ts';
import { pause } from '../../src/lib/time.ts';
import { TENANT_GRANTS } from '../grants.ts';
import type { LaunchOptions } from '../product.ts';
import { eventually } from '../waits.ts';
import type { Excuse, Excusing } from './excuses.ts';
import { faultsOf, furtherFault, type Fault, type Stage } from './faults.ts';
import { Invariants } from './invariants.ts';
import { linkTo, type Link } from './link.ts';
import { Random } from './random.ts';
import { leads, Replicas, SHORT_LEASE } from './replicas.ts';
import { Workload } from './workload.ts';
import type { World } from './world.ts';

/** Most seeds leave resyncs at 5 minutes, which would not cover for a lost event. The rest show that they write nothing. */
const EAGER_RESYNC = ['--min-resync-period=300ms', '--node-status-update-frequency=300ms', '--orphan-sweep-period=1s'];
/** Only the debug log says which keys are backing off. */
const DEBUG_LOG = '--v=4';
const QUIET_MS = 1_000;

export interface SeedOptions extends Pick<LaunchOptions, 'command'> {
  /** How long the product gets to converge. The default covers its longest back-off twice. */
  patienceMs?: number;
  /** It is told which excuses the seed needed in order to pass. */
  onPassed?: (excuses: Excuse[]) => void;
}

/** Runs one seed's operations and faults, then checks the invariants. A failure names the seed and tells its history. */
export async function runSeed(world: World, seed: number, options: SeedOptions = {}): Promise<void> {
  const { command, patienceMs = 60_000, onPassed } = options;
  const random = new Random(seed);
  const history: string[] = [];
  const note = (what: string): void => void history.push(`${new Date().toISOString()} ${what}`);
  const over = new AbortController();
  const links = { tenant: await linkTo(world.tenant, TENANT_GRANTS.full), infra: world.infra };
  const workload = new Workload(world);
  const invariants = new Invariants(world, workload, over.signal);
  try {
    const [webhook, eager] = [random.chance(60), random.chance(30)];
    note(`two replicas, ${webhook ? 'one with the' : 'no'} webhook, ${eager ? 'eager' : 'default'} resyncs`);
    const flags = [...SHORT_LEASE, DEBUG_LOG, ...(eager ? EAGER_RESYNC : [])];
    const shared = { command, tenantUser: links.tenant.user, flags };
    const replicas = new Replicas([await world.prepare({ ...shared, webhook }), await world.prepare(shared)]);
    await Promise.all(replicas.all.map((replica) => replica.start({ wait: false })));
    for (let count = 0; count < 2; count++) note(await workload.join());
    for (let count = 0; count < 2; count++) note(await workload.expose(random));
    await eventually(() => invariants.checkConvergence(), { timeoutMs: patienceMs });

    const operate = async (): Promise<void> => {
      for (let count = random.between(2, 4); count > 0; count--) {
        note(await workload.step(random));
        await pause(random.pick([0, 0, 20, 60, 150]));
      }
    };
    const suffer = async (fault: Fault, meanwhile: Stage['meanwhile']): Promise<void> => {
      note(`BEGIN ${fault.name}`);
      await fault.run({ random, links, replicas, meanwhile, note });
      note(`END ${fault.name}`);
    };
    for (const fault of faultsOf(seed)) {
      await suffer(fault, async () => {
        await operate();
        await (random.chance(40) ? suffer(furtherFault(random), operate) : operate());
      });
      // The next fault would strike nothing if no replica were at work.
      await eventually(() => {
        replicas.checkAlive();
        return replicas.all.some(({ process }) => leads(process));
      });
      await operate();
    }

    world.calm();
    note('the faults have stopped');
    const excuses = await settle(invariants, replicas, Object.values(links), patienceMs);
    onPassed?.(excuses);
  } catch (error) {
    throw new Error(`seed ${seed} failed: ${explain(error)}\n\nIts history:\n${history.join('\n')}`, { cause: error });
  } finally {
    over.abort();
    for (const link of Object.values(links)) link.close();
  }
}

/** Waits until all is as it should be, and has stayed so through a while with no write. Returns the excuses that this took. */
async function settle(
  invariants: Invariants,
  replicas: Replicas,
  links: Link[],
  patienceMs: number,
): Promise<Excuse[]> {
  const deadline = performance.now() + patienceMs;
  const excuses: Excuse[] = [];
  const excuse: Excusing = (one) => void excuses.push(one);
  for (;;) {
    replicas.checkAlive();
    await invariants.checkSafety();
    try {
      await invariants.checkConvergence();
      const [since, sinceTime] = [performance.now(), new Date()];
      await pause(QUIET_MS);
      excuses.length = 0;
      await invariants.checkConvergence(excuse, replicas.backingOff());
      const writes = links.flatMap(({ proxy }) => proxy.writes()).filter(({ at }) => at > since);
      const [last] = writes.slice(-1).map(({ method, url }) => `${method} ${url}`);
      assert.equal(last, undefined, 'writes stop');
      assert.deepEqual(replicas.failuresSince(sinceTime), [], 'no watch or other request is still failing');
      break;
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await pause(200);
    }
  }
  replicas.checkAlive();
  await invariants.checkSafety(excuse);
  return excuses;
}

function explain(error: unknown): string {
  if (!(error instanceof assert.AssertionError) || error.operator === '==') return messageOf(error);
  const [what] = error.message.split('\n');
  return `expected that ${what}: found ${JSON.stringify(error.actual)}, wanted ${JSON.stringify(error.expected)}`;
}
