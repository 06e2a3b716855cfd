import assert from 'node:assert/strict';
import { mapInParallel } from '../../src/lib/parallel.ts';
import type { Product } from '../product.ts';
import { eventually } from '../waits.ts';
import type { World } from './world.ts';

const BATCH = 20;
/** Less than one cached object. Not zero: a digest of each write is remembered for 15 minutes, to notice a fight. */
const MAX_BYTES_PER_PAIR = 1_000;

/** Has a process say on SIGUSR2 how much memory it holds after a full collection. */
const PROBE = `process.on('SIGUSR2', () => { gc(); console.log(JSON.stringify(process.memoryUsage())); })`;

/**
 * Takes batches of Nodes and Services through their whole lives under one process, with its watches cut in each round.
 * Throws if its heap grows with them over the second half, when the compiler has settled.
 */
export async function churn(world: World, bundle: string, rounds: number): Promise<void> {
  const probe = `--import=data:text/javascript,${encodeURIComponent(PROBE)}`;
  const replica = await world.prepare({ webhook: true, command: [process.execPath, '--expose-gc', probe, bundle] });
  const { process: product } = await replica.start();
  await world.addMachine('lasting');
  await world.tenant.join('lasting');
  const heaps: number[] = [];
  for (let round = 1; round <= rounds; round++) {
    const names = Array.from({ length: BATCH }, (_, index) => `churn-${round}-${index}`);
    await mapInParallel(names, (name) => live(world, name));
    world.infra.proxy.inject(round % 2 ? 'reset' : '410')();
    const { heapUsed, rss } = await memoryOf(product);
    heaps.push(heapUsed);
    if (round % 10 === 0) console.log(`${round * BATCH} Nodes and Services: heap ${mib(heapUsed)}, RSS ${mib(rss)}`);
  }
  world.infra.close();

  // The least of a few readings leaves out the work that was in hand.
  const half = Math.floor(rounds / 2);
  const floorAt = (round: number): number => Math.min(...heaps.slice(round - 5, round));
  const growth = Math.round((floorAt(rounds) - floorAt(half)) / ((rounds - half) * BATCH));
  console.log(`The heap grew by ${growth} bytes for each Node and Service.`);
  assert.ok(growth <= MAX_BYTES_PER_PAIR, `memory is not flat: the limit is ${MAX_BYTES_PER_PAIR} bytes`);
}

async function live(world: World, name: string): Promise<void> {
  const { tenant } = world;
  await world.addMachine(name);
  await tenant.join(name, { images: 50, ready: false });
  const { metadata } = await tenant.expose(name, { externalTrafficPolicy: name.endsWith('0') ? 'Local' : 'Cluster' });
  await tenant.address(name);
  await eventually(async () => Boolean((await tenant.nodes.get(name)).spec?.providerID));
  await tenant.services.delete(metadata);
  await world.destroyMachine(name);
  await eventually(async () => !(await tenant.services.find(name)) && !(await tenant.nodes.find(name)));
}

async function memoryOf(product: Product): Promise<NodeJS.MemoryUsage> {
  product.stdout = '';
  product.signal('SIGUSR2');
  await product.until(() => product.stdout.endsWith('\n'));
  return JSON.parse(product.stdout);
}

function mib(bytes: number): string {
  return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
