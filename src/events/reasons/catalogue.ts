import { CLOUDSTACK_REASONS } from './cloudstack.ts';
import { COMMON_REASONS } from './common.ts';
import { KIND_REASONS } from './kind.ts';
import { KUBEVIRT_REASONS } from './kubevirt.ts';
import { NODE_REASONS } from './nodes.ts';
import { SERVICE_REASONS } from './services.ts';
import { STATUS_REASONS } from './status.ts';
import type { ReasonEntry } from './table.ts';

// Every reason that an Event, a condition or `underkube status` can show. One cause has one reason, on whichever cloud
// it occurs. docs/troubleshooting.md is generated from these tables.

export const REASON_SECTIONS = {
  'Nodes and Services, on every cloud': COMMON_REASONS,
  'Nodes, on every cloud': NODE_REASONS,
  'Services, on every cloud': SERVICE_REASONS,
  KubeVirt: KUBEVIRT_REASONS,
  CloudStack: CLOUDSTACK_REASONS,
  kind: KIND_REASONS,
  'Only in `underkube status`': STATUS_REASONS,
};

type Sections = typeof REASON_SECTIONS;

export type Reason = { [Title in keyof Sections]: keyof Sections[Title] }[keyof Sections];

const ENTRIES = new Map<string, ReasonEntry>(Object.values(REASON_SECTIONS).flatMap((table) => Object.entries(table)));

export function eventTypeOf(reason: Reason): 'Normal' | 'Warning' {
  return ENTRIES.get(reason)?.type ?? 'Warning';
}
