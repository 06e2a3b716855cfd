import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { run } from '../../lab/processes.ts';
import { REASON_SECTIONS } from '../../src/events/reasons/catalogue.ts';

const filesIn = (folder, ending) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' }).flatMap((file) =>
    file.endsWith(ending) ? join(folder, file) : [],
  );
const read = (file) => readFileSync(file, 'utf8');

test('the generated pages are what the config schema and the catalogue of reasons generate', async () => {
  expect(await run('node_modules/.bin/tsx', ['scripts/docs/main.ts', '--check'])).toMatchObject({ code: 0 });
});

test('each reason stands once in the catalogue, and the product reports it', () => {
  const reasons = Object.values(REASON_SECTIONS).flatMap(Object.keys);
  const source = filesIn('src', '.ts')
    .filter((file) => !file.startsWith('src/events/reasons/'))
    .map(read)
    .join('\n');
  expect(reasons).toEqual([...new Set(reasons)]);
  expect(reasons.filter((reason) => !source.includes(`'${reason}'`))).toEqual([]);
});

test('every link between pages leads to a file', () => {
  const broken = ['README.md', 'CHANGELOG.md', ...filesIn('docs', '.md')].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:|#)([^)#]+)/g)].flatMap(([, link]) =>
      existsSync(join(dirname(page), link!)) ? [] : `${page}: ${link}`,
    ),
  );
  expect(broken).toEqual([]);
});
