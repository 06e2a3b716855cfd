import { TerminalError } from '../../../events/errors.ts';
import { familyOf } from '../../../lib/ip.ts';
import type { EngineError } from '../engine/connection.ts';
import { isRunning, type Addresses, type Container } from '../engine/containers.ts';
import { containerAddresses } from '../machines/node-containers.ts';
import { haproxyConfig } from '../proxies/haproxy.ts';
import { withRole } from '../proxies/ownership.ts';
import { requestedAddress } from '../proxies/plan.ts';
import { mainProxy } from '../proxies/specs.ts';
import { discardProxies, existingWithRole, isEngineRefusal, launchFirstGranted, type ProxyContext } from './context.ts';
import { addressesInStatus } from './status.ts';

/** How Docker and Podman word their refusal of an address. */
const ADDRESS_REFUSAL = /address|subnet|IPAM/i;

/** The engine does not grant a Service's `loadBalancerIP`. The address is outside the network, or another container has it. */
export class AddressRefusedError extends TerminalError {
  constructor(ip: string, network: string, cause: EngineError) {
    const fix = cause.message.includes('user configured subnets')
      ? `Before making any cluster, make the network yourself with "docker network create --subnet=CIDR ${network}".`
      : `Choose a free address of the network "${network}".`;
    // Podman's words include the ID of the trial container. We leave it out, or each attempt would make a new Event.
    const complaint = cause.message.replaceAll(/ ?\b[0-9a-f]{64}\b/g, '');
    const message = `The engine does not grant the loadBalancerIP ${ip}: ${complaint}. ${fix}`;
    super({ reason: 'RequestedAddressUnavailable', message }, { cause });
  }
}

/**
 * Runs the proxy that holds the load balancer's addresses. A running proxy is replaced only when the engine grants a new
 * `loadBalancerIP`. After a `refusal`, `main` is the proxy that goes on serving at its old address, if there is one.
 */
export async function ensureMainProxy(
  context: ProxyContext,
): Promise<{ main?: Container; refusal?: AddressRefusedError }> {
  const { runner, template, service, plan, existing } = context;
  const config = haproxyConfig(plan);
  const old = withRole(existing, 'main');
  const running = isRunning(old) ? old : undefined;
  const ip = requestedAddress(service);
  const needsAddress = ip && !(running && containerAddresses(running, template.network)[familyOf(ip)] === ip);
  const discardOld = (): Promise<void> =>
    discardProxies(context, [...existingWithRole(context, 'main'), ...existingWithRole(context, 'udp')]);

  // A stopped proxy is removed before the trial, in case the engine still reserves the requested address for it.
  if (old && !running) await discardOld();
  const refusal = needsAddress ? await tryAddress(context, ip) : undefined;
  if (running && (!needsAddress || refusal)) {
    await runner.configure(running, 'haproxy', config);
    return { main: running, refusal };
  }
  if (refusal) return { refusal };
  if (running) await discardOld();
  const choices = addressChoices(addressesInStatus(service), ip ? { [familyOf(ip)]: ip } : {});
  const proxies = choices.map((addresses) => mainProxy(template, addresses));
  return { main: await launchFirstGranted(context, proxies, config, ADDRESS_REFUSAL) };
}

/** Lists the addresses that a new proxy asks for, best first. Each choice has the requested address, and fewer of the former ones. */
export function addressChoices({ IPv4, IPv6 }: Addresses, requested: Addresses): Addresses[] {
  const choices = [{ IPv4, IPv6 }, { IPv4 }, { IPv6 }, {}].map((kept): Addresses => ({ ...kept, ...requested }));
  return [...new Map(choices.map((choice) => [`${choice.IPv4} ${choice.IPv6}`, choice])).values()];
}

/**
 * Asks the engine for an address with a trial container. A working proxy is thus never given up for an address that cannot be
 * had, and the engine events of a refused attempt have the role `trial`, by which ReconcileTriggers knows to ignore them.
 */
async function tryAddress(context: ProxyContext, ip: string): Promise<AddressRefusedError | undefined> {
  const { runner, template, plan } = context;
  const trial = mainProxy(template, { [familyOf(ip)]: ip }, 'trial');
  try {
    await discardProxies(context, [await runner.launch(trial, haproxyConfig({ ...plan, listeners: [] }))]);
    return undefined;
  } catch (error) {
    if (isEngineRefusal(error, ADDRESS_REFUSAL)) return new AddressRefusedError(ip, template.network, error);
    throw error;
  }
}
