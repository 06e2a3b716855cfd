import type { Service } from '../../../kube/objects.ts';
import { canonicalIp, familyOf } from '../../../lib/ip.ts';
import { KnownError } from '../../../events/errors.ts';
import { EngineError } from '../engine/connection.ts';
import { isRunning, type Addresses, type Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import { addressesOf } from '../machines/node-containers.ts';
import { haproxyConfig, healthIn } from '../proxies/haproxy.ts';
import type { HostPorts } from '../proxies/host-ports.ts';
import { nginxConfig } from '../proxies/nginx.ts';
import { JOINED_LABEL, removeProxies, ROLE_LABEL, withRole, type Role } from '../proxies/ownership.ts';
import { formerHostPort, publisherRouting, type Mapping } from '../proxies/published-ports.ts';
import { requestedAddress, type Routing, type ServedPort } from '../proxies/routing.ts';
import { logOf, type Runner } from '../proxies/runner.ts';
import { mainProxy, publisher, publisherRole, udpProxy, type Proxy, type Site } from '../proxies/specs.ts';

export interface Pass {
  engine: Engine;
  runner: Runner;
  hostPorts: HostPorts;
  site: Site;
  service: Service;
  routing: Routing;
  ranges: string[];
  /** Runs a write that a second underkube may be undoing, unless it has been needed too often. */
  guarded: (change: unknown, write: () => Promise<void>) => Promise<void>;
  /** The ports to publish on this machine. */
  published: ServedPort[];
  /** The load balancer's containers as they were found. */
  found: Container[];
}

export interface Converged {
  main: Container;
  mappings: Mapping[];
  /** What went wrong beside the main proxy, which serves all the same. */
  failures: unknown[];
}

/** How Docker and Podman word these. Any other error may pass, and is no reason to settle for a second choice. */
const ADDRESS_REFUSAL = /address|subnet|IPAM/i;
const PORT_REFUSAL = /\bports?\b|\bbind: /i;

const isRefusal = (error: unknown, wording: RegExp): error is EngineError =>
  error instanceof EngineError && wording.test(error.message);

export const hasUdp = ({ listeners }: Routing): boolean => listeners.some(({ protocol }) => protocol === 'UDP');

/** Brings one load balancer's containers to what its Service asks. Only a new `loadBalancerIP` replaces a running proxy. */
export async function converge(pass: Pass): Promise<Converged> {
  const { engine, routing, published, found } = pass;
  const roles = new Set<string>(['main', ...(hasUdp(routing) ? ['udp'] : []), ...published.map(publisherRole)]);
  const unwanted = found.filter(({ labels }) => !roles.has(labels[ROLE_LABEL] ?? ''));
  const paused = found.find(({ state }) => state === 'paused');
  if (paused) {
    const message = `The proxy ${paused.name} is paused, so nothing is changed. Run "docker unpause ${paused.name}".`;
    throw new KnownError({ reason: 'ProxyPaused', message });
  }
  const failures: unknown[] = [];
  const note = (error: unknown): undefined => void failures.push(error);
  // A second underkube that does publish ports would make them again at once.
  const publishers = published.length > 0 ? [] : unwanted.filter((container) => container.published.length > 0);
  if (publishers.length > 0) await pass.guarded('publishers', () => discard(pass, publishers)).catch(note);
  await discard(
    pass,
    unwanted.filter((container) => !publishers.includes(container)),
  );

  const { main, refusal } = await ensureMain(pass);
  const health = healthIn(hasUdp(routing) ? await logOf(engine, main.id) : []);
  if (refusal) note(refusal);
  const [, ...mappings] = await Promise.all([
    ensureUdp(pass, main, health).catch(note),
    ...published.map((served) => ensurePublisher(pass, main, served, health).catch(note)),
  ]);
  return { main, mappings: mappings.filter((mapping) => mapping !== undefined), failures };
}

/** `refusal` says why the proxy is still at its old address. */
async function ensureMain(pass: Pass): Promise<{ main: Container; refusal?: KnownError }> {
  const { runner, site, service, routing, found } = pass;
  const config = haproxyConfig(routing);
  const requested = requestedAddress(service);
  const [ip] = Object.values(requested);
  const old = withRole(found, 'main');

  if (isRunning(old)) {
    const isPlaced = !ip || addressesOf(old, site.network)[familyOf(ip)] === ip;
    const refusal = isPlaced ? undefined : await tryAddress(pass, ip);
    if (isPlaced || refusal) {
      await runner.configure(old, 'haproxy', config);
      return { main: old, refusal };
    }
  }
  if (old) await discard(pass, [old, ...having(pass, 'udp')]);
  const proxies = addressChoices(formerAddresses(service), requested).map((addresses) => mainProxy(site, addresses));
  try {
    return { main: await launchFirst(runner, proxies, config, ADDRESS_REFUSAL) };
  } catch (error) {
    throw ip && isRefusal(error, ADDRESS_REFUSAL) ? addressRefused(ip, site.network, error) : error;
  }
}

/** A proxy that is made again asks for as many of its former addresses as it can get, and insists on a requested one. */
export function addressChoices({ IPv4, IPv6 }: Addresses, requested: Addresses): Addresses[] {
  const choices = [{ IPv4, IPv6 }, { IPv4 }, { IPv6 }, {}].map((kept): Addresses => ({ ...kept, ...requested }));
  return [...new Map(choices.map((choice) => [`${choice.IPv4} ${choice.IPv6}`, choice])).values()];
}

/** Finds out whether the engine grants an address, before the one that works is given up for it. */
async function tryAddress(pass: Pass, ip: string): Promise<KnownError | undefined> {
  const { runner, site, routing } = pass;
  const trial = mainProxy(site, { [familyOf(ip)]: ip }, 'trial');
  try {
    await discard(pass, [await runner.launch(trial, haproxyConfig({ ...routing, listeners: [] }))]);
    return undefined;
  } catch (error) {
    if (isRefusal(error, ADDRESS_REFUSAL)) return addressRefused(ip, site.network, error);
    throw error;
  }
}

async function ensureUdp(pass: Pass, main: Container, health: Map<string, boolean>): Promise<void> {
  const { engine, runner, site, routing, found } = pass;
  if (!hasUdp(routing)) return;
  const config = nginxConfig(routing, health);
  const run = `${main.id} ${await engine.startedAt(main.id)}`;
  const old = withRole(found, 'udp');
  if (isRunning(old) && old.labels[JOINED_LABEL] === run) return runner.configure(old, 'nginx', config);
  await discard(pass, having(pass, 'udp'));
  await runner.launch(udpProxy(site, main.id, run), config);
}

async function ensurePublisher(
  pass: Pass,
  main: Container,
  served: ServedPort,
  health: Map<string, boolean>,
): Promise<Mapping> {
  const { runner, hostPorts, site, service, found } = pass;
  const routing = publisherRouting(pass.routing, served, pass.ranges, main.networks[site.network]?.gateway);
  const onAnyPort = publisher(site, served);
  const config = onAnyPort.program === 'haproxy' ? haproxyConfig(routing) : nginxConfig(routing, health);
  let container = withRole(found, publisherRole(served));
  if (isRunning(container)) {
    await runner.configure(container, onAnyPort.program, config);
  } else {
    await discard(pass, having(pass, publisherRole(served)));
    // One that was only stopped, as by a reboot, goes back to the port that it had.
    const hostPort = (container && formerHostPort(service, served)) ?? served.port;
    container = await hostPorts.take(served.protocol, hostPort, (isHeld) =>
      launchFirst(runner, [...(isHeld ? [] : [publisher(site, served, hostPort)]), onAnyPort], config, PORT_REFUSAL),
    );
  }
  const [binding] = container.published;
  if (!binding) throw new Error(`the engine shows no published port for ${container.name}`);
  return { ...served, hostPort: binding.hostPort };
}

/** Runs the first of these that the engine does not refuse. */
async function launchFirst(runner: Runner, choices: Proxy[], config: string, wording: RegExp): Promise<Container> {
  let refusal: unknown;
  for (const proxy of choices) {
    try {
      return await runner.launch(proxy, config);
    } catch (error) {
      if (!isRefusal(error, wording)) throw error;
      refusal = error;
    }
  }
  throw refusal;
}

function having({ found }: Pass, role: Role): Container[] {
  return found.filter(({ labels }) => labels[ROLE_LABEL] === role);
}

function discard({ engine, runner }: Pass, containers: Container[]): Promise<void> {
  runner.forget(containers);
  return removeProxies(engine, containers);
}

/** The addresses that a Service shows. */
export function formerAddresses({ status }: Service): Addresses {
  const ips = (status?.loadBalancer?.ingress ?? []).flatMap(({ ip }) => canonicalIp(ip ?? '') ?? []);
  return Object.fromEntries(ips.map((ip) => [familyOf(ip), ip]));
}

function addressRefused(ip: string, network: string, error: EngineError): KnownError {
  const fix = error.message.includes('user configured subnets')
    ? `Before making any cluster, make the network yourself with "docker network create --subnet=CIDR ${network}".`
    : `Choose a free address of the network "${network}".`;
  // Podman names the container, which is a new one at each attempt.
  const complaint = error.message.replaceAll(/ ?\b[0-9a-f]{64}\b/g, '');
  const message = `The engine does not grant the loadBalancerIP ${ip}: ${complaint}. ${fix}`;
  return new KnownError({ reason: 'RequestedAddressUnavailable', message }, { cause: error });
}
