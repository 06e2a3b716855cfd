import { parseArgs } from 'node:util';
import { messageOf, UsageError } from '../../lib/errors.ts';

export interface Flag<T> {
  /** What the value is, for the help. A flag without one is a boolean. */
  value?: string;
  /** Throws an Error that says what was expected. */
  parse: (text: string) => T;
  /** The text to parse when the flag is not given. Without one, its value is then undefined. */
  default?: string;
  /** The help text. It is empty for a flag of the Go providers that we accept and ignore. */
  help: string;
  short?: string;
  /** A repeat of the flag adds to its comma-separated list, as with pflag's string slices. Otherwise the last one wins. */
  isList?: boolean;
}

export type FlagTable = Record<string, Flag<unknown>>;

export type Values<Table extends FlagTable> = {
  [Name in keyof Table]:
    ReturnType<Table[Name]['parse']> | (Table[Name] extends { default: string } ? never : undefined);
};

export interface Parsed<Table extends FlagTable> {
  flags: Values<Table>;
  given: ReadonlySet<string>;
}

/** Go's pflag syntax: `--flag value` or `--flag=value`, `--flag` or `--flag=false` for a boolean. */
export function parseFlags<Table extends FlagTable>(table: Table, args: string[]): Parsed<Table> {
  const entries = Object.entries(table);
  const options = Object.fromEntries(
    entries.map(([name, { value, short }]) => [
      name,
      { type: value ? 'string' : 'boolean', ...(short && { short }) } as const,
    ]),
  );
  const texts = new Map<string, string>();
  const set = (name: string, { isList }: Flag<unknown>, text: string): void => {
    texts.set(name, isList && texts.has(name) ? `${texts.get(name)},${text}` : text);
  };
  const problems: string[] = [];
  for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
    if (token.kind === 'positional') problems.push(`${token.value}: not a command or a flag`);
    if (token.kind !== 'option') continue;
    const flag = Object.hasOwn(table, token.name) ? table[token.name] : undefined;
    const isShort = !token.rawName.startsWith('--');
    if (!flag) problems.push(`${token.rawName}: unknown flag`);
    else if (token.value !== undefined) set(token.name, flag, isShort ? token.value.replace(/^=/, '') : token.value);
    else if (flag.value) problems.push(`${token.rawName}: needs a value`);
    else texts.set(token.name, 'true');
  }

  const flags: Record<string, unknown> = {};
  for (const [name, flag] of entries) {
    const text = texts.get(name) ?? flag.default;
    try {
      flags[name] = text === undefined ? undefined : flag.parse(text);
    } catch (error) {
      problems.push(`--${name}: ${messageOf(error)}, not ${JSON.stringify(text)}`);
    }
  }
  if (problems.length > 0) throw new UsageError(problems);
  return { flags: flags as Values<Table>, given: new Set(texts.keys()) };
}

/** Each flag that does something, as `[usage, help]`. */
export function describeFlags(table: FlagTable): [string, string][] {
  return Object.entries(table)
    .filter(([, { help }]) => help)
    .map(([name, flag]) => [
      `${flag.short ? `-${flag.short}, ` : ''}--${name}${flag.value ? ` ${flag.value}` : ''}`,
      flag.default && flag.default !== 'false' ? `${flag.help} Default: ${flag.default}.` : flag.help,
    ]);
}
