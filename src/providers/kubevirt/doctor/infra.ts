import type { V1APIResourceList } from '@kubernetes/client-node';
import { hasCode } from '../../../kube/api-error.ts';
import { KubeClient } from '../../../kube/client.ts';
import type { Scope } from '../config/scope.ts';
import { Inventory } from '../infra/inventory.ts';

/** The infra cluster as `doctor` examines it. The inventory has been started. */
export interface Infra {
  client: KubeClient;
  scope: Scope;
  inventory: Inventory;
}

/** The names of the resources in an API group's version. Every user may ask for them. */
export async function servedResources(client: KubeClient, groupVersion: string): Promise<string[]> {
  try {
    const { resources } = await client.transport.send<V1APIResourceList>({
      method: 'GET',
      path: `/apis/${groupVersion}`,
    });
    return resources.map(({ name }) => name);
  } catch (error) {
    if (!hasCode(error, 404)) throw error;
    return [];
  }
}
