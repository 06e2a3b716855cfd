import type { MergePatch } from '../../src/kube/api.ts';
import { hasCode } from '../../src/kube/api-error.ts';
import type { Service } from '../../src/kube/objects.ts';
import type { Random } from './random.ts';
import type { Member, Operation, World } from './world.ts';

/** Each change of a Service's type also counts itself in this label, so that a watch can tell one period from the next. */
export const TYPE_CHANGES_LABEL = 'example.com/type-changes';

export interface Wanted {
  /** As it was created. */
  service: Service;
  exposed: boolean;
  typeChanges: number;
}

/** What users, kubelets and the infra do, and what they then expect. Any request of theirs that fails is a failure. */
export class Workload {
  readonly members: Member[] = [];
  readonly services: Wanted[] = [];
  /** By Service name. */
  readonly podNodes = new Map<string, string[]>();
  readonly #world: World;
  #named = 0;

  constructor(world: World) {
    this.#world = world;
  }

  /** One of the operations that are possible now. */
  step(random: Random): Promise<string> {
    const on = <T>(items: T[], act: (item: T) => Promise<string>): Operation[] =>
      items.length > 0 ? [() => act(random.pick(items))] : [];
    const exposed = this.services.filter((one) => one.exposed);
    const running = this.members.filter(({ state }) => state === 'running');
    // The first machine stays: a Node is deleted only on the word of an infra that shows some other Node's machine.
    const mortal = this.members.slice(1).filter(({ state }) => state !== 'destroyed');
    const names = exposed.map(({ service }) => service.metadata.name);
    const operations: Operation[] = [
      () => this.join(),
      () => this.expose(random),
      () => this.expose(random),
      ...on(running, (member) => this.#flap(member)),
      ...on(mortal, (member) => (member.state === 'running' ? this.#halt(member) : this.#start(member))),
      ...on(mortal, (member) => this.#destroy(member)),
      ...on(names, (name) => this.#edit(name, { spec: { ports: portsOf(random) } })),
      ...on(names, (name) => this.#edit(name, random.pick(editsOf(random)))),
      ...on(names, (name) => this.#movePods(name, random)),
      ...on(this.services, (wanted) => this.#retype(wanted)),
      ...on(this.services, (wanted) => this.#delete(wanted, random)),
      ...this.#world.operations(
        running,
        exposed.map(({ service }) => service),
      ),
    ];
    return random.pick(operations)(random);
  }

  async join(): Promise<string> {
    const name = `worker-${++this.#named}`;
    const facts = await this.#world.addMachine(name);
    const { metadata } = await this.#world.tenant.join(name);
    this.members.push({ ...facts, name, state: 'running', ready: true, nodeUID: metadata.uid });
    return `${name} joins`;
  }

  async expose(random: Random, name = `web-${++this.#named}`): Promise<string> {
    const spec = { ports: portsOf(random), externalTrafficPolicy: random.pick(['Cluster', 'Local']) };
    this.services.push({ service: await this.#world.tenant.expose(name, spec), exposed: true, typeChanges: 0 });
    return `${name} is created with ${JSON.stringify(spec)}; ${await this.#movePods(name, random)}`;
  }

  async #edit(name: string, patch: MergePatch<Service>): Promise<string> {
    await this.#world.tenant.services.patch(name, patch);
    return `${name} is patched with ${JSON.stringify(patch)}`;
  }

  async #movePods(name: string, random: Random): Promise<string> {
    const { slices } = this.#world.tenant;
    const nodes = this.members.filter(({ state }) => state === 'running' && random.chance(60)).map((one) => one.name);
    const endpoints = nodes.map((nodeName, index) => ({ nodeName, addresses: [`10.244.0.${index + 1}`] }));
    const metadata = { name, labels: { 'kubernetes.io/service-name': name } };
    if (this.podNodes.has(name)) await slices.patch(name, { endpoints });
    else await slices.create({ metadata, addressType: 'IPv4', endpoints });
    this.podNodes.set(name, nodes);
    return `the Pods of ${name} are on [${nodes.join(', ')}]`;
  }

  #retype(wanted: Wanted): Promise<string> {
    const labels = { [TYPE_CHANGES_LABEL]: String(++wanted.typeChanges) };
    wanted.exposed = !wanted.exposed;
    const type = wanted.exposed ? 'LoadBalancer' : 'NodePort';
    return this.#edit(wanted.service.metadata.name, {
      metadata: { labels },
      spec: { type, loadBalancerSourceRanges: null },
    });
  }

  async #delete(wanted: Wanted, random: Random): Promise<string> {
    const { services } = this.#world.tenant;
    const { metadata } = wanted.service;
    this.services.splice(this.services.indexOf(wanted), 1);
    await services.delete(metadata);
    if (random.chance(60)) return `${metadata.name} is deleted`;
    await services.patch(metadata.name, { metadata: { finalizers: null } }).catch((error: unknown) => {
      if (!hasCode(error, 404)) throw error;
    });
    return `${metadata.name} is deleted and its finalizer removed; ${await this.expose(random, metadata.name)}`;
  }

  async #flap(member: Member): Promise<string> {
    await this.#setReady(member, !member.ready);
    return `${member.name} turns ${member.ready ? 'Ready' : 'NotReady'}`;
  }

  async #halt(member: Member): Promise<string> {
    await this.#world.haltMachine(member.name);
    member.state = 'halted';
    await this.#setReady(member, false);
    return `${member.name} is halted`;
  }

  async #start(member: Member): Promise<string> {
    Object.assign(member, await this.#world.startMachine(member.name), { state: 'running' });
    await this.#setReady(member, true);
    return `${member.name} is started`;
  }

  async #destroy(member: Member): Promise<string> {
    await this.#setReady(member, false);
    await this.#world.destroyMachine(member.name);
    member.state = 'destroyed';
    return `${member.name} is destroyed`;
  }

  async #setReady(member: Member, ready: boolean): Promise<void> {
    await this.#world.tenant.setReady(member.name, ready);
    member.ready = ready;
  }
}

function portsOf(random: Random): { name: string; port: number }[] {
  const ports = random.shuffle([80, 443, 8080, 8443]).slice(0, random.between(1, 2));
  return ports.map((port) => ({ name: `p${port}`, port }));
}

function editsOf(random: Random): MergePatch<Service>[] {
  return [
    { spec: { externalTrafficPolicy: random.pick(['Cluster', 'Local']) } },
    { spec: { loadBalancerSourceRanges: random.chance(70) ? [`192.0.2.${random.between(1, 250)}/32`] : null } },
    { metadata: { annotations: { 'example.com/note': random.chance(70) ? String(random.between(1, 999)) : null } } },
  ];
}
