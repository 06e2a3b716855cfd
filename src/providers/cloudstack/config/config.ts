import * as z from 'zod/mini';
import { isLabelValue } from '../../../kube/names.ts';
import { UsageError } from '../../../lib/errors.ts';
import { parseGcfg } from './gcfg.ts';

export interface Config {
  apiUrl: URL;
  apiKey: string;
  secretKey: string;
  verifyTls: boolean;
  projectId?: string;
  region?: string;
  /** When set, this is used instead of the version that the server reports. */
  version?: string;
  refreshMs: number;
}

const matching = (form: RegExp, expected: string) => z.string('is required').check(z.regex(form, expected));
const key = matching(/^[!-~][ -~]*$/, 'holds a character that no key has, such as a typographic quote');

const Global = z.object({
  'api-url': z
    .string('is required')
    .check(z.refine(isEndpoint, 'expected a URL such as https://cloud.example.com/client/api, with no user or query')),
  'api-key': key,
  'secret-key': key,
  'ssl-no-verify': z.optional(z.stringbool({ error: 'expected true or false' })),
  'project-id': z.optional(matching(/^\w[\w-]*$/, "expected the project's ID, not its name")),
  // The Apache provider reads `zone` only for a legacy call. A Node's zone is always its VM's.
  zone: z.optional(z.string()),
  region: z.optional(z.string().check(z.refine(isLabelValue, 'expected a label value, such as eu-west'))),
  version: z.optional(matching(/^\d+\.\d+/, 'expected a CloudStack version, such as 4.20.1')),
  'refresh-seconds': z.optional(
    z.string().check(z.refine((text) => Number(text) >= 0.1 && Number(text) <= 86_400, 'expected 0.1 to 86400')),
  ),
});

/** Reads the Apache provider's INI file, and throws a UsageError that lists all that is wrong with it. */
export function parseConfig(text: string | undefined): Config {
  if (text === undefined) {
    throw new UsageError(['--cloud-config: is required, with api-url, api-key and secret-key under [Global]']);
  }
  const { entries, problems } = parseGcfg(text);
  const settings: Record<string, string | undefined> = {};
  for (const { line, section, key, value } of entries) {
    // What does not look like a key's name may be part of a secret that was wrapped onto its own line.
    const name = /^[a-z_-]{1,20}$/.test(key) ? `${key} (line ${line})` : `line ${line}`;
    if (section !== 'global') problems.push(`${name}: must stand under [Global]`);
    else if (Object.hasOwn(Global.shape, key)) settings[key] = value || undefined;
    else problems.push(`${name}: unknown key; the keys are ${Object.keys(Global.shape).join(', ')}`);
  }
  const { data, error } = Global.safeParse(settings);
  for (const { path, message } of error?.issues ?? []) problems.push(`${path.join('.')}: ${message}`);
  if (!data || problems.length > 0) throw new UsageError(problems);
  return {
    apiUrl: new URL(data['api-url']),
    apiKey: data['api-key'],
    secretKey: data['secret-key'],
    verifyTls: !data['ssl-no-verify'],
    projectId: data['project-id'],
    region: data.region,
    version: data.version,
    refreshMs: Number(data['refresh-seconds'] ?? 30) * 1000,
  };
}

function isEndpoint(text: string): boolean {
  if (!URL.canParse(text) || /\s/.test(text)) return false;
  const { protocol, username, password, search } = new URL(text);
  return /^https?:$/.test(protocol) && !username && !password && !search;
}
