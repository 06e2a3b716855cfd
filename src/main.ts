#!/usr/bin/env node
import { setMaxListeners } from 'node:events';
import { basename } from 'node:path';
import { setFlagsFromString } from 'node:v8';

// Nearly all that we allocate is parsed JSON that dies at once. Left alone, V8 answers that by growing the young
// generation to 32 MiB and the old one to several times what is live, which nearly doubles the process.
setFlagsFromString('--semi-space-growth-factor=1');
setFlagsFromString('--heap-growing-percent=10');
// The top compiler costs about 10 MiB and much CPU in a first burst, and gains little: our time goes to JSON and TLS.
setFlagsFromString('--no-turbofan');

const stop = new AbortController();
setMaxListeners(0);
// Once: a second signal ends the process at once.
for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stop.abort());

const [, program = '', ...args] = process.argv;
void import('./commands/dispatch.ts').then(async ({ cli }) => {
  const code = await cli({ program: basename(program), args, env: process.env, signal: stop.signal });
  // A pipe takes its output in pieces, so the exit waits for the last one.
  process.stdout.write('', () => process.stderr.write('', () => process.exit(code)));
});
