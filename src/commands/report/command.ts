import { pino } from 'pino';
import type { Command, Invocation } from '../../cli/command.ts';
import { Connections } from '../../cli/connections.ts';
import { parseFlags, type FlagTable, type Values } from '../../cli/flags/parser.ts';
import { CONNECTION_FLAGS, IGNORED_FLAGS, RUN_FLAGS } from '../../cli/flags/table.ts';
import { createLogger } from '../../telemetry/log.ts';
import { createMetrics } from '../../telemetry/metrics.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import { printable } from './layout.ts';
import { withProgress, type Progress } from './progress.ts';
import * as is from '../../cli/flags/types.ts';

const OUTPUT_FLAGS = {
  output: { ...is.oneOf('table', 'json'), short: 'o', default: 'table', help: 'How to print the result.' },
} satisfies FlagTable;

/** What `status`, `doctor` and `cleanup` each work with. */
export interface CommandContext<Own extends FlagTable> {
  flags: Values<typeof RUN_FLAGS> & Values<Own>;
  /** The names of the flags that were given. */
  given: ReadonlySet<string>;
  connections: Connections;
  telemetry: Telemetry;
  /** The warnings logged so far. Any that the command leaves in this set are printed on stderr when it ends. */
  warnings: Set<string>;
  progress: Progress;
  signal: AbortSignal;
}

export interface Report {
  json: unknown;
  text: (width: number) => string;
  failed: boolean;
}

export interface ReportCommand<Own extends FlagTable> {
  summary: string;
  examples: string[];
  flags: Own;
  run(context: CommandContext<Own>): Promise<Report>;
}

export const EXAMPLE_FLAGS = '--cloud-provider=kubevirt --cloud-config=cloud.yaml --cluster-name=my-cluster';

/** Makes a command that prints a report. It also takes every flag of the controller, so that a manifest's arguments can be pasted. */
export function reportCommand<Own extends FlagTable>(command: ReportCommand<Own>): Command {
  const { summary, examples } = command;
  return {
    summary,
    examples,
    flags: { ...CONNECTION_FLAGS, ...OUTPUT_FLAGS, ...command.flags },
    run: (invocation) => run(command, invocation),
  };
}

async function run<Own extends FlagTable>(command: ReportCommand<Own>, invocation: Invocation): Promise<number> {
  // Arguments that were pasted from a manifest may start with `controller` or `webhook`, which is skipped.
  const args = invocation.args.slice(/^(controller|webhook)$/.test(invocation.args[0] ?? '') ? 1 : 0);
  const parsed = parseFlags({ ...IGNORED_FLAGS, ...RUN_FLAGS, ...OUTPUT_FLAGS, ...command.flags }, args);
  // The compiler cannot see through the spread of a generic table.
  const flags = parsed.flags as CommandContext<Own>['flags'] & Values<typeof OUTPUT_FLAGS>;
  const warnings = new Set<string>();
  const log =
    flags.v >= 4
      ? createLogger('debug')
      : pino({ level: 'warn', base: null, timestamp: false }, { write: (line) => warnings.add(inWords(line)) });
  const telemetry = { log, metrics: createMetrics() };
  const connections = new Connections(flags, invocation, telemetry);
  const { stdout, stderr } = process;
  try {
    const report = await withProgress(stderr, (progress) =>
      command.run({
        flags,
        given: parsed.given,
        connections,
        telemetry,
        warnings,
        progress,
        signal: invocation.signal,
      }),
    );
    // A reader such as `head` may stop early.
    stdout.on('error', () => {});
    stdout.write(
      `${flags.output === 'json' ? JSON.stringify(report.json, undefined, 2) : report.text(stdout.columns || 120)}\n`,
    );
    return report.failed ? 1 : 0;
  } finally {
    for (const warning of warnings) stderr.write(`Warning: ${printable(warning)}\n`);
  }
}

function inWords(line: string): string {
  const { level: _, msg, ...fields }: Record<string, unknown> = JSON.parse(line);
  const details = Object.entries(fields).map(([key, value]) => `${key}: ${String(value)}`);
  return details.length > 0 ? `${String(msg)} (${details.join(', ')})` : String(msg);
}
