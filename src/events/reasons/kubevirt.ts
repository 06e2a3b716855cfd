import type { ReasonTable } from './table.ts';

/** The reasons whose cause exists only on KubeVirt. */
export const KUBEVIRT_REASONS = {
  HostUnreadable: {
    meaning: 'The infra credential may not read hosts, so the Node has no zone or region.',
    fix: 'Grant `get` on `nodes`, or set `instancesV2.topology.from`, or turn `zoneAndRegionEnabled` off.',
  },
  MirrorRejected: {
    meaning: 'The infra refused the mirror or one edit of it. Other edits still apply.',
    fix: "The message has the infra's words.",
  },
  InfraWarning: {
    meaning: "The infra's allocator put a Warning on the mirror. This needs `list` and `watch` on the infra's Events.",
    fix: 'The message has its words.',
  },
  AnnotationDropped: {
    meaning: 'An annotation is denied, or the operator or the infra side sets it.',
    fix: 'Remove it, or have it added to `loadBalancer.annotations.allow`.',
  },
  ExternalIPsDropped: {
    meaning: '`externalIPs` would capture infra traffic, and are not copied.',
    fix: 'Have their CIDR added to `loadBalancer.allowedExternalIPs`.',
  },
  ImmutableField: {
    meaning: "The mirror's class or primary IP family differs, and cannot change in place. It keeps serving.",
    fix: 'Recreate the Service, if a new address is acceptable.',
  },
  EndpointSlicesUnavailable: {
    meaning: 'The Service needs slices in the infra, and we may not write them. The message says what is lost.',
    fix: 'Add the grant or setting that it names. A new grant is noticed at the next resync, or on a restart.',
  },
  UntrustedAddresses: {
    meaning: 'VMs with no Pod network report addresses outside `loadBalancer.endpointCIDRs`.',
    fix: "Add their network's CIDR.",
  },
  AdoptedWithDifferences: {
    meaning: "The Go provider's mirror differs from the Service, and was left so.",
    fix: 'See [Migrating](migrating.md#adoption).',
  },
  SourceRangesApplied: {
    meaning: "The Go provider had ignored the Service's source ranges. They now hold.",
    fix: 'Check that they name every client.',
  },
  MirrorConflict: {
    meaning: "An infra Service of the mirror's name has another cluster's name and stamp.",
    fix: 'Recreate the Service.',
  },
} satisfies ReasonTable;
