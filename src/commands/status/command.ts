import { paragraphs } from '../report/layout.ts';
import { statusText } from './text.ts';
import { readStatus, unreadable } from './status.ts';
import { clustersOf, heading, untilInterrupted } from '../report/clusters.ts';
import { EXAMPLE_FLAGS, reportCommand, type Report, type CommandContext } from '../report/command.ts';

export const status = reportCommand({
  summary: 'Show each Node beside its machine, each Service beside its load balancer, and orphans.',
  examples: [
    `underkube status ${EXAMPLE_FLAGS} --kubeconfig=tenant.yaml`,
    'underkube status --cloud-provider=kind -o json',
  ],
  flags: {},
  run: (context) => untilInterrupted(context.signal, report(context)),
});

async function report(context: CommandContext<{}>): Promise<Report> {
  const { connections, progress, signal } = context;
  const found = await clustersOf(await connections.provider(), context);
  progress('Listing Nodes, Services, machines and load balancers');
  const clusters = await Promise.all(
    found.map(async (cluster) => ({
      name: cluster.name,
      ...(await readStatus(cluster.connect(), cluster, signal).catch((error: unknown) =>
        unreadable(cluster.cloud, error),
      )),
    })),
  );
  return {
    json: { clusters },
    text: (width) => paragraphs(...clusters.flatMap((one) => [heading(one.name, one), statusText(one, width)])),
    failed: clusters.some(({ errors }) => errors.length > 0),
  };
}
