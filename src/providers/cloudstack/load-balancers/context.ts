import type { Logger } from '../../../telemetry/log.ts';
import { AddressAllocator } from '../addresses/allocator.ts';
import { CloudStackApi } from '../client/api.ts';
import type { Connection, Lifetime } from '../client/connection.ts';
import { ServerInfoCache } from '../client/server-info.ts';
import type { Inventory } from '../machines/inventory.ts';

/** What all of one cluster's load balancers share. */
export interface CloudStackContext {
  /** The cluster's name. */
  cluster: string;
  connection: Connection;
  inventory: Inventory;
  log: Logger;
  api: CloudStackApi;
  allocator: AddressAllocator;
  serverInfo: ServerInfoCache;
}

/** A leader passes `lifetime`, so that the context sends no request after its leadership has ended. */
export function createContext(
  { cluster, connection, inventory, log }: Pick<CloudStackContext, 'cluster' | 'connection' | 'inventory' | 'log'>,
  lifetime?: Lifetime,
): CloudStackContext {
  const api = new CloudStackApi(connection, lifetime);
  const [allocator, serverInfo] = [new AddressAllocator(api), new ServerInfoCache(api)];
  return { cluster, connection, inventory, log, api, allocator, serverInfo };
}
