import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { JOURNAL_ANNOTATION, type JournalEntries } from '../../src/providers/cloudstack/state/journal.ts';
import { loadBalancerName } from '../../src/cloud/load-balancers.ts';
import type { Service } from '../../src/kube/objects.ts';
import { SERVICES } from '../../src/kube/resources.ts';
import { pause } from '../../src/lib/time.ts';
import { WatchCache } from '../../src/kube/watch-cache.ts';
import type { Cloud, CloudOptions } from '../cloudstack/cloud.ts';
import { CloudStackDouble, type Fault } from '../cloudstack/double.ts';
import { provisionAs } from '../cloudstack/go-providers.ts';
import type { Address, Vm } from '../cloudstack/records.ts';
import { CLUSTER_NAME } from '../kubevirt.ts';
import type { TenantLab } from '../lab.ts';
import { addressesOf } from '../objects.ts';
import type { Link } from './link.ts';
import { FaultProxy } from './proxy.ts';
import { Random } from './random.ts';
import type { Member, Operation, World } from './world.ts';

const CLOUDS: CloudOptions[] = [
  { version: '4.20.1.0' },
  { version: '4.22.0.0', vpc: true, project: true },
  { version: '4.15.2.0', project: true, maxPageSize: 3 },
  { version: '4.19.3.0', vpc: true, jobMs: 60 },
];
const PROXY_PROTOCOL = 'service.beta.kubernetes.io/cloudstack-load-balancer-proxy-protocol';
const STRANGER = '203.0.113.7';
/** A new leader has this long to read the journals, which also covers the delay of the test's own watch. */
const TAKEOVER_MS = 1_000;

const isWrite = (command: string | null): boolean => !/^(list|query)/.test(command ?? '');

/** Seeds take the kinds of cloud in turn. Besides the faults on the wire, the double loses replies and fails jobs. */
export async function cloudstackWorld(lab: TenantLab, seed: number): Promise<World> {
  const { tenant } = lab;
  const double = await CloudStackDouble.start({ ...CLOUDS[seed % CLOUDS.length], publicAddresses: 60 });
  const { cloud } = double;
  const over = new AbortController();
  const infra = await linkTo(double, over);
  const isForfeit = watchJournals(lab, over.signal);
  const theirs = addNeighbours(double);
  const before = describe(cloud, theirs);
  const vms = new Map<string, Vm>();
  const boot = (name: string, state: string) => {
    const vm = vms.get(name) ?? cloud.addVm(name);
    vms.set(name, Object.assign(vm, { state }));
    const addresses = vm.nic.flatMap(({ ipaddress }) => ipaddress ?? []);
    return {
      providerID: `external-cloudstack://${vm.id}`,
      addresses,
      labels: { 'topology.kubernetes.io/zone': 'zone-1' },
    };
  };

  const dice = new Random(`double ${seed}`);
  let fault: Fault | undefined;
  double.intercept = ({ command }) => (isWrite(command) && dice.chance(30) ? fault : undefined);
  const misbehave: Operation = async (random) => {
    fault = random.chance(75) ? random.pick(['fail job', 'lose reply', 'lose request'] as const) : undefined;
    return `CloudStack's answer to 30% of writes is now: ${fault ?? 'as usual'}`;
  };
  const toggleProxy = async ({ metadata: { name } }: Service, on: boolean): Promise<string> => {
    await tenant.services.patch(name, { metadata: { annotations: { [PROXY_PROTOCOL]: String(on) } } });
    return `${name} has the PROXY protocol ${on ? 'on' : 'off'}`;
  };
  const tamper = async (service: Service, deletes: boolean): Promise<string> => {
    const [rule] = cloud.rules.all(({ name }) => name.startsWith(loadBalancerName(service)));
    if (rule && deletes) double.run('deleteLoadBalancerRule', { id: rule.id });
    else rule?.members.clear();
    return `an operator ${deletes ? 'deletes' : 'empties'} a rule of ${service.metadata.name}`;
  };

  const config = double.config({ 'api-url': `${infra.proxy.url}/client/api`, 'refresh-seconds': 0.5 });
  return {
    tenant,
    infra,
    identifiesHalted: true,
    prepare: (options) => lab.prepare('external-cloudstack', config, options),
    addMachine: async (name) => boot(name, 'Running'),
    haltMachine: async (name) => void boot(name, 'Stopped'),
    startMachine: async (name) => boot(name, 'Running'),
    async destroyMachine(name) {
      const vm = vms.get(name);
      if (vm) cloud.expunge(vm);
    },
    operations(_, exposed) {
      const onServices: Operation[] = [
        (random) => toggleProxy(random.pick(exposed), random.chance(60)),
        (random) => tamper(random.pick(exposed), random.chance(50)),
      ];
      return [misbehave, ...(exposed.length > 0 ? onServices : [])];
    },
    calm: () => void (fault = undefined),

    async checkLoadBalancers(exposed, members, excuse) {
      const services = exposed.map(({ service }) => service);
      const forfeit = cloud.acquired().filter((ip) => isForfeit(cloud.address(ip)) && cloud.rulesOn(ip).length === 0);
      forfeit.forEach(() => excuse('leakBetweenLeaders'));
      const ours = cloud.acquired().filter((ip) => !theirs.includes(ip) && !forfeit.includes(ip));
      assert.deepEqual(
        ours.sort(),
        services.flatMap(addressesOf).sort(),
        'each Service has an address, and no other is held',
      );
      for (const service of services) checkLoadBalancer(cloud, service, members);
      const ports = cloud.network.aclid ? services.flatMap(({ spec }) => spec?.ports ?? []).length : 0;
      const items = cloud.aclItems.all(({ reason }) => reason);
      assert.equal(items.length, ports, 'each port has one ACL item');
    },

    async checkNeighbour() {
      assert.deepEqual(describe(cloud, theirs), before, "others' addresses and rules are untouched");
    },
  };
}

function checkLoadBalancer(cloud: Cloud, service: Service, members: Member[]): void {
  const { metadata, spec = {} } = service;
  const [ip = ''] = addressesOf(service);
  const protocol = metadata.annotations?.[PROXY_PROTOCOL] === 'true' ? 'tcp-proxy' : 'tcp';
  const ports = spec.ports ?? [];
  assert.deepEqual(
    cloud
      .rulesOn(ip)
      .map((rule) => `${rule.name} ${rule.protocol} ${rule.privateport}`)
      .sort(),
    ports
      .map(({ port, nodePort }) => `${loadBalancerName(service)}-${protocol}-${port} ${protocol} ${nodePort}`)
      .sort(),
    `the rules of ${metadata.name} match it`,
  );
  const backends = members.flatMap(({ name, state }) => (state === 'destroyed' ? [] : name)).sort();
  const client = spec.loadBalancerSourceRanges?.[0]?.split('/')[0];
  for (const { port } of ports) {
    assert.deepEqual(cloud.reach(client ?? STRANGER, ip, port), backends, `${metadata.name} reaches every Node`);
    if (client) assert.deepEqual(cloud.reach(STRANGER, ip, port), [], `${metadata.name} keeps strangers out`);
  }
  const openings = cloud.firewall.all(({ ipaddressid }) => ipaddressid === cloud.address(ip).id);
  assert.equal(openings.length, cloud.network.aclid ? 0 : ports.length, `${metadata.name} has no spare firewall rule`);
}

/**
 * The one leak that the manual admits. A leader notes an address in the journal, and ends before it has tagged it. If the
 * Service then goes without its finalizer before the next leader has begun, the journal goes too and the address stays.
 */
function watchJournals(lab: TenantLab, signal: AbortSignal): (address: Address) => boolean {
  const lost: { ip: string; notedAt: number; lostAt: number }[] = [];
  const services = new WatchCache<Service>({ client: lab.tenant.client, resource: SERVICES, trim: (one) => one });
  services.start(signal).subscribe((_, after, before) => {
    const { acquiring }: JournalEntries = JSON.parse(before?.metadata.annotations?.[JOURNAL_ANNOTATION] ?? '{}');
    if (!after && acquiring) lost.push({ ip: acquiring.ip, notedAt: Date.parse(acquiring.at), lostAt: Date.now() });
  }, signal);
  const nextLeaderAfter = (time: number): number | undefined =>
    lab.products
      .flatMap(({ logs }) => logs.filter(({ msg }) => msg === 'leading'))
      .map((record) => Date.parse(String(record['time'])))
      .sort((a, b) => a - b)
      .find((began) => began > time);
  return ({ ipaddress, tags }) =>
    tags.size === 0 &&
    lost.some(({ ip, notedAt, lostAt }) => ip === ipaddress && lostAt < (nextLeaderAfter(notedAt) ?? 0) + TAKEOVER_MS);
}

async function linkTo(double: CloudStackDouble, over: AbortController): Promise<Link> {
  const proxy = await FaultProxy.start({
    target: new URL(double.url).origin,
    isWrite: ({ body }) => isWrite(new URLSearchParams(String(body)).get('command')),
  });
  const { secretKey } = double.keys;
  return {
    proxy,
    expireCredential() {
      double.keys.secretKey = randomUUID();
      return () => void (double.keys.secretKey = secretKey);
    },
    async restartServer() {
      const end = proxy.inject('reset');
      await pause(1000);
      end();
    },
    close() {
      over.abort();
      proxy.close();
      void double.stop();
    },
  };
}

/** An idle address, a load balancer of the Apache provider, and one of another tenant with our cluster's name. */
function addNeighbours(double: CloudStackDouble): string[] {
  const { cloud } = double;
  cloud.addVm('theirs');
  const [apache = '', namesake = ''] = [1, 2].map(() => {
    const metadata = { name: 'web-1', uid: randomUUID(), resourceVersion: '1' };
    return provisionAs('apache', double, { metadata, spec: { ports: [{ port: 80, nodePort: 30_080 }] } });
  });
  for (const rule of cloud.rulesOn(namesake)) {
    rule.description = `underkube cluster=${CLUSTER_NAME} tenant=${randomUUID()} service=default/web-1`;
  }
  return [double.acquire(), apache, namesake];
}

function describe(cloud: Cloud, ips: string[]): unknown {
  const onAddress = (ip: string) => {
    const address = cloud.address(ip);
    return [address, cloud.rulesOn(ip), cloud.firewall.all(({ ipaddressid }) => ipaddressid === address.id)];
  };
  return structuredClone([ips.map(onAddress), cloud.aclItems.all(({ reason }) => !reason)]);
}
