import { sourceRangesOf } from '../../../plans/source-ranges.ts';
import { isRunning, type Container } from '../engine/containers.ts';
import { haproxyConfig } from '../proxies/haproxy.ts';
import { nginxConfig } from '../proxies/nginx.ts';
import { withRole } from '../proxies/ownership.ts';
import type { ServedPort } from '../proxies/plan.ts';
import { formerHostPort, planPublisher, type PortMapping } from '../proxies/published-ports.ts';
import { publisher, publisherRole } from '../proxies/specs.ts';
import { discardProxies, existingWithRole, launchFirstGranted, type ProxyContext } from './context.ts';

/** How Docker and Podman word their refusal of a host port. */
const PORT_REFUSAL = /\bports?\b|\bbind: /i;

/** Runs the proxy that publishes one port on the engine's host, under the Service's own port number if that is free. */
export async function ensurePublisher(
  context: ProxyContext,
  main: Container,
  served: ServedPort,
  health: Map<string, boolean>,
): Promise<PortMapping> {
  const { runner, hostPorts, template, service, existing } = context;
  const { ranges } = sourceRangesOf(service);
  const plan = planPublisher(context.plan, served, ranges, main.networks[template.network]?.gateway);
  const onAnyPort = publisher(template, served);
  const config = onAnyPort.program === 'haproxy' ? haproxyConfig(plan) : nginxConfig(plan, health);
  let container = withRole(existing, publisherRole(served));
  if (isRunning(container)) {
    await runner.configure(container, onAnyPort.program, config);
  } else {
    await discardProxies(context, existingWithRole(context, publisherRole(served)));
    // A publisher that was stopped, for example by a reboot, asks for the host port that it had before.
    const hostPort = (container && formerHostPort(service, served)) ?? served.port;
    container = await hostPorts.take(served.protocol, hostPort, (isHeld) => {
      const choices = isHeld ? [onAnyPort] : [publisher(template, served, hostPort), onAnyPort];
      return launchFirstGranted(context, choices, config, PORT_REFUSAL);
    });
  }
  const [binding] = container.published;
  if (!binding) throw new Error(`the engine shows no published port for ${container.name}`);
  return { ...served, hostPort: binding.hostPort };
}
