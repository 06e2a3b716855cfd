import type { FlagTable } from '../../cli/flags/parser.ts';
import { CONNECTION_FLAGS } from '../../cli/flags/table.ts';
import { UsageError } from '../../lib/errors.ts';
import { heading } from '../report/clusters.ts';
import { EXAMPLE_FLAGS, reportCommand } from '../report/command.ts';
import { paragraphs } from '../report/layout.ts';
import { cleanUp } from './cleanup.ts';
import { cleanupText } from './text.ts';
import * as is from '../../cli/flags/types.ts';

const off = { ...is.boolean, default: 'false' };

const FLAGS = {
  'cluster-name': { ...CONNECTION_FLAGS['cluster-name'], help: "The tenant's name in the infra. Required." },
  kubeconfig: { ...CONNECTION_FLAGS.kubeconfig, help: 'Optional. If this tenant still answers, what it uses is kept.' },
  yes: { ...off, help: 'Delete. Without it, only list.' },
  'tenant-id': {
    value: 'UID',
    parse(given: string): string {
      // An unset shell variable must not widen what is deleted.
      if (!given) throw new Error('expected a tenant ID');
      return given;
    },
    help: 'Which tenant, when several have had this name.',
  },
  'include-unstamped': {
    ...off,
    help: "Also the Go provider's load balancers, which a namesake cluster's look just like.",
  },
  'include-machines': {
    ...off,
    help: "OpenShift: also the VirtualMachines, DataVolumes and Secrets with infraID's label.",
  },
  timeout: { ...is.duration(), default: '10m', help: 'How long to wait until all is gone.' },
} satisfies FlagTable;

export const cleanup = reportCommand({
  summary: 'Remove what was provisioned for a cluster that is gone, with the infra credentials alone.',
  examples: [
    `underkube cleanup ${EXAMPLE_FLAGS}`,
    `underkube cleanup ${EXAMPLE_FLAGS} --yes`,
    'underkube cleanup --cloud-provider=kind --cluster-name=kind --yes',
  ],
  flags: FLAGS,
  async run({ flags, connections, progress, signal }) {
    const { name, given } = connections.clusterName();
    if (!given) throw new UsageError(['--cluster-name: required, since many clusters share the default']);
    const provider = await connections.provider({ asksTenant: false });
    const cloud = provider.cloudFor({ name, given });
    if ((cloud.clusterName ?? name) !== name) {
      throw new UsageError([`--cluster-name: the cloud config is for the cluster ${cloud.clusterName}, not ${name}`]);
    }
    // The cluster that we run in is never taken for the tenant, since it may be the infra.
    const subject = { cloud, tenant: flags.kubeconfig || flags.master ? connections.tenant() : undefined };
    const options = {
      yes: flags.yes,
      tenantID: flags['tenant-id'],
      includeUnstamped: flags['include-unstamped'],
      includeMachines: flags['include-machines'],
      timeoutMs: flags.timeout,
    };
    const result = await cleanUp(subject, options, progress, signal);
    return {
      json: { name, ...result },
      text: (width) => paragraphs(heading(name, result), cleanupText(result, width)),
      failed: result.refusal !== undefined || result.objects.some(({ state }) => state === 'not removed'),
    };
  },
});
