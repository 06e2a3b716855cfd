import type { StringMap } from '../../src/kube/objects.ts';
import { DEFAULT_POOLS } from '../allocator.ts';
import type { Random } from '../faults/random.ts';
import type { MachineOptions } from '../kubevirt.ts';
import type { ServiceOptions } from '../objects.ts';

/** The routing settings that the Go provider has. */
export const ROUTINGS = {
  default: {},
  enableEPSController: { enableEPSController: true },
  selectorless: { selectorless: true },
  'selectorless and enableEPSController': { selectorless: true, enableEPSController: true },
} satisfies Record<string, { selectorless?: true; enableEPSController?: true }>;

/** Requested addresses have a pool of their own, so that no other Service is given one first. */
export const POOLS = [...DEFAULT_POOLS, { name: 'requested', addresses: ['198.51.100.0/24'], autoAssign: false }];
export const HOSTS = ['host-1', 'host-2', 'host-3'];
export const DNS_ANNOTATION = 'external-dns.alpha.kubernetes.io/hostname';
export const RANGES_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';

/** Each lane has ten of the 86 node ports that Kubernetes hands out last. */
export const MAX_LANES = 8;

const ROUTING_NAMES = [
  'default',
  'enableEPSController',
  'selectorless',
  'selectorless and enableEPSController',
] as const;
const MULTUS_CIDR = '172.16.0.0/24';

export interface PlannedMachine {
  name: string;
  isWorker: boolean;
  options: MachineOptions & { addresses: [string, ...string[]]; host: string };
}

export interface PlannedService {
  name: string;
  options: ServiceOptions;
  /** The Node of each of its Pods. */
  podNodes: string[];
  /** An address that the Service may ask for, and no other Service does. */
  spareAddress: string;
}

export interface Scenario {
  routing: keyof typeof ROUTINGS;
  /** Whether both providers have the chart's grants too, or only those that the Go provider needs. */
  hasChartGrants: boolean;
  /** Whether the config lets the tenant's external-dns and sharing annotations through. */
  allowsAnnotations: boolean;
  /** The Go provider ignores the keys that are ours alone. */
  loadBalancer: { selectorless?: true; enableEPSController?: true; annotations?: object; endpointCIDRs?: string[] };
  machines: PlannedMachine[];
  services: PlannedService[];
}

/** A tenant that works under the Go provider. `lane` changes no choice, and keeps tenants that run at once apart. */
export function planScenario(random: Random, lane: number): Scenario {
  const routing = random.pick(['default', ...ROUTING_NAMES] as const);
  const [hasChartGrants, allowsAnnotations] = [random.chance(50), random.chance(50)];
  // A selector cannot reach a VM that has only a Multus network.
  const isMultus = 'selectorless' in ROUTINGS[routing] && random.chance(25);
  const loadBalancer = {
    ...ROUTINGS[routing],
    ...(allowsAnnotations && { annotations: { allow: ['*/allow-shared-ip', 'external-dns.alpha.kubernetes.io/*'] } }),
    ...(isMultus && { endpointCIDRs: [MULTUS_CIDR] }),
  };
  const machines = planMachines(random, isMultus);
  const services: PlannedService[] = [];
  for (let groups = random.between(2, 3); groups > 0; groups--) {
    services.push(...planGroup(random, lane, services.length, machines));
  }
  return { routing, hasChartGrants, allowsAnnotations, loadBalancer, machines, services };
}

function planMachines(random: Random, isMultus: boolean): PlannedMachine[] {
  const workers = random.between(2, 3);
  const isDualStack = !isMultus && random.chance(25);
  const binding = !isMultus && random.chance(50) ? 'masquerade' : 'bridge';
  const spec = {
    domain: { devices: { interfaces: [{ name: 'default', [binding]: {} }] } },
    networks: [{ name: 'default', ...(isMultus ? { multus: { networkName: 'vlan' } } : { pod: {} }) }],
  };
  return Array.from({ length: workers + (random.chance(30) ? 1 : 0) }, (_, index) => {
    const isWorker = index < workers;
    const ipv4 = `${isMultus ? '172.16' : '10.0'}.0.${index + 1}`;
    return {
      name: isWorker ? `worker-${index + 1}` : 'control-plane',
      isWorker,
      options: {
        addresses: isDualStack ? [ipv4, `fd00::${index + 1}`] : [ipv4],
        host: random.pick(HOSTS),
        labels: { 'cluster.x-k8s.io/role': isWorker ? 'worker' : 'control-plane' },
        spec,
      },
    };
  });
}

/** One Service, or two that ask to share an address. */
function planGroup(random: Random, lane: number, first: number, machines: PlannedMachine[]): PlannedService[] {
  const isShared = random.chance(40);
  const prefix = random.pick(['metallb.io', 'metallb.io', 'metallb.universe.tf']);
  const address = (index: number): string => `198.51.100.${lane * 30 + index + 1}`;
  const request = random.pick<ServiceOptions>([
    {},
    {},
    { loadBalancerIP: address(first) },
    { annotations: { [`${prefix}/loadBalancerIPs`]: address(first) } },
    { annotations: { [`${prefix}/address-pool`]: 'public' } },
  ]);
  const pickPolicy = (): string => random.pick(['Cluster', 'Local', 'Local']);
  const policy = pickPolicy();
  const pickPods = (): string[] => {
    const count = random.chance(10) ? 0 : random.between(1, machines.length - 1);
    return random.shuffle(machines.map(({ name }) => name)).slice(0, count);
  };
  const pods = pickPods();

  return (isShared ? ['TCP', 'UDP'] : [random.pick(['TCP', 'TCP', 'UDP'])]).map((protocol, offset) => {
    const index = first + offset;
    const name = `service-${index + 1}`;
    // Two policies can make the allocator refuse to share, which would leave a second request for one address unmet.
    const externalTrafficPolicy = Object.keys(request).length === 0 && random.chance(20) ? pickPolicy() : policy;
    const hasOwnPods = offset > 0 && random.chance(30);
    const options: ServiceOptions = {
      ...request,
      annotations: {
        ...request.annotations,
        ...(isShared && { [`${prefix}/allow-shared-ip`]: `lane-${lane}-key-${first}` }),
        ...planAnnotations(random, name),
      },
      selector: { app: hasOwnPods ? name : `service-${first + 1}` },
      ports: [{ name: 'main', port: 53, protocol }],
      externalTrafficPolicy,
      // The Go provider copies this port to the mirror, and fails for ever if the infra has given it to another.
      ...(externalTrafficPolicy === 'Local' && { healthCheckNodePort: 30_000 + lane * 10 + index }),
      ...(random.chance(20) && { loadBalancerSourceRanges: ['10.1.0.0/16'] }),
      ...(random.chance(15) && { externalIPs: [`203.0.113.${index + 1}`] }),
      ...(random.chance(15) && { ipFamilyPolicy: 'PreferDualStack' }),
      ...(random.chance(15) && { sessionAffinity: 'ClientIP' }),
    };
    return { name, options, podNodes: hasOwnPods ? pickPods() : [...pods], spareAddress: address(10 + index) };
  });
}

function planAnnotations(random: Random, name: string): StringMap {
  return {
    ...(random.chance(40) && { [DNS_ANNOTATION]: `${name}.example.com` }),
    ...(random.chance(40) && { 'example.com/tier': 'gold' }),
    ...(random.chance(10) && { 'service.beta.openshift.io/serving-cert-secret-name': name }),
    ...(random.chance(10) && { [RANGES_ANNOTATION]: '10.2.0.0/16' }),
    ...(random.chance(20) && { 'meta.helm.sh/release-name': name }),
  };
}
