import type { Cloud, Controllers } from '../cloud/provider.ts';

/** The controllers that run for a tenant: those that `--controllers` asks for, less those that its cloud config turns off. */
export function enabledControllers(asked: Controllers, { disabled }: Pick<Cloud, 'disabled'>): Controllers {
  return {
    nodes: asked.nodes && !disabled?.nodes,
    nodeLifecycle: asked.nodeLifecycle && !disabled?.nodeLifecycle,
    services: asked.services && !disabled?.services,
  };
}

/** Whether either of the controllers that look up a Node's machine runs. */
export function managesNodes({ nodes, nodeLifecycle }: Controllers): boolean {
  return nodes || nodeLifecycle;
}
