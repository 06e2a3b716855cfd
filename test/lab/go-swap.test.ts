import { expect, onTestFinished, test } from 'vitest';
import { Lab } from '../../lab/lab.ts';
import { BUNDLE } from '../../lab/product.ts';
import { describeFailure, GO_PROVIDER_VARIABLE, runSeeds } from '../../lab/swap/seeds.ts';

const go = process.env[GO_PROVIDER_VARIABLE];
// Vitest does not show the console output of a file whose tests are all skipped.
if (!go)
  process.stderr.write(`\nSKIPPED: the swap was NOT run against the Go provider. Set ${GO_PROVIDER_VARIABLE}.\n`);

test.skipIf(!go)(
  'a swap from the Go provider, and the way back, change nothing that works',
  { timeout: 600_000 },
  async () => {
    const lab = await Lab.start({ infra: { controllerManager: true } });
    onTestFinished(() => lab.stop());
    const seeds = Array.from({ length: 10 }, (_, seed) => seed);
    const outcomes = await runSeeds(lab, {
      seeds,
      lanes: 3,
      providers: { go: [go!], underkube: [process.execPath, BUNDLE] },
    });
    expect(outcomes.map(({ seed }) => seed)).toEqual(seeds);
    expect(
      outcomes
        .filter(({ failures }) => failures.length > 0)
        .map(describeFailure)
        .join('\n'),
    ).toBe('');
  },
);
