import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import * as z from 'zod/mini';
import type { Environment } from '../../lib/http/proxy-rules.ts';
import { parseYaml } from '../../lib/text-files.ts';
import { flag } from '../kubeconfig-schema.ts';
import type { IssuedCredential } from './credential.ts';

// Runs a kubeconfig's `exec` plugin as client-go's plugin/pkg/client/auth/exec does.

export const ExecConfig = z.object({
  command: z.string().check(z.minLength(1)),
  args: z.nullish(z.array(z.string())),
  env: z.nullish(z.array(z.object({ name: z.string(), value: z.nullish(z.string()) }))),
  apiVersion: z.nullish(z.string()),
  installHint: z.nullish(z.string()),
  interactiveMode: z.nullish(z.enum(['', 'Never', 'IfAvailable', 'Always'])),
  provideClusterInfo: flag,
});

export type ExecConfig = z.infer<typeof ExecConfig>;

export interface ExecOptions {
  /** The `spec.cluster` of the plugin's input. */
  cluster?: object;
  env: Environment;
  signal: AbortSignal;
  /** How long the plugin may run. There is no limit for one that may be waiting for a person at the terminal. */
  timeoutMs?: number;
}

const ExecCredential = z.object({
  status: z.object({
    token: z.nullish(z.string()),
    clientCertificateData: z.nullish(z.string()),
    clientKeyData: z.nullish(z.string()),
    expirationTimestamp: z.nullish(z.iso.datetime({ offset: true })),
  }),
});

export async function runExecPlugin(config: ExecConfig, options: ExecOptions): Promise<IssuedCredential> {
  const { cluster, signal, timeoutMs = 30_000 } = options;
  const interactive = config.interactiveMode !== 'Never' && isatty(0);
  if (config.interactiveMode === 'Always' && !interactive) throw new Error('its interactiveMode needs a terminal');
  const apiVersion = config.apiVersion || 'client.authentication.k8s.io/v1beta1';
  const env = {
    ...options.env,
    ...Object.fromEntries(config.env?.map(({ name, value }) => [name, value ?? '']) ?? []),
    KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec: { cluster, interactive } }),
  };
  // A plugin's stderr may hold secrets, so only a person at the terminal sees it.
  const terminal = interactive ? 'inherit' : 'ignore';
  const detached = !interactive && process.platform !== 'win32';
  const child = spawn(config.command, config.args ?? [], { env, stdio: [terminal, 'pipe', terminal], detached });

  const kill = (): void => killPlugin(child, detached);
  process.once('exit', kill);
  const timeout = interactive ? undefined : AbortSignal.timeout(timeoutMs);
  try {
    const closed = once(child, 'close', { signal: timeout ? AbortSignal.any([signal, timeout]) : signal });
    const [output] = await Promise.all([text(child.stdout), closed]).catch((cause: unknown) => {
      kill();
      if (timeout?.aborted) throw new Error(`it did not finish within ${timeoutMs / 1000} s`, { cause });
      if (child.pid !== undefined) throw cause;
      throw new Error(`${config.command} cannot be started. ${config.installHint ?? ''}`.trim(), { cause });
    });
    if (child.exitCode !== 0) throw new Error(`it exited with ${child.exitCode ?? child.signalCode}`);
    return credentialIn(output);
  } finally {
    process.off('exit', kill);
  }
}

/** A detached plugin leads a process group, so a script is ended together with the programs that it started. */
function killPlugin(child: ChildProcess, isDetached: boolean): void {
  try {
    if (child.pid !== undefined) process.kill(isDetached ? -child.pid : child.pid, 'SIGKILL');
  } catch {
    // The plugin has ended already.
  }
}

function credentialIn(output: string): IssuedCredential {
  const status = ExecCredential.safeParse(parseYaml(output)).data?.status;
  if (!status) throw new Error('it printed no ExecCredential with a valid status');
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp: expiry } = status;
  if (!cert !== !key) throw new Error('it gave only one of clientCertificateData and clientKeyData');
  if (!token && !cert) throw new Error('it gave neither a token nor a certificate');
  const expiresAt = expiry ? Date.parse(expiry) : Infinity;
  return { token: token || undefined, cert: cert || undefined, key: key || undefined, expiresAt };
}
