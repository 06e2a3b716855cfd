import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';
import { reportUnchecked } from './lab/outside-data.ts';

/** A long search for counterexamples takes as long as it is asked to. */
const unitTimeout = process.env['UNDERKUBE_PROPERTY_RUNS'] ? 0 : 30_000;

export default defineConfig({
  test: {
    // A lab test mostly waits, so even two cores run two files at once. A lab takes about 700 MiB.
    maxWorkers: Math.min(Math.max(availableParallelism(), 2), 4),
    reporters: ['default', { onTestRunEnd: (files) => reportUnchecked(files.map(({ moduleId }) => moduleId)) }],
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: unitTimeout } },
      { test: { name: 'lab', include: ['test/lab/**/*.test.ts'], testTimeout: 120_000, hookTimeout: 180_000 } },
      { test: { name: 'package', include: ['test/package/*.test.ts'], testTimeout: 600_000, hookTimeout: 180_000 } },
      {
        test: {
          name: 'e2e',
          include: ['test/e2e/*.test.ts'],
          testTimeout: 600_000,
          hookTimeout: 180_000,
          fileParallelism: false,
        },
      },
      {
        test: {
          name: 'kind',
          include: ['test/kind/**/*.test.ts'],
          globalSetup: 'test/kind/install.ts',
          testTimeout: 180_000,
          hookTimeout: 180_000,
        },
      },
    ],
  },
});
