import { socketAddress, type Listener, type Routing } from './routing.ts';

const PREAMBLE = `daemon off;
pid /tmp/nginx.pid;
error_log stderr notice;
worker_rlimit_nofile 16384;
# A replaced worker has given up its sockets, so its sessions can neither hear nor answer.
worker_shutdown_timeout 1s;
events { worker_connections 16384; }
stream {
  error_log stderr crit;
  proxy_timeout 60s;
  proxy_buffer_size 64k;`;

/** Proxies the UDP listeners. nginx has no active checks, so it is given only back ends that HAProxy has not failed. */
export function nginxConfig({ listeners, affinity }: Routing, health: Map<string, boolean>): string {
  const blocks = listeners
    .filter(({ protocol }) => protocol === 'UDP')
    .flatMap((listener) => proxy(listener, affinity, health));
  return [PREAMBLE, ...blocks, '}\n'].join('\n');
}

function proxy(
  { family, port, nodePort, allowed, backends }: Listener,
  affinity: boolean,
  health: Map<string, boolean>,
) {
  const name = `${family}-${port}`;
  const servers = backends
    .filter((ip) => health.get(ip) !== false)
    .map((ip) => `server ${socketAddress(ip, nodePort)} max_fails=0;`);
  return [
    block(`upstream ${name}`, [
      // A reload forgets the sessions, and hashing sends each flow on to the Node that it had.
      `hash ${affinity ? '$remote_addr' : '$remote_addr:$remote_port'} consistent;`,
      // An upstream may not be empty.
      ...(servers.length > 0 ? servers : ['server 127.0.0.1:1 down;']),
    ]),
    block('server', [
      `listen ${socketAddress(family === 'IPv6' ? '::' : '0.0.0.0', port)} udp;`,
      ...(allowed ? [...allowed.map((range) => `allow ${range};`), 'deny all;'] : []),
      `proxy_pass ${name};`,
    ]),
  ];
}

function block(title: string, lines: string[]): string {
  return `  ${title} {\n    ${lines.join('\n    ')}\n  }`;
}
