import * as z from 'zod/mini';
import type { StringMap } from '../../../kube/objects.ts';
import { canonicalIp, type Family } from '../../../lib/ip.ts';

export type Addresses = Partial<Record<Family, string>>;

/** A container's attachment to one network. A container has addresses only while it runs. */
export interface NetworkAttachment {
  addresses: Addresses;
  gateway?: string;
}

export interface PublishedPort {
  port: number;
  protocol: string;
  hostIp: string;
  hostPort: number;
}

export interface Container {
  id: string;
  name: string;
  labels: StringMap;
  /** The engine's word for the state, such as `running`, `exited`, `created` or `paused`. */
  state: string;
  networks: Record<string, NetworkAttachment>;
  /** On Docker, this names the network that the container was created on. */
  networkMode: string;
  published: PublishedPort[];
}

/** The body of a request to create a container. */
export interface ContainerSpec {
  Image: string;
  Entrypoint: string[];
  Cmd: string[];
  User: string;
  StopSignal: string;
  Labels: StringMap;
  ExposedPorts?: Record<string, object>;
  HostConfig: {
    NetworkMode: string;
    CapDrop: string[];
    SecurityOpt: string[];
    LogConfig: { Type: string };
    Sysctls?: StringMap;
    PortBindings?: Record<string, { HostIp: string; HostPort: string }[]>;
  };
  NetworkingConfig?: {
    EndpointsConfig: Record<string, { IPAMConfig: { IPv4Address?: string; IPv6Address?: string } }>;
  };
}

const text = z.optional(z.string());
const ListedNetwork = z.object({ IPAddress: text, GlobalIPv6Address: text, Gateway: text });
const ListedPort = z.object({
  IP: text,
  PrivatePort: z.number(),
  PublicPort: z.optional(z.number()),
  Type: z.string(),
});
const ContainerListing = z.array(
  z.object({
    Id: z.string(),
    Names: z.nullish(z.array(z.string())),
    Labels: z.nullish(z.record(z.string(), z.string())),
    State: z.string(),
    Ports: z.nullish(z.array(ListedPort)),
    HostConfig: z.nullish(z.object({ NetworkMode: text })),
    NetworkSettings: z.nullish(z.object({ Networks: z.nullish(z.record(z.string(), ListedNetwork)) })),
  }),
);

/** Reads the engine's list of containers, and sorts it by name. A malformed reply throws, so it is never taken for an empty list. */
export function parseListing(listing: unknown): Container[] {
  const { data } = ContainerListing.safeParse(listing);
  if (!data) throw new Error('the engine sent a list of containers that cannot be read');
  const containers = data.map(({ Id, Names, Labels, State, Ports, HostConfig, NetworkSettings }) => ({
    id: Id,
    name: Names?.[0]?.replace(/^\//, '') ?? Id,
    labels: Labels ?? {},
    state: State,
    networks: Object.fromEntries(
      Object.entries(NetworkSettings?.Networks ?? {}).map(([name, network]) => [name, attachmentOf(network)]),
    ),
    networkMode: HostConfig?.NetworkMode ?? '',
    published: (Ports ?? []).flatMap(({ IP = '', PrivatePort, PublicPort, Type }) =>
      PublicPort ? [{ port: PrivatePort, protocol: Type, hostIp: IP, hostPort: PublicPort }] : [],
    ),
  }));
  return containers.sort((a, b) => a.name.localeCompare(b.name, 'en'));
}

function attachmentOf({
  IPAddress = '',
  GlobalIPv6Address = '',
  Gateway = '',
}: z.infer<typeof ListedNetwork>): NetworkAttachment {
  const IPv4 = canonicalIp(IPAddress);
  const IPv6 = canonicalIp(GlobalIPv6Address);
  return { addresses: { ...(IPv4 && { IPv4 }), ...(IPv6 && { IPv6 }) }, gateway: canonicalIp(Gateway) };
}

export function isRunning(container: Container | undefined): container is Container & { state: 'running' } {
  return container?.state === 'running';
}
