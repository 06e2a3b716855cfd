import { loadBalancerName, type Outcome, type Provisioner, type TenantAccess } from '../../../cloud/load-balancers.ts';
import { TerminalError } from '../../../events/errors.ts';
import type { Service } from '../../../kube/objects.ts';
import { isBackend, noBackendNodes } from '../../../plans/backends.ts';
import { ingressOf } from '../../../plans/service-status.ts';
import { sourceRangesOf } from '../../../plans/source-ranges.ts';
import { WriteGuard } from '../../../safety/write-guard.ts';
import type { KindCluster } from '../cluster.ts';
import { isRunning, type Addresses, type Container } from '../engine/containers.ts';
import {
  containerAddresses,
  containerNameOf,
  nodeContainers,
  nodeNetworkOf,
  noSuchCluster,
} from '../machines/node-containers.ts';
import { ImagePulls } from '../proxies/image-pulls.ts';
import { proxiesOf, proxyMetadataOf, removeProxiesOf } from '../proxies/ownership.ts';
import { hasUdp, planProxy, servedPorts } from '../proxies/plan.ts';
import {
  describeMappings,
  mappingNotices,
  PUBLISHED_PORTS_ANNOTATION,
  type PortMapping,
} from '../proxies/published-ports.ts';
import { ProxyRunner } from '../proxies/runner.ts';
import { ensureProxies } from './ensure-proxies.ts';
import { whyNoProxy } from './review.ts';
import { lostAddresses, missingFamilies, proxyIngress } from './status.ts';
import { ReconcileTriggers } from './triggers.ts';

/** Gives each Service its proxies. Every reconcile starts from a live listing of the containers. */
export class KindProvisioner implements Provisioner {
  readonly #cluster: KindCluster;
  readonly #tenant: TenantAccess;
  readonly #triggers: ReconcileTriggers;
  readonly #runner: ProxyRunner;
  readonly #guard = new WriteGuard('Stop any second underkube on this engine.');

  constructor(cluster: KindCluster, tenant: TenantAccess, signal: AbortSignal) {
    const { engine, log } = cluster;
    this.#cluster = cluster;
    this.#tenant = tenant;
    this.#triggers = new ReconcileTriggers(cluster, tenant, signal);
    this.#runner = new ProxyRunner(engine, new ImagePulls(engine, log, () => this.#triggers.queueAll(), signal));
  }

  ensure(service: Service): Promise<Outcome> {
    const outcome = this.#ensure(service);
    this.#triggers.track(loadBalancerName(service), outcome);
    return outcome;
  }

  async remove(service: Service): Promise<boolean> {
    const { engine, name: cluster } = this.#cluster;
    const name = loadBalancerName(service);
    this.#triggers.forget(name);
    this.#runner.forget(await proxiesOf(engine, cluster, name));
    return removeProxiesOf(engine, cluster, name);
  }

  async #ensure(service: Service): Promise<Outcome> {
    const { engine, name: cluster, images, publishPorts, hostPorts } = this.#cluster;
    const name = loadBalancerName(service);
    const [nodes, existing] = await Promise.all([
      nodeContainers(engine, cluster),
      proxiesOf(engine, cluster, name),
      this.#tenant.nodes.ready(),
    ]);
    const network = nodes.map(nodeNetworkOf).find(Boolean);
    if (!network) throw noSuchCluster(cluster);
    const invalid = whyNoProxy(service);
    if (invalid && existing.length === 0) return { ingress: [], notices: [], errors: [invalid] };

    const backends = this.#backends(nodes, network);
    const plan = planProxy(service, backends);
    const { main, mappings, errors } = await ensureProxies({
      engine,
      runner: this.#runner,
      hostPorts,
      guard: this.#guard,
      service,
      template: { metadata: proxyMetadataOf(service, cluster, this.#tenant.identity(), nodes), images, network },
      plan,
      portsToPublish: publishPorts ? servedPorts(service) : [],
      existing,
    });
    if (invalid) errors.unshift(invalid);
    // Without a main proxy, we withdraw the Service's address, because another container may have it by now.
    // A Service's first address is withheld until all of its ports answer.
    if (!main || (errors.length > 0 && ingressOf(service).length === 0)) return { ingress: [], notices: [], errors };
    if (hasUdp(plan)) void this.#triggers.followHealthChecks(name, main.id);
    await this.#annotateMappings(service, mappings);

    const addresses = containerAddresses(main, network);
    const ingress = proxyIngress(service, addresses);
    const unservedFamilies = missingFamilies(service, addresses, network);
    // If the network has none of the Service's families, no wait can bring an address.
    if (ingress.length === 0) errors.push(...unservedFamilies.map((notice) => new TerminalError(notice)));
    const { ranges, error: rangeError } = sourceRangesOf(service);
    const notices = [
      ...(backends.length === 0 ? [noBackendNodes([...this.#tenant.nodes.values()])] : []),
      ...unservedFamilies,
      ...mappingNotices(mappings, rangeError ? [] : ranges, main.networks[network]?.gateway),
    ];
    return { ingress, notices, errors, events: lostAddresses(service, addresses) };
  }

  async #annotateMappings(service: Service, mappings: PortMapping[]): Promise<void> {
    const value = describeMappings(mappings);
    if (service.metadata.annotations?.[PUBLISHED_PORTS_ANNOTATION] === value) return;
    await this.#guard.write(`${loadBalancerName(service)} annotation`, 'the published ports', value, () =>
      this.#tenant.annotate(service, { [PUBLISHED_PORTS_ANNOTATION]: value ?? null }),
    );
  }

  /** Lists the addresses of the running node containers whose Nodes should take traffic. */
  #backends(containers: Container[], network: string): Addresses[] {
    const eligible = new Set([...this.#tenant.nodes.values()].filter(isBackend).map(containerNameOf));
    return containers
      .filter((container) => isRunning(container) && eligible.has(container.name))
      .map((container) => containerAddresses(container, network));
  }
}
