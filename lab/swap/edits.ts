import type { MergePatch } from '../../src/kube/api.ts';
import type { Service } from '../../src/kube/objects.ts';
import type { Random } from '../faults/random.ts';
import { NOTE_ANNOTATION } from './facts.ts';
import { DNS_ANNOTATION, HOSTS, type PlannedService } from './scenario.ts';
import type { Site } from './site.ts';

/** Makes a change, and says what it was. */
type Edit = () => Promise<string>;

/** Edits to one Service and its VMs under the Go provider, which passes on none of the Service's except its ports. */
export function editsUnderGo(site: Site, planned: PlannedService, random: Random): Edit[] {
  const { infra } = site.lab;
  const { name, options, spareAddress } = planned;
  const byTenant = (patch: MergePatch<Service>): Edit => tenantEdit(site, planned, patch);
  const annotate = (key: string, value: string | null): Edit =>
    byTenant({ metadata: { annotations: { [key]: value } } });
  const byOperator = (patch: MergePatch<Service>): Edit => {
    return async () => {
      await infra.services.patch(site.mirrorName(planned), patch);
      return `the operator patches the mirror of ${name} with ${JSON.stringify(patch)}`;
    };
  };
  const machine = random.pick(site.scenario.machines);
  const migrate: Edit = async () => {
    const host = random.pick(HOSTS);
    await infra.migrateMachine(machine.name, host);
    machine.options.host = host;
    return `${machine.name} migrates to ${host}`;
  };
  return [
    async () => {
      await site.addPort(planned);
      return `the tenant adds a port to ${name}`;
    },
    async () => {
      await site.addPod(planned, machine.name);
      return `a Pod of ${name} starts on ${machine.name}`;
    },
    annotate(DNS_ANNOTATION, `new.${name}.example.com`),
    annotate('example.com/tier', 'silver'),
    annotate('metallb.io/address-pool', random.pick(['public', 'default'])),
    annotate(random.pick([DNS_ANNOTATION, ...Object.keys(options.annotations ?? {})]), null),
    byTenant({ spec: { loadBalancerIP: random.pick([spareAddress, null]) } }),
    byTenant({ spec: { loadBalancerSourceRanges: random.pick([['10.3.0.0/16', '10.4.0.0/16'], null]) } }),
    byTenant({ spec: { externalIPs: random.pick([['203.0.113.99'], null]) } }),
    byTenant({ spec: { externalTrafficPolicy: options.externalTrafficPolicy === 'Local' ? 'Cluster' : 'Local' } }),
    byOperator({
      metadata: { annotations: { [random.pick(['example.com/tier', 'infra.example.com/own'])]: 'fixed' } },
    }),
    byOperator({ spec: { loadBalancerSourceRanges: ['10.5.0.0/16'] } }),
    // Only Kubernetes' slices follow a migration here. The Go provider does not watch VMIs, and would name the old host.
    ...(site.scenario.routing === 'default' ? [migrate] : []),
  ];
}

/** Edits to one Service under underkube that must change no address, route or working annotation. */
export function harmlessEdits(site: Site, planned: PlannedService): Edit[] {
  const { name, podNodes } = planned;
  const byTenant = (patch: MergePatch<Service>): Edit => tenantEdit(site, planned, patch);
  const addPod = (node: string): Edit => {
    return async () => {
      await site.addPod(planned, node);
      return `another Pod of ${name} starts on ${node}`;
    };
  };
  // An inherited annotation that the policy denies stays as it is when the tenant edits it.
  const editDenied = byTenant({ metadata: { annotations: { [DNS_ANNOTATION]: `later.${name}.example.com` } } });
  return [
    byTenant({ metadata: { labels: { release: 'next' } } }),
    byTenant({ metadata: { annotations: { [NOTE_ANNOTATION]: 'added' } } }),
    byTenant({ spec: { sessionAffinity: 'ClientIP' } }),
    ...podNodes.slice(0, 1).map(addPod),
    ...(site.scenario.allowsAnnotations ? [] : [editDenied]),
  ];
}

function tenantEdit({ lab }: Site, { name }: PlannedService, patch: MergePatch<Service>): Edit {
  return async () => {
    await lab.tenant.services.patch(name, patch);
    return `the tenant patches ${name} with ${JSON.stringify(patch)}`;
  };
}
