import { readFileSync, writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { CONFIGURATION_PAGE } from './configuration.ts';
import { TROUBLESHOOTING_PAGE } from './troubleshooting.ts';

// Writes the generated pages of the manual. With --check, it fails if that would change one.

const PAGES = { 'docs/configuration.md': CONFIGURATION_PAGE, 'docs/troubleshooting.md': TROUBLESHOOTING_PAGE };

for (const [file, page] of Object.entries(PAGES)) {
  const text = await format(page, { ...(await resolveConfig(file)), filepath: file });
  if (!process.argv.includes('--check')) writeFileSync(file, text);
  else if (readFileSync(file, 'utf8') !== text) throw new Error(`${file} is out of date. Run: npm run docs`);
}
