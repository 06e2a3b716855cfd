import { paragraphs } from '../report/layout.ts';
import { statusText } from './text.ts';
import { readStatus, unreadable } from './status.ts';
import { clustersOf, heading, untilInterrupted } from '../report/clusters.ts';
import { EXAMPLE_FLAGS, operatorCommand, type Report, type Session } from '../report/command.ts';

export const status = operatorCommand({
  summary: 'Show each Node beside its machine, each Service beside its load balancer, and orphans.',
  examples: [
    `underkube status ${EXAMPLE_FLAGS} --kubeconfig=tenant.yaml`,
    'underkube status --cloud-provider=kind -o json',
  ],
  flags: {},
  run: (session) => untilInterrupted(session.signal, report(session)),
});

async function report({ connections, progress, signal }: Session<{}>): Promise<Report> {
  const found = await clustersOf(await connections.provider(), connections);
  progress('Listing Nodes, Services, machines and load balancers');
  const clusters = await Promise.all(
    found.map(async ({ name, cloud, tenant }) => ({
      name,
      ...(await readStatus(tenant(), cloud, signal).catch((error: unknown) => unreadable(cloud, error))),
    })),
  );
  return {
    json: { clusters },
    text: (width) => paragraphs(...clusters.flatMap((one) => [heading(one.name, one), statusText(one, width)])),
    failed: clusters.some(({ errors }) => errors.length > 0),
  };
}
