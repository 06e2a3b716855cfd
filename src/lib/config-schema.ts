import * as z from 'zod/mini';

/** One key of a YAML config. Scalars arrive as the text that was typed, so quoting never matters. */
export interface Setting<T> {
  schema: z.ZodMiniType<T>;
  /** Completes "expected …" in errors, and is the type in the manual. */
  expected: string;
  /** The value when the key is absent or null. */
  default: T;
  help: string;
}

export interface Block {
  keys: Record<string, Setting<unknown> | Block>;
  /** The Go provider ignores unknown keys, so in its blocks they only get a warning. */
  unknown: 'warn' | 'refuse';
}

export type Read<Node> = Node extends { keys: infer Keys }
  ? { [Key in keyof Keys]: Read<Keys[Key]> }
  : Node extends { schema: z.ZodMiniType<infer T>; default: infer Default }
    ? T | (Default & undefined)
    : never;

export interface Reading<T> {
  value: T;
  /** Each problem starts with its config key. It never quotes the value, which may be a credential. */
  problems: string[];
  warnings: string[];
}

const Mapping = z.record(z.string(), z.unknown());

/** Reads a parsed document, gathering every problem instead of stopping at the first. */
export function readSettings<B extends Block>(block: B, document: unknown): Reading<Read<B>> {
  const problems: string[] = [];
  const warnings: string[] = [];

  const readBlock = ({ keys, unknown }: Block, given: unknown, path: string): Record<string, unknown> => {
    const mapping = Mapping.safeParse(given || {});
    if (!mapping.success) problems.push(`${path.slice(0, -1) || 'the config'}: expected keys with values`);
    const found = new Map<string, unknown>();
    for (const [typed, value] of Object.entries(mapping.data ?? {})) {
      const key = Object.keys(keys).find((known) => known.toLowerCase() === typed.trim().toLowerCase());
      if (!key) (unknown === 'warn' ? warnings : problems).push(`${path}${typed}: unknown key`);
      else if (found.has(key)) problems.push(`${path}${key}: given twice, in different letter case`);
      else found.set(key, value);
      if (key && key !== typed)
        warnings.push(`${path}${typed}: read as ${key}, though the Go provider would ignore it`);
    }
    return Object.fromEntries(
      Object.entries(keys).map(([key, node]) => [
        key,
        'keys' in node
          ? readBlock(node, found.get(key), `${path}${key}.`)
          : readValue(node, found.get(key), path + key),
      ]),
    );
  };

  const readValue = (setting: Setting<unknown>, given: unknown, path: string): unknown => {
    if (given === undefined || given === null || given === '') return setting.default;
    const { data, error } = setting.schema.safeParse(given);
    const places = new Set(error?.issues.map((issue) => [path, ...issue.path.map(String)].join('.')));
    for (const place of places) problems.push(`${place}: expected ${setting.expected}`);
    return data ?? setting.default;
  };

  return { value: readBlock(block, document, '') as Read<B>, problems, warnings };
}
