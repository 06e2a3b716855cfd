import type { ReasonTable } from './table.ts';

/** The reasons that a Service can have on every cloud. */
export const SERVICE_REASONS = {
  Pending: {
    meaning: 'The infra has not yet given an address, or answered a new request. This reason is only on the condition.',
    fix: 'Wait.',
  },
  AddressTimeout: {
    meaning: 'It has given none within the timeout. A later one is still used.',
    fix: "Check the infra's address pool, and that it has an allocator.",
  },
  NoBackends: {
    meaning: 'The load balancer has nowhere to send traffic. The message names the selector or the label.',
    fix: "KubeVirt: check `--cluster-name` against the VMs' labels, or set `loadBalancer.vmSelector`. Others: add a Node that is not excluded.",
  },
  RemovalPending: {
    meaning: 'The infra has not finished removing the load balancer, so the Service keeps its finalizer.',
    fix: 'Look for a finalizer on the load balancer, and at the controller that owns it.',
  },
  InvalidSourceRange: {
    meaning:
      'A source range is no CIDR. A Service with no load balancer gets none. An existing one keeps its address, and admits only the ranges that can be read.',
    fix: 'Correct the range.',
  },
  NoNodePorts: {
    meaning: 'A port has no node port, so the load balancer cannot reach the Nodes on it. Other ports are served.',
    fix: 'Remove `allocateLoadBalancerNodePorts: false`, or set `nodePort`.',
  },
  PortNotServed: {
    meaning:
      'The cloud cannot balance this port: its protocol is not supported, or the port is taken on a shared address. Other ports are served.',
    fix: 'The message names the port and the cause.',
  },
  IPFamilyNotServed: {
    meaning: "The cloud has no load balancer address in one of the Service's IP families.",
    fix: 'Take that family out of `ipFamilies`. On kind, you can use a network that has it.',
  },
  RequestedAddressUnavailable: {
    meaning:
      'The address that the Service asks for is malformed, or the cloud does not grant it. An earlier address keeps serving.',
    fix: 'Correct or remove `loadBalancerIP`. On kind, see [Choosing an address](kind.md#choosing-an-address).',
  },
  QuotaExceeded: {
    meaning: 'A ResourceQuota of the infra namespace, or a limit of the CloudStack account, is used up.',
    fix: 'Free a load balancer, or have the quota raised.',
  },
  Provisioned: {
    type: 'Normal',
    meaning: 'The load balancer has an address, and no problem is known. This reason is only on the condition.',
    fix: 'Nothing.',
  },
  EnsuredLoadBalancer: {
    type: 'Normal',
    meaning: 'The Service got the address that the message names.',
    fix: 'Nothing.',
  },
  DeletedLoadBalancer: {
    type: 'Normal',
    meaning: 'The load balancer was removed.',
    fix: 'Nothing.',
  },
} satisfies ReasonTable;
