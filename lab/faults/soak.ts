import { parseArgs } from 'node:util';
import { messageOf } from '../../src/lib/errors.ts';
import { Lab, TenantLab } from '../lab.ts';
import { BUNDLE } from '../product.ts';
import { churn } from './churn.ts';
import { cloudstackWorld } from './cloudstack-world.ts';
import { summarizeExcuses, type Excuse } from './excuses.ts';
import { kubevirtWorld } from './kubevirt-world.ts';
import { runSeed } from './seed.ts';
import type { World } from './world.ts';

const CLOUDS: Record<string, () => Promise<{ lab: TenantLab; open: (seed: number) => Promise<World> }>> = {
  async kubevirt() {
    const lab = await Lab.start();
    return { lab, open: () => kubevirtWorld(lab) };
  },
  async cloudstack() {
    const lab = await TenantLab.start();
    return { lab, open: (seed) => cloudstackWorld(lab, seed) };
  },
};

const USAGE = `Usage: npm run soak -- [FLAGS]

  --cloud NAME        ${Object.keys(CLOUDS).join(' or ')}. Default: kubevirt.
  --seeds FIRST-LAST  Or one seed, or none. Default: 0-199.
  --rounds N          Rounds of churn for the memory check: 0, or 20 and more. Default: 100, or 0 with --seeds.
  --bundle FILE       Another build of the product.
  --patience SECONDS  How long the product gets to converge. Default: 60.
  --bail              Stop at the first seed that fails.`;

const { values } = parseArgs({
  options: {
    cloud: { type: 'string', default: 'kubevirt' },
    seeds: { type: 'string' },
    rounds: { type: 'string' },
    bundle: { type: 'string', default: BUNDLE },
    patience: { type: 'string', default: '60' },
    bail: { type: 'boolean' },
    help: { type: 'boolean' },
  },
});
const range = /^(?:(\d+)(?:-(\d+))?|none)$/.exec(values.seeds ?? '0-199');
const rounds = Number(values.rounds ?? (values.seeds ? 0 : 100));
const patienceMs = Number(values.patience) * 1000;
const start = CLOUDS[values.cloud];
if (values.help || !range || !start || !(rounds === 0 || rounds >= 20) || !(patienceMs > 0)) {
  console.error(USAGE);
  process.exit(values.help ? 0 : 2);
}

const [, first, last = first] = range;
const { lab, open } = await start();
const failed: number[] = [];
/** The excuses of each seed that passed. */
const passed: Excuse[][] = [];
const onPassed = (excuses: Excuse[]): void => void passed.push(excuses);
for (let seed = Number(first); seed <= Number(last) && !(values.bail && failed.length > 0); seed++) {
  const started = performance.now();
  try {
    await runSeed(await open(seed), seed, { command: [process.execPath, values.bundle], patienceMs, onPassed });
    console.log(`seed ${seed} passed in ${((performance.now() - started) / 1000).toFixed(1)} s`);
  } catch (error) {
    failed.push(seed);
    console.log(messageOf(error));
    for (const product of lab.products) console.log(`\nThe log of process ${product.pid}:\n${product.tail(100)}`);
  }
  await lab.reset();
}
if (first)
  console.log(
    `\n${summarizeExcuses(passed)}\n\n${passed.length} seeds passed. Failed: ${failed.join(', ') || 'none'}.`,
  );
process.exitCode = failed.length > 0 ? 1 : 0;
if (rounds > 0) await churn(await open(0), values.bundle, rounds);
await lab.stop();
