import packageJson from '../../package.json' with { type: 'json' };
import type { Command, Invocation } from '../cli/command.ts';
import { describeFlags } from '../cli/flags/parser.ts';
import { messageOf, UsageError } from '../lib/errors.ts';
import { runAll, runController, runWebhook } from './run/command.ts';

const COMMANDS: Record<string, () => Promise<Command> | Command> = {
  webhook: () => runWebhook,
  controller: () => runController,
  status: async () => (await import('./status/command.ts')).status,
  doctor: async () => (await import('./doctor/command.ts')).doctor,
  cleanup: async () => (await import('./cleanup/command.ts')).cleanup,
};

/** Runs what the arguments ask for, and resolves to the exit code. */
export async function cli(invocation: Invocation): Promise<number> {
  const [first = '', ...rest] = invocation.args;
  const named = Object.hasOwn(COMMANDS, first) ? COMMANDS[first] : undefined;
  const command = (await named?.()) ?? runAll;
  const args = named ? rest : invocation.args;
  const usage = named ? `underkube ${first}` : 'underkube';
  if (args.some((arg) => arg === '--help' || arg === '-h')) return print(await help(usage, command));
  if (first === 'version' || args.some((arg) => /^--version(=true|=raw)?$/.test(arg))) {
    return print(`underkube ${packageJson.version}`);
  }
  try {
    return await command.run({ ...invocation, args: args.filter((arg) => arg !== '--version=false') });
  } catch (error) {
    if (!(error instanceof UsageError)) {
      process.stderr.write(`underkube: ${messageOf(error)}\n`);
      return 1;
    }
    const problems = error.problems.map((problem) => `  ${problem}\n`).join('');
    process.stderr.write(`underkube cannot start:\n${problems}See ${usage} --help.\n`);
    return 2;
  }
}

function print(text: string): number {
  process.stdout.write(`${text}\n`);
  return 0;
}

async function help(usage: string, command: Command): Promise<string> {
  const sections = [command.summary, `Usage: ${usage} FLAGS`];
  if (command === runAll) {
    const rows: [string, string][] = [];
    for (const [name, load] of Object.entries(COMMANDS)) rows.push([name, (await load()).summary]);
    sections.push(`Commands:\n${columns(rows)}`);
  }
  sections.push(`Examples:\n${command.examples.map((example) => `  ${example}`).join('\n')}`);
  sections.push(`Flags:\n${columns(describeFlags(command.flags))}`);
  return sections.join('\n\n');
}

function columns(rows: [string, string][]): string {
  const width = Math.max(...rows.map(([left]) => left.length));
  return rows.map(([left, right]) => `  ${left.padEnd(width)}  ${right}`).join('\n');
}
