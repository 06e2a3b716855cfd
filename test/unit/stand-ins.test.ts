import { mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, expect, test } from 'vitest';
import { Workspace } from '../../lab/workspace.ts';
import { standIns, type StandIn } from '../../scripts/stand-ins.ts';

const files = new Workspace();
afterAll(() => files.remove());

const HEAVY = { library: '@some/library', module: 'heavy' };

/** Bundles and loads a program that exports what `library` does, and as `real` its own import of `heavy`. */
async function bundled(library: string, list: StandIn[] = [HEAVY]) {
  const entry = files.write('main.js', `export * from '@some/library'; export { real } from 'heavy';`);
  for (const [name, source] of Object.entries({ '@some/library': library, heavy: 'exports.real = true' })) {
    const folder = join(dirname(entry), 'node_modules', name);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'index.js'), source);
  }
  const outfile = files.path('bundle.cjs');
  const plugins = [standIns(list)];
  await build({ entryPoints: [entry], outfile, bundle: true, platform: 'node', plugins, logLevel: 'silent' });
  return createRequire(import.meta.url)(outfile);
}

test.for([
  ['a named import', `import { Agent } from 'heavy'; export const use = () => new Agent();`, 'heavy.Agent'],
  ['a namespace import', `import * as all from 'heavy'; export const use = () => all.load();`, 'heavy.load'],
  ['a default import', `import heavy from 'heavy'; export const use = () => heavy();`, 'heavy'],
  ['a property read at load', `const { a } = require('heavy').trace; exports.use = () => a();`, 'heavy.trace.a'],
  ['a base class', `class A extends require('heavy').Base {}; exports.use = () => new A();`, 'heavy.Base'],
  ['a dynamic import', `export const use = async () => (await import('heavy')).load();`, 'heavy.load'],
])('an empty stand-in loads as %s, and throws by name when it is used', async ([, library, name]) => {
  const { use } = await bundled(library);

  await expect(async () => use()).rejects.toThrow(`@some/library used ${name}, which the bundle leaves out`);
});

test('a stand-in serves its library alone', async () => {
  const program = await bundled(`export { real as seen } from 'heavy';`, [
    { ...HEAVY, source: 'exports.real = false' },
  ]);

  expect(program).toMatchObject({ seen: false, real: true });
});

test.for([
  { ...HEAVY, module: 'renamed' },
  { ...HEAVY, library: 'library' },
])('the build fails when $library does not import $module', async (unused) => {
  await expect(bundled(`export { a } from 'heavy';`, [HEAVY, unused])).rejects.toThrow(
    `${unused.library} no longer imports ${unused.module}`,
  );
});
