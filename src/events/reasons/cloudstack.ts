import type { ReasonTable } from './table.ts';

/** The reasons whose cause exists only on CloudStack. */
export const CLOUDSTACK_REASONS = {
  CloudStackUnauthorized: {
    meaning: 'Error 401.',
    fix: "Check the keys, the clock and the account's role.",
  },
  CloudStackForbidden: {
    meaning: "The role lacks a command, or the resource is another's.",
    fix: '`underkube doctor` lists missing commands. Check `project-id`.',
  },
  CloudStackRateLimited: {
    meaning: 'The API limit held a request for two minutes.',
    fix: 'Give the cluster its own account, or have the limit raised.',
  },
  CloudStackRefused: {
    meaning: 'Any other refusal or failed job. It is retried.',
    fix: "The message has CloudStack's words.",
  },
  NetworkCannotBalance: {
    meaning: "The Nodes' network has no `Lb` service, or is not visible.",
    fix: 'Change its offering, or `project-id`.',
  },
  NoFreeAddress: {
    meaning: 'CloudStack lists no free public address.',
    fix: 'Release one, or set `loadBalancerIP` to one that the account has.',
  },
  AddressNotReady: {
    meaning: 'The address is still being associated or released.',
    fix: 'Wait. If it lasts, release the address by hand.',
  },
  SourceRangesNotEnforceable: {
    meaning: 'Nothing on this network can restrict the port, so it is not exposed.',
    fix: 'Upgrade to 4.18, remove the firewall rule that is named, or drop the ranges.',
  },
  NoSourceAllowed: {
    meaning: 'The source ranges admit no IPv4 client, so nothing is exposed.',
    fix: 'Add a range that `source-cidrs` also admits.',
  },
  AnnotationIgnored: {
    meaning: 'An annotation is not supported, or its value is invalid.',
    fix: 'Correct or remove it.',
  },
  NodeNotBalanced: {
    meaning: "A Node's VM is outside the network, or was refused as a member.",
    fix: 'Add a NIC, or exclude the Node from load balancers.',
  },
  RuleReplaced: {
    meaning: 'A change could not be applied in place, so a port was briefly down.',
    fix: 'Nothing. See [Source ranges](cloudstack.md#source-ranges).',
  },
  ACLNotUpdated: {
    meaning: "The tier's ACL could not be changed. The Service is not affected.",
    fix: 'Allow the ACL commands in the role.',
  },
} satisfies ReasonTable;
