import type { ReasonTable } from './table.ts';

/** The reasons that `underkube status` gives a Service on which no controller reports. They never become Events. */
export const STATUS_REASONS = {
  NotSeen: {
    meaning: 'The Service has no address, and no underkube controller has reported on it.',
    fix: 'Check that a controller runs and holds the Lease.',
  },
  NotListed: {
    meaning: "The Service has an address, but the infra holds no load balancer for it under this cluster's name.",
    fix: 'Check `--cluster-name` and the cloud config.',
  },
  Deleting: {
    meaning: 'The Service waits for the removal of its load balancer.',
    fix: 'If it stays, read its Events and check that a controller runs.',
  },
  OtherClass: {
    meaning: "The Service's `loadBalancerClass` is another controller's.",
    fix: 'To serve it, map the class in the cloud config.',
  },
  TurnedOff: {
    meaning: 'The cloud config or `--controllers` turns load balancers off.',
    fix: 'Nothing, if another controller serves them.',
  },
} satisfies ReasonTable;
