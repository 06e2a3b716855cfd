import { pause } from '../../src/lib/time.ts';
import type { Link } from './link.ts';
import { WIRE_FAULTS } from './proxy.ts';
import { Random } from './random.ts';
import { LEASE_MS, type Replicas } from './replicas.ts';

export interface Stage {
  random: Random;
  links: { tenant: Link; infra: Link };
  replicas: Replicas;
  /** A few operations, and perhaps another fault. */
  meanwhile: () => Promise<void>;
  note: (what: string) => void;
}

/** `run` resolves when the fault is over. */
export interface Fault {
  name: string;
  run(stage: Stage): Promise<void>;
}

const SIDES = ['tenant', 'infra'] as const;

const wire = SIDES.flatMap((side) =>
  WIRE_FAULTS.map((fault): Fault => ({
    name: `${side}: ${fault}`,
    async run({ random, links, meanwhile, note }) {
      const percent = random.pick([40, 70, 100]);
      const dice = random.fork();
      note(`it strikes ${percent}% of requests`);
      const end = links[side].proxy.inject(fault, () => dice.chance(percent));
      await meanwhile().finally(end);
    },
  })),
);

const expiries = SIDES.map((side): Fault => ({
  name: `${side}: expired credential`,
  async run({ links, meanwhile }) {
    const renew = links[side].expireCredential();
    await meanwhile().finally(renew);
  },
}));

const restarts = SIDES.map((side): Fault => ({
  name: `${side}: server restart`,
  async run({ links, meanwhile }) {
    await meanwhile();
    await links[side].restartServer();
  },
}));

const ending = (signal: 'SIGKILL' | 'SIGTERM', whom: 'the leader' | 'every replica'): Fault => ({
  name: `${signal} of ${whom}`,
  async run(stage) {
    const { replicas } = stage;
    const victims = () => (whom === 'the leader' ? [replicas.leader()] : replicas.all.map(({ process }) => process));
    await amidWork(stage, () => victims().forEach((victim) => replicas.end(victim, signal)));
    await replicas.revive();
  },
});
const kill = ending('SIGKILL', 'the leader');
const killAll = ending('SIGKILL', 'every replica');
const terminate = ending('SIGTERM', 'the leader');

const freeze: Fault = {
  name: 'the leader freezes until its Lease is gone',
  async run(stage) {
    let wake = (): void => {};
    await amidWork(stage, () => (wake = stage.replicas.freeze(stage.replicas.leader())));
    await pause(LEASE_MS + 500);
    await stage.meanwhile().finally(wake);
  },
};

const DECK = [...wire, ...expiries, ...restarts, kill, killAll, terminate, freeze];
const FAULTS_PER_SEED = 3;

/** So many seeds in a row, from a multiple of it, hold every fault. */
export const SEEDS_PER_DECK = DECK.length / FAULTS_PER_SEED;

/** A seed's hand from a shuffled deck. */
export function faultsOf(seed: number): Fault[] {
  const first = (seed % SEEDS_PER_DECK) * FAULTS_PER_SEED;
  return new Random(`deck ${Math.floor(seed / SEEDS_PER_DECK)}`).shuffle(DECK).slice(first, first + FAULTS_PER_SEED);
}

/** One to happen during another. */
export function furtherFault(random: Random): Fault {
  return random.chance(25) ? kill : random.pick([...wire, ...expiries]);
}

/** Strikes between one of the product's next writes and its reply or, if it makes too few, after the operations. */
async function amidWork({ random, links, meanwhile, note }: Stage, strike: () => void): Promise<void> {
  let writesLeft = random.between(1, 5);
  const count = (): void => {
    if (--writesLeft !== 0) return;
    note('it strikes before the reply to a write');
    strike();
  };
  const unhooks = SIDES.map((side) => links[side].proxy.onWrite(count));
  await meanwhile().finally(() => unhooks.forEach((unhook) => unhook()));
  if (writesLeft > 0) strike();
}
