import { loadBalancerName } from '../../../cloud/load-balancers.ts';
import { KnownError } from '../../../events/errors.ts';
import { isRunning, type Container } from '../engine/containers.ts';
import { healthChecksIn } from '../proxies/haproxy.ts';
import { nginxConfig } from '../proxies/nginx.ts';
import { PROXY_ROLE_LABEL, SHARED_NETWORK_LABEL, withRole } from '../proxies/ownership.ts';
import { hasUdp } from '../proxies/plan.ts';
import type { PortMapping } from '../proxies/published-ports.ts';
import { logOf } from '../proxies/runner.ts';
import { publisherRole, udpProxy } from '../proxies/specs.ts';
import { discardProxies, existingWithRole, type ProxyContext } from './context.ts';
import { ensureMainProxy } from './main-proxy.ts';
import { ensurePublisher } from './publisher.ts';

export interface EnsuredProxies {
  /** It is absent when no proxy runs, because the engine refuses the Service's `loadBalancerIP`. */
  main?: Container;
  mappings: PortMapping[];
  /** The failures of single steps. The other steps have been done in spite of them. */
  errors: unknown[];
}

/** Brings one load balancer's containers to what its Service asks: first the main proxy, then the UDP proxy and the publishers. */
export async function ensureProxies(context: ProxyContext): Promise<EnsuredProxies> {
  const { engine, plan, portsToPublish, existing } = context;
  const paused = existing.find(({ state }) => state === 'paused');
  if (paused) {
    const message = `The proxy ${paused.name} is paused, so nothing is changed. Run "docker unpause ${paused.name}".`;
    throw new KnownError({ reason: 'ProxyPaused', message });
  }
  const errors: unknown[] = [];
  const collect = (error: unknown): undefined => void errors.push(error);
  await discardUnwanted(context).catch(collect);

  const { main, refusal } = await ensureMainProxy(context);
  if (refusal) errors.push(refusal);
  if (!main) return { mappings: [], errors };
  const health = healthChecksIn(hasUdp(plan) ? await logOf(engine, main.id) : []);
  const [, ...mappings] = await Promise.all([
    ensureUdpProxy(context, main, health).catch(collect),
    ...portsToPublish.map((served) => ensurePublisher(context, main, served, health).catch(collect)),
  ]);
  return { main, mappings: mappings.filter((mapping) => mapping !== undefined), errors };
}

/** Removes the containers whose role the Service no longer needs. */
async function discardUnwanted(context: ProxyContext): Promise<void> {
  const { guard, service, plan, portsToPublish, existing } = context;
  const roles = new Set<string>(['main', ...(hasUdp(plan) ? ['udp'] : []), ...portsToPublish.map(publisherRole)]);
  const unwanted = existing.filter(({ labels }) => !roles.has(labels[PROXY_ROLE_LABEL] ?? ''));
  // If we publish no ports and a second underkube does, it makes its publishers again at once. So their removal is guarded.
  const publishers = portsToPublish.length > 0 ? [] : unwanted.filter(({ published }) => published.length > 0);
  const others = unwanted.filter((container) => !publishers.includes(container));
  await discardProxies(context, others);
  if (publishers.length === 0) return;
  await guard.write(loadBalancerName(service), 'the published ports', 'remove', () =>
    discardProxies(context, publishers),
  );
}

/** Runs nginx in the main proxy's network namespace. When the main proxy has restarted, nginx is in a dead one and is replaced. */
async function ensureUdpProxy(context: ProxyContext, main: Container, health: Map<string, boolean>): Promise<void> {
  const { engine, runner, template, plan, existing } = context;
  if (!hasUdp(plan)) return;
  const config = nginxConfig(plan, health);
  const networkId = `${main.id} ${await engine.startedAt(main.id)}`;
  const old = withRole(existing, 'udp');
  if (isRunning(old) && old.labels[SHARED_NETWORK_LABEL] === networkId) return runner.configure(old, 'nginx', config);
  await discardProxies(context, existingWithRole(context, 'udp'));
  await runner.launch(udpProxy(template, main.id, networkId), config);
}
