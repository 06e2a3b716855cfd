import { counted } from '../../checks/api-server.ts';
import type { Machine, NodeAddress } from '../../cloud/machines.ts';
import { isReady, planNode } from '../../plans/node.ts';
import type { Notice } from '../../events/errors.ts';
import type { Finding } from '../../cloud/provider.ts';
import type { Node } from '../../kube/objects.ts';
import { isUnmanaged, NO_PROVIDER_ID, type Match } from '../report/read-tenant.ts';

interface Trouble {
  node: string;
  notice: Notice;
  result: 'warning' | 'failed';
}

/** Which Nodes have no machine, and what the controller would change on those that have one. */
export function checkNodes(matches: Match[], provider: string): Finding[] {
  const found = matches.filter(({ state }) => state === 'found').length;
  const troubles: Trouble[] = [];
  const changes = { overwriting: new Array<string>(), adding: new Array<string>() };
  for (const match of matches) {
    const { node } = match;
    const { name } = node.metadata;
    if (isUnmanaged(node)) troubles.push({ node: name, notice: NO_PROVIDER_ID, result: 'warning' });
    else if (match.state === 'found') {
      const { lines, overwrites, notices } = describePlan(node, match.machine, provider);
      if (lines.length > 0) changes[overwrites ? 'overwriting' : 'adding'].push(`${name}: ${lines.join('; ')}`);
      for (const notice of notices) troubles.push({ node: name, notice, result: 'warning' });
    } else {
      const isDoomed = found > 0 && match.state === 'missing' && node.spec?.providerID && !isReady(node);
      const result = match.state === 'foreign' ? 'warning' : 'failed';
      troubles.push({
        node: isDoomed ? `${name} (not Ready, so it would be deleted)` : name,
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

/** Nodes that have one reason in common. A notice names both the cause and the fix. */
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
  // Those that lose something come first, since the table shows only a few.
  const items = [...overwriting, ...adding];
  const nodes = counted(items.length, 'Node');
  if (items.length === 0) return [];
  if (overwriting.length === 0)
    return [{ check, result: 'ok', detail: `The controller would only add to ${nodes}:`, items }];
  const fix =
    'These follow from the infra and the cloud config. Change the config first if workloads or volumes rely on the old values.';
  return [{ check, result: 'warning', detail: `The controller would change ${nodes}:`, items, fix }];
}

function describePlan(
  node: Node,
  machine: Machine,
  provider: string,
): { lines: string[]; overwrites: boolean; notices: Notice[] } {
  const { change, notices } = planNode(node, machine, provider);
  if (change.taints) return { lines: [`initialize it as ${machine.providerID}`], overwrites: false, notices };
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
    ...(added.length > 0 ? [`add ${added.map(([key, value]) => `${key}=${value}`).join(', ')}`] : []),
  ];
  return { lines, overwrites: replaced.length > 0 || losesAddress, notices };
}

function shown(addresses: NodeAddress[] = []): string[] {
  return addresses.map(({ type, address }) => (type === 'InternalIP' ? address : `${address} (${type})`));
}
