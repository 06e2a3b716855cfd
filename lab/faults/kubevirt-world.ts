import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { loadBalancerName } from '../../src/cloud/load-balancers.ts';
import { hasCode } from '../../src/kube/api-error.ts';
import type { EndpointSlice, KubeObject, Service } from '../../src/kube/objects.ts';
import { INFRA_GRANTS } from '../grants.ts';
import type { Infra } from '../infra.ts';
import { CLUSTER_NAME } from '../kubevirt.ts';
import type { Lab } from '../lab.ts';
import { addressesOf, newService } from '../objects.ts';
import { eventually } from '../waits.ts';
import type { Excusing } from './excuses.ts';
import { linkTo } from './link.ts';
import type { Exposed, MachineFacts, Member, Operation, World } from './world.ts';

const CLUSTER_LABEL = 'cluster.x-k8s.io/cluster-name';
const SERVICE_LABEL = 'kubernetes.io/service-name';
const HOSTS = ['host-a', 'host-b'];
const VM_SELECTOR = { [CLUSTER_LABEL]: CLUSTER_NAME, 'cluster.x-k8s.io/role': 'worker' };
/** By default a Node keeps its first zone, which would leave a migration nothing to check. */
const CONFIG = { instancesV2: { topology: { followMigration: true } } };

export async function kubevirtWorld(lab: Lab): Promise<World> {
  const { tenant, infra } = lab;
  const link = await linkTo(infra, INFRA_GRANTS.full);
  for (const host of HOSTS) await infra.addHost(host, { zone: host });
  const neighbour = await addNeighbour(infra);
  const isOurs = ({ metadata }: KubeObject): boolean => !neighbour.has(metadata.uid);
  const zoneOf = (host: string) => ({ 'topology.kubernetes.io/zone': host });
  const boot = async (how: 'addMachine' | 'startMachine', name: string): Promise<MachineFacts> => {
    const { providerID, addresses } = await infra[how](name, { host: 'host-a' });
    return { providerID, addresses, labels: zoneOf('host-a') };
  };

  const migrate = async (member: Member, host: string): Promise<string> => {
    await infra.migrateMachine(member.name, host);
    member.labels = zoneOf(host);
    return `${member.name} migrates to ${host}`;
  };
  // Each edit has a new port, because underkube yields to an operator who puts the same value back.
  let port = 9;
  const tamper = async (service: Service): Promise<string> => {
    await infra.services.patch(loadBalancerName(service), { spec: { ports: [{ port: port++ }] } }).catch((error) => {
      if (!hasCode(error, 404)) throw error;
    });
    return `an operator edits the ports of the mirror of ${service.metadata.name}`;
  };
  const stall: Operation = async (random) => {
    const stalls = random.chance(50);
    infra.allocator[stalls ? 'withhold' : 'resume']();
    return `the allocator ${stalls ? 'stalls' : 'works'}`;
  };

  return {
    tenant,
    infra: {
      ...link,
      async restartServer() {
        await link.restartServer();
        await eventually(() => Promise.all([infra.vms.list(), infra.vmis.list()]));
      },
    },
    // A Node is matched by its VMI, and a halted VM has none.
    identifiesHalted: false,
    prepare: (options) => lab.prepareKubevirt({ ...options, config: CONFIG, infraUser: link.user }),
    addMachine: (name) => boot('addMachine', name),
    haltMachine: (name) => infra.haltMachine(name),
    startMachine: (name) => boot('startMachine', name),
    destroyMachine: (name) => infra.destroyMachine(name),
    operations: (running, exposed) => [
      stall,
      (random) => migrate(random.pick(running), random.pick(HOSTS)),
      ...(exposed.length > 0 ? [((random) => tamper(random.pick(exposed))) satisfies Operation] : []),
    ],
    calm: () => infra.allocator.resume(),

    async checkLoadBalancers(exposed, members, excuse) {
      const mirrors = (await infra.services.list()).filter(isOurs);
      assert.deepEqual(
        mirrors.map(({ metadata }) => metadata.name).sort(),
        exposed.map(({ service }) => loadBalancerName(service)).sort(),
        'there is one mirror for each Service, and no other',
      );
      // Kubernetes' garbage collector, which does not run here, takes a slice whose owner is gone.
      const slices = (await infra.slices.list()).filter(isOurs);
      for (const { metadata } of slices) assert.ok(metadata.ownerReferences?.[0], `${metadata.name} has an owner`);
      for (const one of exposed) {
        const mirror = mirrors.find(({ metadata }) => metadata.name === loadBalancerName(one.service));
        assert.ok(mirror);
        checkMirror(one.service, mirror);
        const owned = slices.filter(({ metadata }) => metadata.ownerReferences?.[0]?.uid === mirror.metadata.uid);
        checkRouting(one, mirror, owned, members, excuse);
      }
    },

    async checkNeighbour() {
      const now = await versionsIn(infra);
      for (const [uid, version] of neighbour)
        assert.equal(now.get(uid), version, "another tenant's object is untouched");
    },
  };
}

function checkMirror(service: Service, mirror: Service): void {
  const shape = ({ spec = {}, metadata }: Service, target: 'nodePort' | 'targetPort') => ({
    ports: spec.ports?.map((port) => [port.port, port[target]]),
    policy: spec.externalTrafficPolicy,
    ranges: spec.loadBalancerSourceRanges ?? [],
    note: metadata.annotations?.['example.com/note'],
  });
  const { name } = service.metadata;
  assert.deepEqual(shape(mirror, 'targetPort'), shape(service, 'nodePort'), `the mirror of ${name} matches it`);
  assert.deepEqual(addressesOf(service), addressesOf(mirror), `${name} has its mirror's address`);
}

function checkRouting(
  { service, podNodes }: Exposed,
  mirror: Service,
  slices: EndpointSlice[],
  members: Member[],
  excuse: Excusing,
): void {
  const { name } = service.metadata;
  const isLocal = service.spec?.externalTrafficPolicy === 'Local';
  const selectsVms = mirror.spec?.selector?.[CLUSTER_LABEL] !== undefined;
  const backends = members.filter((one) => one.state === 'running' && (!isLocal || podNodes.includes(one.name)));
  assert.equal(selectsVms, !isLocal, `the mirror of ${name} selects VMs unless it is Local`);
  if (!isLocal) assert.deepEqual(mirror.spec?.selector, VM_SELECTOR);
  // Slices from a Local past stay until Kubernetes' own take over, which here is never.
  if (!isLocal && slices.length === 0) return excuse('routedByKubernetes');
  assert.deepEqual(
    slices.flatMap(({ endpoints }) => endpoints?.flatMap(({ addresses }) => addresses) ?? []).sort(),
    backends.flatMap(({ addresses }) => addresses).sort(),
    `the slices of ${name} hold its VMs`,
  );
  for (const { ports } of slices) {
    assert.deepEqual(
      ports?.map(({ port }) => port),
      service.spec?.ports?.map(({ nodePort }) => nodePort),
      `the slices of ${name} have its node ports`,
    );
  }
}

/** Three tenants' mirrors: one of another name, one of our very name, and one of our name under the Go provider. */
async function addNeighbour(infra: Infra): Promise<Map<string, string>> {
  const stamp = { 'underkube.io/tenant-id': randomUUID() };
  const owners = [{ [CLUSTER_LABEL]: 'other', ...stamp }, { [CLUSTER_LABEL]: CLUSTER_NAME, ...stamp }, {}];
  await infra.addMachine('theirs', { cluster: 'other', host: 'host-a' });
  for (const owner of owners) {
    const name = loadBalancerName({ metadata: { uid: randomUUID() } });
    const labels = {
      [CLUSTER_LABEL]: CLUSTER_NAME,
      'cluster.x-k8s.io/tenant-service-name': 'web-1',
      'cluster.x-k8s.io/tenant-service-namespace': 'default',
      ...owner,
    };
    await infra.services.create(newService(name, { labels }));
    const managed = { [SERVICE_LABEL]: name, 'endpointslice.kubernetes.io/managed-by': 'underkube.io' };
    await infra.slices.create({
      metadata: { name: `${name}-ipv4-0`, labels: { ...labels, ...managed } },
      addressType: 'IPv4',
      endpoints: [{ addresses: ['10.200.0.1'] }],
    });
    await eventually(async () => addressesOf(await infra.services.get(name)).length > 0);
  }
  return versionsIn(infra);
}

async function versionsIn({ services, slices, vms, vmis }: Infra): Promise<Map<string, string>> {
  const lists = await Promise.all([services, slices, vms, vmis].map((api) => api.list({ metadataOnly: true })));
  return new Map(lists.flat().map(({ metadata }) => [metadata.uid, `${metadata.name} at ${metadata.resourceVersion}`]));
}
