import * as z from 'zod/mini';
import { loadBalancerName, type Provisioned } from '../../cloud/load-balancers.ts';
import type { Cloud, Removable } from '../../cloud/provider.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf } from '../../kube/objects.ts';
import { messageOf, UsageError } from '../../lib/errors.ts';
import { counted } from '../../lib/words.ts';
import type { Progress } from '../report/progress.ts';
import { listServices } from '../report/read-tenant.ts';
import { removeAll, type Target } from './removal.ts';

export interface CleanupOptions {
  /** Whether `--yes` was given. Without it, nothing is deleted. */
  yes: boolean;
  tenantID?: string;
  includeUnstamped: boolean;
  includeMachines: boolean;
  timeoutMs: number;
}

export interface Entry {
  description: string;
  /** The Service that this object was made for. */
  service?: string;
  addresses?: string[];
  tenantID?: string;
  state: 'to remove' | 'kept' | 'removed' | 'not removed';
  /** Why the object is kept, or why its removal did not finish. */
  reason?: string;
}

export interface Cleanup {
  provider: string;
  scope: string;
  objects: Entry[];
  /** Why the command refuses to remove anything, if it does. */
  refusal?: string;
}

const PROBE_MS = 10_000;
const Silence = z.object({
  cause: z.object({
    code: z.enum(['ECONNREFUSED', 'EHOSTUNREACH', 'ENETUNREACH', 'ENOTFOUND', 'ETIMEDOUT', 'ABORT_ERR']),
  }),
});

/** An object as it was listed, with what would be done to it. */
type Candidate = Target & { entry: Entry };

/** Lists the infra's objects that bear a cluster's name and, with `yes`, removes them. `tenant` is only asked whether it is still there. */
export async function cleanUp(
  { cloud, tenant }: { cloud: Cloud; tenant: KubeClient | undefined },
  options: CleanupOptions,
  progress: Progress,
  signal: AbortSignal,
): Promise<Cleanup> {
  const parts = options.includeMachines ? machineResources(cloud) : [];
  if (cloud.disabled?.services && !options.includeMachines) {
    throw new UsageError(['--cloud-config: it turns load balancers off, so they cannot be listed']);
  }
  progress('Listing');
  const listBalancers = async (): Promise<Provisioned[]> =>
    cloud.disabled?.services ? [] : cloud.loadBalancers.list();
  const [balancers, partListings] = await Promise.all([
    listBalancers(),
    Promise.all(
      parts.map(async (list) => ({
        first: (await list()).map(machineResource),
        again: async () => (await list()).map(machineResource),
      })),
    ),
  ]);
  // The tenant is read after the infra, so that we see the Service of every load balancer that was listed.
  progress('Asking whether the tenant is gone');
  const inUse = tenant && (await usedBy(tenant));
  const judge = (all: Provisioned[]): Candidate[] => all.map((one) => balancer(one, whyKept(one, inUse, options)));
  const listings = [{ first: judge(balancers), again: async () => judge(await listBalancers()) }, ...partListings];
  const candidates = listings.flatMap(({ first }) => first);
  const objects = candidates.map(({ entry }) => entry);
  const report = { provider: cloud.name, scope: cloud.scope, objects };
  const refusal = refusalOf(objects, inUse, options);
  if (refusal) return { ...report, objects: objects.map((entry) => ({ ...entry, state: 'kept' })), refusal };
  if (!options.yes) return report;

  const isChosen = ({ entry }: Candidate): boolean => entry.state === 'to remove';
  const chosen = listings.map(({ first, again }) => ({
    first: first.filter(isChosen),
    again: async () => (await again()).filter(isChosen),
  }));
  const left = await removeAll(chosen, options.timeoutMs, progress, signal);
  for (const { key, entry } of candidates.filter(isChosen)) {
    entry.reason = left.get(key);
    entry.state = entry.reason ? 'not removed' : 'removed';
  }
  return report;
}

function balancer(provisioned: Provisioned, reason: string | undefined): Candidate {
  const { name, description, service, addresses, tenant: tenantID } = provisioned;
  const state = reason ? 'kept' : 'to remove';
  const entry: Entry = { description, service: service && keyOf(service), addresses, tenantID, state, reason };
  return { key: name, remove: () => provisioned.remove(), entry };
}

function machineResource({ description, remove }: Removable): Candidate {
  return { key: description, remove, entry: { description, state: 'to remove' } };
}

function machineResources(cloud: Cloud): (() => Promise<Removable[]>)[] {
  if (!cloud.machineResources) throw new UsageError([`--include-machines: ${cloud.name} does not remove machines`]);
  return cloud.machineResources();
}

/** The load balancers that a living tenant uses, or undefined when it is gone. It throws when that cannot be told. */
async function usedBy(tenant: KubeClient): Promise<Set<string> | undefined> {
  try {
    if (await isGone(tenant)) return undefined;
    const { services } = await listServices(tenant);
    return new Set(services.filter(({ metadata }) => !metadata.deletionTimestamp).map(loadBalancerName));
  } catch (cause) {
    const problem = `the tenant may still be there, and cannot be asked what it uses: ${messageOf(cause)}`;
    throw new Error(`${problem}. If it is gone, leave out --kubeconfig.`, { cause });
  }
}

/** A tenant is gone only if nothing answers at its address. A refused credential or an unknown authority means that a server is there. */
async function isGone({ kubeconfig, transport, telemetry }: KubeClient): Promise<boolean> {
  // The credentials are fetched first, so that a slow plugin is not taken for a silent server.
  await kubeconfig.requestDefaults();
  try {
    await transport.send({ method: 'GET', path: '/version', signal: AbortSignal.timeout(PROBE_MS) });
    return false;
  } catch (error) {
    if (!Silence.safeParse(error).success) throw error;
    telemetry.log.warn(`The tenant is taken to be gone: ${messageOf(error)}`);
    return true;
  }
}

function whyKept(
  { name, tenant }: Provisioned,
  inUse: Set<string> | undefined,
  options: CleanupOptions,
): string | undefined {
  if (inUse?.has(name)) return 'The tenant still answers, and has its Service. Delete the Service there.';
  if (tenant === undefined) {
    return options.includeUnstamped
      ? undefined
      : 'A Go provider made it, so it may belong to another cluster of this name. If not, add --include-unstamped.';
  }
  return options.tenantID && tenant !== options.tenantID ? 'It has another tenant ID than --tenant-id.' : undefined;
}

function refusalOf(objects: Entry[], inUse: Set<string> | undefined, options: CleanupOptions): string | undefined {
  if (inUse && options.includeMachines) {
    return 'The tenant still answers. To destroy its machines all the same, leave out --kubeconfig.';
  }
  const counts = new Map<string, number>();
  for (const { tenantID } of objects) if (tenantID !== undefined) counts.set(tenantID, (counts.get(tenantID) ?? 0) + 1);
  if (counts.size < 2 || options.tenantID) return undefined;
  const tenants = [...counts].map(([id, count]) => `${id} (${counted(count, 'load balancer')})`).join(', ');
  return (
    `This name covers ${counts.size} tenants: ${tenants}. Choose the one that is gone with --tenant-id. ` +
    "A living cluster's ID is the UID of its Service default/kubernetes."
  );
}
