import type { Finding } from '../../cloud/diagnostics.ts';
import type { Machine, NodeAddress } from '../../cloud/machines.ts';
import type { Notice } from '../../events/notice.ts';
import type { Node } from '../../kube/objects.ts';
import { counted } from '../../lib/words.ts';
import { NO_PROVIDER_ID, ownershipOf, planNodeSync, type NodeSync } from '../../plans/node-sync.ts';
import { SHUTDOWN_TAINT } from '../../plans/node.ts';
import type { Cluster } from '../report/clusters.ts';
import type { Match } from '../report/read-tenant.ts';

interface Trouble {
  node: string;
  notice: Notice;
  result: 'warning' | 'failed';
}

/** Reports the Nodes that have no machine, and what the controller would change on the other Nodes. */
export function checkNodes(
  matches: Match[],
  { cloud, controllers }: Pick<Cluster, 'cloud' | 'controllers'>,
): Finding[] {
  const found = matches.filter(({ state }) => state === 'found').length;
  // As in the controller's ScopeCheck, no Node is deleted until the machine of some Node that we manage is found.
  const isScopeConfirmed = matches.some(
    ({ node, state }) => state === 'found' && ownershipOf(node, cloud.machines) === 'ours',
  );
  const troubles: Trouble[] = [];
  const changes = { overwriting: new Array<string>(), adding: new Array<string>() };
  for (const match of matches) {
    const { node } = match;
    const { name } = node.metadata;
    const sync = planNodeSync(node, match.state === 'found' ? match.machine : undefined, cloud, controllers);
    if (ownershipOf(node, cloud.machines) === 'unmanaged')
      troubles.push({ node: name, notice: NO_PROVIDER_ID, result: 'warning' });
    else if (match.state === 'found') {
      const { lines, overwrites } = describeSync(node, match.machine, sync);
      if (lines.length > 0) changes[overwrites ? 'overwriting' : 'adding'].push(`${name}: ${lines.join('; ')}`);
      for (const notice of sync.notices) troubles.push({ node: name, notice, result: 'warning' });
    } else {
      const isDeleted = match.state === 'missing' && sync.deletes && isScopeConfirmed;
      const result = match.state === 'foreign' ? 'warning' : 'failed';
      troubles.push({
        node: isDeleted ? `${name} (not Ready, so it would be deleted)` : name,
        notice: match.notice,
        result,
      });
    }
  }

  const reasons = [...new Set(troubles.map(({ notice }) => notice.reason))];
  const findings = reasons.flatMap((reason) =>
    troubleFinding(troubles.filter(({ notice }) => notice.reason === reason)),
  );
  if (!troubles.some(({ result }) => result === 'failed')) {
    const detail =
      matches.length > 0
        ? `A machine is found for ${found} of ${counted(matches.length, 'Node')}.`
        : 'None has joined yet.';
    findings.unshift({ check: 'Nodes', result: 'ok', detail });
  }
  return [...findings, ...changeFinding(changes)];
}

/** Makes one finding for the Nodes that have one reason in common. The notice's message serves as the fix. */
function troubleFinding(troubles: Trouble[]): Finding[] {
  const [first] = troubles;
  if (!first) return [];
  const { reason, message } = first.notice;
  const isShared = troubles.every(({ notice }) => notice.message === message);
  const items = troubles.map(({ node, notice }) => (isShared ? node : `${node}: ${notice.message}`));
  const detail = `${reason}, on ${counted(troubles.length, 'Node')}:`;
  return [{ check: 'Nodes', result: first.result, detail, items, fix: isShared ? message : 'Do as each line says.' }];
}

function changeFinding({ overwriting, adding }: { overwriting: string[]; adding: string[] }): Finding[] {
  const check = 'Node changes';
  // The Nodes that would lose a value come first, since the table shows only a few.
  const items = [...overwriting, ...adding];
  const nodes = counted(items.length, 'Node');
  if (items.length === 0) return [];
  if (overwriting.length === 0)
    return [{ check, result: 'ok', detail: `The controller would only add to ${nodes}:`, items }];
  const fix =
    'These follow from the infra and the cloud config. Change the config first if workloads or volumes rely on the old values.';
  return [{ check, result: 'warning', detail: `The controller would change ${nodes}:`, items, fix }];
}

/** A line for each change. `overwrites` is whether the Node would lose a value that it has. */
function describeSync(
  node: Node,
  machine: Machine,
  { change, initializes, halts }: NodeSync,
): { lines: string[]; overwrites: boolean } {
  const tainting = halts ? [`taint it with ${SHUTDOWN_TAINT}, as its machine is halted`] : [];
  if (initializes) return { lines: [`initialize it as ${machine.providerID}`, ...tainting], overwrites: false };
  const before = node.metadata.labels ?? {};
  const labels = Object.entries(change.labels ?? {});
  const replaced = labels
    .filter(([key]) => before[key] !== undefined)
    .map(([key, value]) => `${key} ${before[key]} -> ${value}`);
  const added = [...labels.filter(([key]) => before[key] === undefined), ...Object.entries(change.annotations ?? {})];
  const from = shown(node.status?.addresses);
  const to = shown(change.addresses);
  const losesAddress = change.addresses !== undefined && from.some((one) => !to.includes(one));
  const lines = [
    ...(change.addresses ? [`addresses ${from.join(', ') || 'none'} -> ${to.join(', ')}`] : []),
    ...replaced,
    ...tainting,
    ...(change.taints && !halts ? [`lift ${SHUTDOWN_TAINT}`] : []),
    ...(added.length > 0 ? [`add ${added.map(([key, value]) => `${key}=${value}`).join(', ')}`] : []),
  ];
  return { lines, overwrites: replaced.length > 0 || losesAddress };
}

function shown(addresses: NodeAddress[] = []): string[] {
  return addresses.map(({ type, address }) => (type === 'InternalIP' ? address : `${address} (${type})`));
}
