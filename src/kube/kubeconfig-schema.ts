import * as z from 'zod/mini';

// The fields of a kubeconfig that underkube uses, from client-go's tools/clientcmd/api/v1. Others are dropped.

const text = z.nullish(z.string());
const texts = z.array(z.string());
/** Go reads YAML 1.1, in which `yes`, `on` and their opposites are booleans too. */
export const flag = z.nullish(
  z.union([z.boolean(), z.stringbool({ truthy: ['yes', 'y', 'on', 'true'], falsy: ['no', 'n', 'off', 'false'] })]),
);

const named = <T extends Record<string, z.ZodMiniType>>(entry: T) =>
  z.nullish(z.array(z.object({ name: z.unknown(), ...entry })));

const Cluster = z.object({
  server: text,
  'tls-server-name': text,
  'insecure-skip-tls-verify': flag,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: named({ extension: z.optional(z.unknown()) }),
});

const User = z.object({
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  token: text,
  tokenFile: text,
  /** client-node's spelling of `tokenFile`. */
  'token-file': text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': z.nullish(texts),
  'as-user-extra': z.nullish(z.record(z.string(), texts)),
  // As in client-go, `exec` and `auth-provider` are validated only for the current context's user.
  exec: z.optional(z.unknown()),
  'auth-provider': z.optional(z.unknown()),
});

export const KubeconfigDocument = z.object({
  'current-context': z.optional(z.unknown()),
  contexts: named({
    context: z.nullish(z.object({ cluster: z.optional(z.unknown()), user: z.optional(z.unknown()), namespace: text })),
  }),
  clusters: named({ cluster: z.nullish(Cluster) }),
  users: named({ user: z.nullish(User) }),
});

export type ClusterEntry = z.infer<typeof Cluster>;
export type UserEntry = z.infer<typeof User>;

/** The error names the field at fault and quotes no value. `path` is where `value` is in the kubeconfig. */
export function checked<T>(schema: z.ZodMiniType<T>, value: unknown, ...path: string[]): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const field = [...path, ...(result.error.issues[0]?.path ?? [])].join('.');
  throw new Error(`not a kubeconfig: check ${field || 'that it is the right file'}`);
}
