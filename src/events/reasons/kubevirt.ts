import type { ReasonTable } from './table.ts';

/** The reasons whose cause exists only on KubeVirt. */
export const KUBEVIRT_REASONS = {
  HostUnreadable: {
    meaning: 'The infra credential may not read hosts, so the Node has no zone or region.',
    fix: 'Grant `get` on `nodes`, or set `instancesV2.topology.from`, or turn `zoneAndRegionEnabled` off.',
  },
  MirrorRejected: {
    meaning:
      'The infra refused the mirror or one edit of it. Other edits still apply, unless they would expose more while the source ranges are refused.',
    fix: "The message has the infra's words.",
  },
  InfraWarning: {
    meaning:
      "The infra's allocator refused a request, in a condition or an Event on the mirror. An earlier address may serve on. Events need `list` and `watch` in the infra.",
    fix: "The message has the allocator's words, without the names of other tenants' Services.",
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
    meaning:
      "The mirror's route drops traffic or misses VMs, which our own slices would not. The message says what is lost, and why it has none.",
    fix: 'Do as the message says. A new grant changes no existing [route](kubevirt.md#routes).',
  },
  UntrustedAddresses: {
    meaning: 'Some VMs are left out of the slices, because a guest could have chosen the addresses that they report.',
    fix: "Add their network's CIDR to `loadBalancer.endpointCIDRs`.",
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
  OverriddenByInfra: {
    meaning:
      'The infra side changed a field of the mirror, and put its value back after a repair. Its value stays until the Service next changes that field.',
    fix: "Ask the infra's operator which controller sets the field. The message has both values.",
  },
  MirrorRepaired: {
    meaning: 'The infra side changed a field of the mirror, and the change was undone. The message has both values.',
    fix: 'To make the change stay, make it on the Service, or make it on the mirror a second time. Source ranges can only be narrowed that way.',
  },
  SharedAddressKept: {
    meaning:
      'A change of traffic policy or route is held back, because the allocator would move the mirror off an address that it shares.',
    fix: 'Undo the change, or remove the sharing annotation to accept a new address. See [Shared addresses](kubevirt.md#shared-addresses).',
  },
  NodeNotExcluded: {
    meaning:
      "A Node has the label that excludes it from load balancers, but the mirror's selector picks its VM all the same.",
    fix: 'Take the VM out of the VM selector, or route by slices with `selectorless` and `enableEPSController`.',
  },
  ClassNotMapped: {
    meaning:
      'The Service is served under a `loadBalancerClass` that the cloud config no longer maps. Its mirror is kept, and not updated.',
    fix: 'Map the class in `loadBalancer.classes` again, or delete the Service.',
  },
} satisfies ReasonTable;
