import { existsSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { Lab } from '../lab.ts';
import { BUNDLE } from '../product.ts';
import { MAX_LANES } from './scenario.ts';
import { describeFailure, GO_PROVIDER_VARIABLE, runSeeds, tally } from './seeds.ts';

const USAGE = `Usage: ${GO_PROVIDER_VARIABLE}=FILE npm run swap -- [FLAGS]

FILE is a build of kubevirt/cloud-provider-kubevirt.

  --seeds FIRST-LAST  Or one seed. Default: 0-199.
  --lanes N           How many seeds run at once, up to ${MAX_LANES}. Each lane has an API server. Default: 5.
  --bundle FILE       Another build of the product.
  --logs              Show the end of each provider's log for a seed that fails.`;

const { values } = parseArgs({
  options: {
    seeds: { type: 'string', default: '0-199' },
    lanes: { type: 'string', default: '5' },
    bundle: { type: 'string', default: BUNDLE },
    logs: { type: 'boolean' },
    help: { type: 'boolean' },
  },
});
const go = process.env[GO_PROVIDER_VARIABLE] ?? '';
const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(values.seeds) ?? [];
const seeds = Array.from({ length: Number(last) - Number(first) + 1 }, (_, index) => Number(first) + index);
const lanes = Number(values.lanes);
if (
  values.help ||
  ![go, values.bundle].every(existsSync) ||
  seeds.length === 0 ||
  !(lanes >= 1 && lanes <= MAX_LANES)
) {
  console.error(USAGE);
  process.exit(values.help ? 0 : 2);
}

const started = performance.now();
const lab = await Lab.start({ infra: { controllerManager: true } });
try {
  const outcomes = await runSeeds(lab, {
    seeds,
    lanes,
    providers: { go: [go], underkube: [process.execPath, values.bundle] },
    onOutcome(outcome, { products }) {
      const hasFailed = outcome.failures.length > 0;
      console.log(hasFailed ? describeFailure(outcome) : `seed ${outcome.seed} passed`);
      if (!hasFailed || !values.logs) return;
      for (const product of products) console.log(`\nThe log of process ${product.pid}:\n${product.tail(60)}`);
    },
  });
  console.log(`\n${tally(outcomes)}\nIt took ${Math.round((performance.now() - started) / 1000)} s.`);
  process.exitCode = outcomes.some(({ failures }) => failures.length > 0) ? 1 : 0;
} finally {
  await lab.stop();
}
