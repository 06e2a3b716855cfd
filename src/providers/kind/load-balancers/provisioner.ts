import { loadBalancerName, type Outcome, type Provisioner, type TenantAccess } from '../../../cloud/load-balancers.ts';
import { KnownError, TerminalError } from '../../../events/errors.ts';
import type { Notice } from '../../../events/notice.ts';
import type { Ingress, Service } from '../../../kube/objects.ts';
import { messageOf } from '../../../lib/errors.ts';
import { isBackend, noBackendNodes } from '../../../plans/backends.ts';
import { sourceRangesOf } from '../../../plans/source-ranges.ts';
import { WriteGuard } from '../../../safety/write-guard.ts';
import type { Logger } from '../../../telemetry/log.ts';
import type { Images } from '../config.ts';
import { isRunning, type Addresses, type Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import {
  addressesOf,
  containerNameOf,
  KIND_CLUSTER_LABEL,
  networkOf,
  nodeContainers,
  noSuchCluster,
} from '../machines/node-containers.ts';
import { healthIn } from '../proxies/haproxy.ts';
import type { HostPorts } from '../proxies/host-ports.ts';
import { LOAD_BALANCER_LABEL, ownerOf, proxiesOf, removeLoadBalancer } from '../proxies/ownership.ts';
import { describeMappings, mappingNotices, PUBLISHED_PORTS_ANNOTATION } from '../proxies/published-ports.ts';
import { Pulls } from '../proxies/pulls.ts';
import { familiesOf, requestedAddress, routingOf, servedPorts } from '../proxies/routing.ts';
import { Runner } from '../proxies/runner.ts';
import { converge, formerAddresses, hasUdp, type Pass } from './convergence.ts';

/** One cluster on one engine. */
export interface KindCluster {
  name: string;
  engine: Engine;
  images: Images;
  publishPorts: boolean;
  hostPorts: HostPorts;
  log: Logger;
}

/** Gives each Service its proxies, from a live listing of the containers, and follows what happens to them. */
export class KindProvisioner implements Provisioner {
  readonly #cluster: KindCluster;
  readonly #tenant: TenantAccess;
  readonly #signal: AbortSignal;
  readonly #runner: Runner;
  readonly #guard = new WriteGuard();
  /** Whether each load balancer's latest pass succeeds. */
  readonly #passes = new Map<string, Promise<boolean>>();
  /** The IDs of the proxies whose health checks we are listening to. */
  readonly #followed = new Set<string>();

  constructor(cluster: KindCluster, tenant: TenantAccess, signal: AbortSignal) {
    this.#cluster = cluster;
    this.#tenant = tenant;
    this.#signal = signal;
    const { engine, log } = cluster;
    const allChanged = (): void => this.#passes.forEach((_, name) => tenant.changed(name));
    this.#runner = new Runner(engine, new Pulls(engine, log, allChanged, signal));

    tenant.nodes.subscribe((_, after, before) => {
      if (!after || !before || isBackend(after) !== isBackend(before)) allChanged();
    }, signal);
    void engine.watch((attributes) => {
      if (!attributes || attributes[KIND_CLUSTER_LABEL] === cluster.name) return allChanged();
      const name = attributes[LOAD_BALANCER_LABEL] ?? '';
      // A pass that failed is retried with back-off, which the events of its own attempts must not cut short.
      void this.#passes.get(name)?.then((succeeded) => succeeded && tenant.changed(name));
    }, signal);
  }

  ensure(service: Service): Promise<Outcome> {
    const pass = this.#ensure(service).catch((error: unknown): Outcome => {
      if (!(error instanceof KnownError && error.reason === 'RequestedAddressUnavailable')) throw error;
      // No proxy runs, and the address that the Service shows may be another container's by now.
      return { ingress: [], notices: [], errors: [error] };
    });
    const succeeded = pass.then(
      ({ errors = [] }) => errors.every((error) => error instanceof TerminalError),
      () => false,
    );
    this.#passes.set(loadBalancerName(service), succeeded);
    return pass;
  }

  async remove(service: Service): Promise<boolean> {
    const { engine, name: cluster } = this.#cluster;
    const name = loadBalancerName(service);
    this.#passes.delete(name);
    this.#runner.forget(await proxiesOf(engine, cluster, name));
    return removeLoadBalancer(engine, cluster, name);
  }

  async #ensure(service: Service): Promise<Outcome> {
    const { engine, name: cluster, images, publishPorts, hostPorts } = this.#cluster;
    const name = loadBalancerName(service);
    const [nodes, found] = await Promise.all([
      nodeContainers(engine, cluster),
      proxiesOf(engine, cluster, name),
      this.#tenant.nodes.ready(),
    ]);
    const network = nodes.map(networkOf).find(Boolean);
    if (!network) throw noSuchCluster(cluster);
    const ports = servedPorts(service);
    if (ports.length === 0 && found.length === 0) return { ingress: [], notices: [] };

    const backends = this.#backends(nodes, network);
    const routing = routingOf(service, backends);
    const site = { owner: ownerOf(service, cluster, this.#tenant.identity(), nodes), images, network };
    const published = publishPorts ? ports : [];
    const { ranges, error: refusal } = sourceRangesOf(service);
    const guarded: Pass['guarded'] = (change, write) => this.#guarded(name, change, write);
    const pass = { engine, runner: this.#runner, hostPorts, site, service, routing, ranges, guarded, published, found };
    const { main, mappings, failures } = await converge(pass);
    if (refusal) failures.unshift(refusal);
    // A first address is shown only once all of its ports answer.
    if (failures.length > 0 && !service.status?.loadBalancer?.ingress?.length) throw failures[0];
    if (hasUdp(routing)) void this.#followHealth(main.id, name);
    const shown = describeMappings(mappings);
    if (service.metadata.annotations?.[PUBLISHED_PORTS_ANNOTATION] !== shown) {
      const annotations = { [PUBLISHED_PORTS_ANNOTATION]: shown ?? null };
      await this.#guarded(`${name} annotation`, shown, () => this.#tenant.annotate(service, annotations));
    }

    const addresses = addressesOf(main, network);
    return {
      ingress: ingressOf(service, addresses),
      notices: [
        ...(backends.length === 0 ? [noBackendNodes([...this.#tenant.nodes.values()])] : []),
        ...missingFamilies(service, addresses, network),
        ...mappingNotices(mappings, refusal ? [] : ranges, main.networks[network]?.gateway),
      ],
      errors: failures,
      events: lostAddresses(service, addresses),
    };
  }

  async #guarded(key: string, change: unknown, write: () => Promise<void>): Promise<void> {
    await this.#guard.write(key, 'the published ports', change, write).catch((error: unknown) => {
      if (!(error instanceof KnownError && error.reason === 'Contested')) throw error;
      const message = 'Something else keeps changing the published ports. Stop any second underkube on this engine.';
      throw new KnownError({ reason: error.reason, message }, { cause: error });
    });
  }

  #backends(containers: Container[], network: string): Addresses[] {
    const eligible = new Set([...this.#tenant.nodes.values()].filter(isBackend).map(containerNameOf));
    return containers
      .filter((container) => isRunning(container) && eligible.has(container.name))
      .map((container) => addressesOf(container, network));
  }

  /** nginx is given HAProxy's verdicts by the next pass. When the log ends, an event of the engine brings one too. */
  async #followHealth(id: string, name: string): Promise<void> {
    if (this.#followed.has(id)) return;
    this.#followed.add(id);
    try {
      for await (const line of this.#cluster.engine.logs(id, this.#signal)) {
        if (healthIn([line]).size > 0) this.#tenant.changed(name);
      }
    } catch (error) {
      this.#cluster.log.debug({ error: messageOf(error) }, 'cannot follow health checks');
    } finally {
      this.#followed.delete(id);
    }
  }
}

/** In `Proxy` mode kube-proxy leaves the address alone, so Pods go through the proxy and its source ranges too. */
function ingressOf(service: Service, addresses: Addresses): Ingress[] {
  const ports = servedPorts(service).map(({ port, protocol }) => ({ port, protocol }));
  return familiesOf(service)
    .flatMap((family) => addresses[family] ?? [])
    .map((ip) => ({ ip, ipMode: 'Proxy', ...(ports.length > 0 && { ports }) }));
}

function missingFamilies(service: Service, addresses: Addresses, network: string): Notice[] {
  return familiesOf(service)
    .filter((family) => !addresses[family])
    .map((family) => ({
      reason: 'IPFamilyNotServed',
      message: `The network "${network}" has no ${family} addresses. Take ${family} out of ipFamilies, or make the cluster on a network that has them.`,
    }));
}

function lostAddresses(service: Service, addresses: Addresses): Notice[] {
  const former = formerAddresses(service);
  return familiesOf(service)
    .filter((family) => former[family] && former[family] !== addresses[family] && !requestedAddress(service)[family])
    .map((family) => ({
      reason: 'AddressNotKept',
      message: `The proxy had to be made again, and the engine did not give it ${former[family]} back. Use the new address. To hold one, see "Choosing an address" in the manual's kind page.`,
    }));
}
