import assert from 'node:assert/strict';
import type { Service } from '../../src/kube/objects.ts';
import { loadBalancerName } from '../../src/cloud/load-balancers.ts';
import type { Lab } from '../lab.ts';
import { taintsOf } from '../objects.ts';
import { readyEndpoints, SERVICE_NAME_LABEL, sortedSet } from '../routes.ts';
import { serviceFacts } from './facts.ts';
import type { PlannedService, Scenario } from './scenario.ts';
import type { Witness } from './witness.ts';

/** A scenario in the lab: what its tenant and its neighbours write, and checks that throw until a provider has caught up. */
export class Site {
  readonly lab: Lab;
  readonly scenario: Scenario;
  readonly witness: Witness;
  /** The Services as the tenant's last port edit left them. */
  readonly #services = new Map<string, Service>();

  constructor(lab: Lab, scenario: Scenario, witness: Witness) {
    this.lab = lab;
    this.scenario = scenario;
    this.witness = witness;
  }

  async populate(): Promise<void> {
    const { tenant, infra } = this.lab;
    await Promise.all([
      ...this.scenario.machines.map(async ({ name, options }) => {
        await infra.addMachine(name, options);
        await tenant.join(name);
      }),
      ...this.scenario.services.map(async ({ name, options, podNodes }) => {
        const metadata = { name, labels: { [SERVICE_NAME_LABEL]: name } };
        await tenant.slices.create({ metadata, addressType: 'IPv4', endpoints: podEndpoints(podNodes) });
        this.#services.set(name, await tenant.expose(name, options));
      }),
    ]);
  }

  /**
   * With `selectorless` alone, the slices are another controller's. These are as HyperShift's machine controller writes
   * them (openshift/hypershift, `hostedclusterconfigoperator/controllers/machine`): one for each mirror and worker.
   */
  async writeThirdPartySlices(): Promise<void> {
    const { infra } = this.lab;
    for (const service of this.#services.values()) {
      const { metadata: owner, spec } = await infra.mirror(service);
      const labels = {
        [SERVICE_NAME_LABEL]: owner.name,
        'endpointslice.kubernetes.io/managed-by': 'control-plane-operator.hypershift.openshift.io',
      };
      const ports = spec?.ports?.map(({ name, protocol, targetPort }) => ({
        name,
        protocol,
        port: Number(targetPort),
      }));
      for (const { name, options } of this.scenario.machines.filter(({ isWorker }) => isWorker)) {
        await infra.slices.create({
          metadata: { name: `${owner.name}-${name}-ipv4`, labels },
          addressType: 'IPv4',
          endpoints: [{ addresses: [options.addresses[0]], nodeName: options.host, conditions: { ready: true } }],
          ports,
        });
      }
    }
  }

  get hasThirdPartySlices(): boolean {
    return this.scenario.routing === 'selectorless';
  }

  async addPod(planned: PlannedService, node: string): Promise<void> {
    planned.podNodes.push(node);
    await this.lab.tenant.slices.patch(planned.name, { endpoints: podEndpoints(planned.podNodes) });
  }

  /** The port is one that no other Service has, so that Services which share an address can go on doing so. */
  async addPort(planned: PlannedService): Promise<void> {
    const ports = this.#services.get(planned.name)?.spec?.ports ?? [];
    const port = 8000 + this.scenario.services.indexOf(planned) * 100 + ports.length;
    const patch = { spec: { ports: [...ports, { name: `port-${port}`, port }] } };
    this.#services.set(planned.name, await this.lab.tenant.services.patch(planned.name, patch));
  }

  mirrorName(planned: PlannedService): string {
    return loadBalancerName(this.witness.observe(planned).service);
  }

  /** Whether the Go provider's slice controller serves this Service. It decides when it makes the mirror. */
  #hasGoSlices({ options }: PlannedService): boolean {
    const { enableEPSController = false, selectorless = false } = this.scenario.loadBalancer;
    return enableEPSController && (selectorless || options.externalTrafficPolicy === 'Local');
  }

  /** The Go provider has given every Node and Service all that it ever will. */
  checkServedByGo(): void {
    const { machines, services, loadBalancer } = this.scenario;
    for (const { name } of machines) {
      const node = this.witness.node(name);
      assert.ok(
        node?.status?.addresses && taintsOf(node).every((key) => !key.includes('cloud')),
        `${name} is not set up`,
      );
    }
    for (const planned of services) {
      const facts = serviceFacts(this.witness.observe(planned));
      const backends = machines
        .filter(({ name, isWorker }) => (this.#hasGoSlices(planned) ? planned.podNodes.includes(name) : isWorker))
        .map(({ options }) => options);
      const hasSelector = !this.#hasGoSlices(planned) && !loadBalancer.selectorless;
      const wanted = {
        address: facts["mirror's address"] || 'any address',
        'ready endpoints': sortedSet(backends.map(({ addresses, host }) => `${addresses[0]} on ${host}`)).join(),
        'v1 Endpoints': hasSelector ? sortedSet(backends.map(({ addresses }) => addresses[0])).join() : '',
      };
      for (const [fact, value] of Object.entries(wanted)) {
        assert.ok(facts[fact] === value, `${planned.name} has the ${fact} [${facts[fact]}], and not [${value}]`);
      }
    }
    this.checkPorts();
  }

  /** Each Service's ports have reached its mirror, and the slices that a provider or Kubernetes writes for it. */
  checkPorts(): void {
    for (const planned of this.scenario.services) {
      const { name } = planned;
      const { mirror, slices } = this.witness.observe(planned);
      const wanted = this.#services.get(name)?.spec?.ports?.map(({ nodePort }) => String(nodePort)) ?? [];
      const compare = (where: string, ports: unknown[] = []): void => {
        const [found, expected] = [ports.map(String), wanted].map((list) => sortedSet(list).join());
        assert.ok(found === expected, `${where} of ${name} leads to the ports [${found}], and not to [${expected}]`);
      };
      const targets = mirror?.spec?.ports?.map(({ targetPort }) => targetPort);
      compare('the mirror', targets);
      if (this.hasThirdPartySlices) continue;
      for (const slice of slices.filter((each) => readyEndpoints(each).length > 0)) {
        const ports = slice.ports?.map(({ port }) => port);
        compare(`the slice ${slice.metadata.name}`, ports);
      }
    }
  }
}

function podEndpoints(nodes: string[]) {
  const conditions = { ready: true, serving: true };
  return nodes.map((nodeName, index) => ({ addresses: [`10.244.0.${index + 1}`], nodeName, conditions }));
}
