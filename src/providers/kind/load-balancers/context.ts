import type { Service } from '../../../kube/objects.ts';
import type { WriteGuard } from '../../../safety/write-guard.ts';
import { EngineError } from '../engine/connection.ts';
import type { Container } from '../engine/containers.ts';
import type { Engine } from '../engine/engine.ts';
import type { HostPorts } from '../proxies/host-ports.ts';
import { PROXY_ROLE_LABEL, removeProxies, type ProxyRole } from '../proxies/ownership.ts';
import type { ProxyPlan, ServedPort } from '../proxies/plan.ts';
import type { ProxyRunner } from '../proxies/runner.ts';
import type { ProxySpec, ProxyTemplate } from '../proxies/specs.ts';

/** What the steps of one reconcile of one Service's proxies share. */
export interface ProxyContext {
  engine: Engine;
  runner: ProxyRunner;
  hostPorts: HostPorts;
  /** Slows our writes when a second underkube on the same engine keeps undoing them. */
  guard: WriteGuard;
  service: Service;
  template: ProxyTemplate;
  plan: ProxyPlan;
  /** The Service's ports that should be published on the engine's host. */
  portsToPublish: ServedPort[];
  /** The load balancer's containers, as they were listed when the reconcile began. */
  existing: Container[];
}

export function existingWithRole({ existing }: ProxyContext, role: ProxyRole): Container[] {
  return existing.filter(({ labels }) => labels[PROXY_ROLE_LABEL] === role);
}

export function discardProxies({ engine, runner }: ProxyContext, containers: Container[]): Promise<void> {
  runner.forget(containers);
  return removeProxies(engine, containers);
}

/** The Engine API has no error codes for a refused address or port, so we know such a refusal only by its wording. */
export function isEngineRefusal(error: unknown, wording: RegExp): error is EngineError {
  return error instanceof EngineError && wording.test(error.message);
}

/**
 * Launches the first choice that the engine does not refuse with this wording. Any other error is thrown at once, because
 * it may be temporary, and so must not cost the Service its preferred address or port.
 */
export async function launchFirstGranted(
  { runner }: ProxyContext,
  choices: ProxySpec[],
  config: string,
  wording: RegExp,
): Promise<Container> {
  let refusal: unknown;
  for (const proxy of choices) {
    try {
      return await runner.launch(proxy, config);
    } catch (error) {
      if (!isEngineRefusal(error, wording)) throw error;
      refusal = error;
    }
  }
  throw refusal;
}
