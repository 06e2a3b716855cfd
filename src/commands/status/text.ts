import { firstFew, paragraphs, table, wrap } from '../report/layout.ts';
import type { ShownNotice } from '../report/service-state.ts';
import type { NodeStatus, Orphan, ServiceStatus, Status } from './status.ts';

const ADVICE: Record<Orphan['owner'], string> = {
  'this tenant': 'The controller removes these. If they stay, check that it runs and read its log.',
  'another tenant': 'A cluster of the same name made these. If it is gone, run underkube cleanup --tenant-id=ID.',
  unstamped:
    'A Go provider made these, for this cluster or one of the same name. If nothing uses them, delete them in the infra.',
};

export function statusText({ tenantID, nodes, services, orphans, errors }: Status, width: number): string {
  const failures = errors.map((error) => wrap('Error: ', `${error} Run underkube doctor.`, width)).join('\n');
  if (tenantID === undefined) return failures;
  return paragraphs(
    nodes.length > 0 ? nodeTable(nodes) : 'No Nodes.',
    notes(nodes, width),
    services.length > 0 ? serviceTable(services) : 'No LoadBalancer Services.',
    notes(services, width),
    orphans.length > 0 && orphanTable(orphans),
    [...new Set(orphans.map(({ owner }) => owner))]
      .map((owner) => wrap('  * ', `${owner}: ${ADVICE[owner]}`, width))
      .join('\n'),
    failures,
  );
}

function nodeTable(nodes: NodeStatus[]): string {
  return table(nodes, {
    NODE: ({ name }) => name,
    STATUS: ({ ready, initialized }) => `${ready ? 'Ready' : 'NotReady'}${initialized ? '' : ',Uninitialized'}`,
    MACHINE: ({ machine }) => machine?.name,
    STATE: ({ state }) => state,
    HOST: ({ machine }) => machine?.host,
    ZONE: ({ machine }) => machine?.zone,
    ADDRESSES: ({ machine }) => machine?.addresses.join(),
    REASON: reasons,
  });
}

function serviceTable(services: ServiceStatus[]): string {
  return table(services, {
    SERVICE: ({ name }) => name,
    STATE: ({ state }) => state,
    ADDRESSES: ({ addresses }) => addresses.join(),
    BACKENDS: ({ readyBackends }) => readyBackends,
    'SERVED BY': ({ servedBy }) => servedBy,
    REASON: reasons,
  });
}

function orphanTable(orphans: Orphan[]): string {
  return table(orphans, {
    ORPHAN: ({ description }) => description,
    'MADE FOR': ({ service }) => service,
    ADDRESSES: ({ addresses }) => addresses.join(),
    OWNER: ({ owner }) => owner,
    'TENANT ID': ({ owner, tenantID }) => (owner === 'another tenant' ? tenantID : undefined),
  });
}

function reasons({ notices }: { notices: ShownNotice[] }): string {
  return notices.map(({ reason }) => reason).join();
}

/** Lists each distinct message once, after the names of the rows that have it. */
function notes(rows: { name: string; notices: ShownNotice[] }[], width: number): string {
  const names = new Map<string, string[]>();
  for (const { name, notices } of rows) {
    for (const { message } of notices) {
      if (!names.get(message)?.push(name)) names.set(message, [name]);
    }
  }
  const lines = [...names].map(([message, all]) => `${firstFew(all).join(', ')}: ${message}`);
  return firstFew(lines)
    .map((line) => wrap('  * ', line, width))
    .join('\n');
}
