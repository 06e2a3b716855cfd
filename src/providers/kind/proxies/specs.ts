import type { Addresses, ContainerSpec } from '../engine/containers.ts';
import type { ProxyImages, ProgramName } from '../config.ts';
import { SHARED_NETWORK_LABEL, PROXY_ROLE_LABEL, type ProxyMetadata, type ProxyRole } from './ownership.ts';
import type { ServedPort } from './plan.ts';

export const CONFIG_PATH = '/etc/underkube.conf';
export const LOOPBACK = '127.0.0.1';

/** Each program's arguments, the signal that makes it reload, and the text that it logs once it has loaded its configuration. */
export const PROGRAMS = {
  haproxy: { args: ['-W', '-db', '-f', CONFIG_PATH], reload: 'SIGUSR2', loaded: 'Loading success' },
  nginx: { args: ['-e', 'stderr', '-c', CONFIG_PATH], reload: 'SIGHUP', loaded: 'start worker processes' },
};

/** A proxy container to create. */
export interface ProxySpec {
  name: string;
  program: ProgramName;
  spec: ContainerSpec;
}

/** What the containers of one load balancer are made from. */
export interface ProxyTemplate {
  metadata: ProxyMetadata;
  images: ProxyImages;
  network: string;
}

/** Describes the container that holds the load balancer's addresses. The engine chooses the address of a family that is not given. */
export function mainProxy(
  template: ProxyTemplate,
  { IPv4, IPv6 }: Addresses,
  role: 'main' | 'trial' = 'main',
): ProxySpec {
  const proxy = onNetwork(template, role, 'haproxy');
  if (IPv4 || IPv6) {
    const IPAMConfig = { IPv4Address: IPv4, IPv6Address: IPv6 };
    proxy.spec.NetworkingConfig = { EndpointsConfig: { [template.network]: { IPAMConfig } } };
  }
  return proxy;
}

/** `networkId` identifies the main proxy's current network namespace. A container gets a new one each time that it starts. */
export function udpProxy(template: ProxyTemplate, mainId: string, networkId: string): ProxySpec {
  const proxy = unprivileged(template, 'udp', 'nginx', `container:${mainId}`);
  proxy.spec.Labels[SHARED_NETWORK_LABEL] = networkId;
  return proxy;
}

export function publisherRole({ protocol, port }: ServedPort): ProxyRole {
  return `${protocol === 'TCP' ? 'tcp' : 'udp'}-${port}`;
}

/** Describes the container that publishes one port on the engine's host. Without `hostPort`, the engine chooses a free port. */
export function publisher(template: ProxyTemplate, served: ServedPort, hostPort?: number): ProxySpec {
  const proxy = onNetwork(template, publisherRole(served), served.protocol === 'TCP' ? 'haproxy' : 'nginx');
  const port = `${served.port}/${served.protocol.toLowerCase()}`;
  proxy.spec.ExposedPorts = { [port]: {} };
  proxy.spec.HostConfig.PortBindings = { [port]: [{ HostIp: LOOPBACK, HostPort: String(hostPort ?? '') }] };
  return proxy;
}

function onNetwork(template: ProxyTemplate, role: ProxyRole, program: ProgramName): ProxySpec {
  const proxy = unprivileged(template, role, program, template.network);
  // This sysctl lets the proxy bind low ports without a capability. It applies only to the container's own network namespace.
  proxy.spec.HostConfig.Sysctls = { 'net.ipv4.ip_unprivileged_port_start': '0' };
  return proxy;
}

function unprivileged(
  { metadata, images }: ProxyTemplate,
  role: ProxyRole,
  program: ProgramName,
  networkMode: string,
): ProxySpec {
  return {
    name: role === 'main' ? metadata.name : `${metadata.name}-${role}`,
    program,
    spec: {
      Image: images[program],
      Entrypoint: [program],
      Cmd: PROGRAMS[program].args,
      User: '65534:65534',
      // Podman sends the stop signal before it removes a container, and the images' own stop signals wait for every connection to end.
      StopSignal: 'SIGTERM',
      Labels: { ...metadata.labels, [PROXY_ROLE_LABEL]: role },
      HostConfig: {
        NetworkMode: networkMode,
        CapDrop: ['ALL'],
        SecurityOpt: ['no-new-privileges'],
        // We read the log, which the engine's default driver may not allow.
        LogConfig: { Type: 'json-file' },
      },
    },
  };
}
