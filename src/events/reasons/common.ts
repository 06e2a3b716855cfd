import type { ReasonTable } from './table.ts';

/** The reasons that both Nodes and Services can have, on every cloud. */
export const COMMON_REASONS = {
  SyncFailed: {
    meaning: 'A request failed, and is retried with a back-off of up to 30 s. Addresses are kept.',
    fix: "The message has the server's words: an unreachable API, an expired credential or a missing grant.",
  },
  Contested: {
    meaning: 'The same repair was undone four times, so repairs slow down, to one in 5 minutes.',
    fix: 'Find the other writer in `metadata.managedFields`. It is often a Go provider that uses another Lease.',
  },
  WrongScope: {
    meaning:
      "The Node's machine or the Service's load balancer is missing, but so is the machine of every Node. A wrong namespace or project looks like this, so nothing is deleted or made again.",
    fix: "Check the cloud config's `namespace` and `kubeconfig`, or its `project-id` and keys. If the machines are really gone, delete their Nodes.",
  },
} satisfies ReasonTable;
