import type { Addresses, ContainerSpec } from '../engine/containers.ts';
import type { Images, ProgramName } from '../config.ts';
import { JOINED_LABEL, ROLE_LABEL, type Owner, type Role } from './ownership.ts';
import type { ServedPort } from './routing.ts';

export const CONFIG_PATH = '/etc/underkube.conf';
export const LOOPBACK = '127.0.0.1';

/** How each proxy is run, told to load its configuration again, and heard to have done so. */
export const PROGRAMS = {
  haproxy: { args: ['-W', '-db', '-f', CONFIG_PATH], reload: 'SIGUSR2', loaded: 'Loading success' },
  nginx: { args: ['-e', 'stderr', '-c', CONFIG_PATH], reload: 'SIGHUP', loaded: 'start worker processes' },
};

/** A container to make. */
export interface Proxy {
  name: string;
  program: ProgramName;
  spec: ContainerSpec;
}

/** What the containers of one load balancer are made from. */
export interface Site {
  owner: Owner;
  images: Images;
  network: string;
}

/** The container that holds the address. The engine chooses one for each family that `addresses` leaves out. */
export function mainProxy(site: Site, { IPv4, IPv6 }: Addresses, role: 'main' | 'trial' = 'main'): Proxy {
  const proxy = onNetwork(site, role, 'haproxy');
  if (IPv4 || IPv6) {
    const IPAMConfig = { IPv4Address: IPv4, IPv6Address: IPv6 };
    proxy.spec.NetworkingConfig = { EndpointsConfig: { [site.network]: { IPAMConfig } } };
  }
  return proxy;
}

/** `run` names the present run of the container `mainId`, which gets a new network each time that it starts. */
export function udpProxy(site: Site, mainId: string, run: string): Proxy {
  const proxy = unprivileged(site, 'udp', 'nginx', `container:${mainId}`);
  proxy.spec.Labels[JOINED_LABEL] = run;
  return proxy;
}

export function publisherRole({ protocol, port }: ServedPort): Role {
  return `${protocol === 'TCP' ? 'tcp' : 'udp'}-${port}`;
}

/** Without `hostPort`, the engine chooses a free one. */
export function publisher(site: Site, served: ServedPort, hostPort?: number): Proxy {
  const proxy = onNetwork(site, publisherRole(served), served.protocol === 'TCP' ? 'haproxy' : 'nginx');
  const port = `${served.port}/${served.protocol.toLowerCase()}`;
  proxy.spec.ExposedPorts = { [port]: {} };
  proxy.spec.HostConfig.PortBindings = { [port]: [{ HostIp: LOOPBACK, HostPort: String(hostPort ?? '') }] };
  return proxy;
}

function onNetwork(site: Site, role: Role, program: ProgramName): Proxy {
  const proxy = unprivileged(site, role, program, site.network);
  // It holds for this container's network alone, and stands in for the capability to bind low ports.
  proxy.spec.HostConfig.Sysctls = { 'net.ipv4.ip_unprivileged_port_start': '0' };
  return proxy;
}

function unprivileged({ owner, images }: Site, role: Role, program: ProgramName, networkMode: string): Proxy {
  return {
    name: role === 'main' ? owner.name : `${owner.name}-${role}`,
    program,
    spec: {
      Image: images[program],
      Entrypoint: [program],
      Cmd: PROGRAMS[program].args,
      User: '65534:65534',
      // The images' own signals wait for every connection to end, and Podman sends one before it removes.
      StopSignal: 'SIGTERM',
      Labels: { ...owner.labels, [ROLE_LABEL]: role },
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
