import { existsSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { run } from '../lab/processes.ts';
import { BUNDLE } from '../lab/product.ts';
import { chart } from './chart.ts';
import { kindScenarios } from './kind.ts';
import { cloudstackScenarios } from './cloudstack.ts';
import { kubevirtScenarios } from './kubevirt.ts';
import { operatorScenarios } from './commands.ts';
import { Bench, type Row, type Scenario } from './scenario.ts';
import { table } from './table.ts';

const SCENARIOS: Scenario[] = [
  // One line for each cloud.
  ...kubevirtScenarios,
  ...kindScenarios,
  ...cloudstackScenarios,
  ...operatorScenarios,
];

interface Options {
  peer?: string[];
  rounds?: number;
  scale: number;
  only?: string[];
  patience: number;
  node?: string;
  cpuProf?: string;
  chart?: string;
}

function positive(text: string): number {
  if (!(Number(text) > 0)) throw new InvalidArgumentError('It must be a number above zero.');
  return Number(text);
}

function existing(path: string): string {
  if (!existsSync(path)) throw new InvalidArgumentError('There is no such file.');
  return resolve(path);
}

function morePaths(path: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), existing(path)];
}

function choose(names: string[], cli: Command): Scenario[] {
  const unknown = names.find((given) => !SCENARIOS.some(({ name }) => name.startsWith(given)));
  if (unknown) cli.error(`error: no scenario starts with ${unknown}`);
  return SCENARIOS.filter(({ name, onlyByName }) =>
    names.length > 0 ? names.some((given) => name.startsWith(given)) : !onlyByName,
  );
}

async function benchmark(names: string[], options: Options, cli: Command): Promise<void> {
  const { peer: peers = [], rounds, scale, only, node = process.execPath, cpuProf } = options;
  const patienceMs = options.patience * 1000;
  const rows: Row[] = [];
  for (const scenario of choose(names, cli)) {
    console.error(`${scenario.name}...`);
    const started = performance.now();
    const profile = cpuProf ? ['--cpu-prof', `--cpu-prof-dir=${resolve(cpuProf, scenario.name)}`] : [];
    const bench = new Bench({ command: [node, ...profile, BUNDLE], peers, scale, rounds, only, patienceMs });
    await scenario.run(bench).catch((error: unknown) => {
      console.error(`${scenario.name} failed:`, error);
      process.exitCode = 1;
    });
    rows.push(...bench.rows);
    console.error(`${table(bench.rows, patienceMs)}\n(${Math.round((performance.now() - started) / 1000)} s)\n`);
  }
  const version = (await run(node, ['--version'])).stdout.trim();
  console.log(`Node ${version}, ${process.platform}, ${availableParallelism()} cores of ${cpus()[0]?.model}.`);
  console.log(`Each cell: median (10th–90th percentile), and its ratio to the floor.\n\n${table(rows, patienceMs)}`);
  if (options.chart) writeFileSync(options.chart, chart(rows, patienceMs));
}

await new Command('npm run bench --')
  .description('Measures the built product against the floor: a bare client that makes only the unavoidable writes.')
  .argument('[scenarios...]', `names, or their beginnings: ${SCENARIOS.map(({ name }) => name).join(', ')}`)
  .option('--peer <path>', 'also run this Go KubeVirt provider, tuned; may be repeated', morePaths)
  .option('--rounds <count>', "trials of each contender, in place of each scenario's own number", positive)
  .option('--scale <factor>', 'multiplies the numbers of Services, Nodes and samples', positive, 1)
  .option('--only <columns>', 'run only these contenders, as in floor,underkube', (list) => list.split(','))
  .option('--patience <seconds>', 'how long to wait for one piece of work', positive, 180)
  .option('--node <path>', 'the Node that runs the product, in place of this one', existing)
  .option('--cpu-prof <folder>', "write the product's CPU profiles there, which slows it")
  .addOption(new Option('--chart [file]', 'draw the ratios as SVG').preset('docs/performance.svg'))
  .showHelpAfterError()
  .action(benchmark)
  .parseAsync();
