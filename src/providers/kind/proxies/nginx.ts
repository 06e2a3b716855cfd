import { socketAddress, type ProxyListener, type ProxyPlan } from './plan.ts';

const NGINX_PREAMBLE = `daemon off;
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

/** Writes a configuration that proxies the UDP listeners. nginx has no active health checks, so we leave out the back ends that fail HAProxy's. */
export function nginxConfig({ listeners, affinity }: ProxyPlan, health: Map<string, boolean>): string {
  const blocks = listeners
    .filter(({ protocol }) => protocol === 'UDP')
    .flatMap((listener) => udpBlocks(listener, affinity, health));
  return [NGINX_PREAMBLE, ...blocks, '}\n'].join('\n');
}

function udpBlocks(
  { family, port, nodePort, allowed, backends }: ProxyListener,
  affinity: boolean,
  health: Map<string, boolean>,
) {
  const name = `${family}-${port}`;
  const servers = backends
    .filter((ip) => health.get(ip) !== false)
    .map((ip) => `server ${socketAddress(ip, nodePort)} max_fails=0;`);
  return [
    block(`upstream ${name}`, [
      // nginx forgets its sessions when it reloads. Hashing sends each flow to the same Node as before.
      `hash ${affinity ? '$remote_addr' : '$remote_addr:$remote_port'} consistent;`,
      // nginx refuses an upstream with no server, so a placeholder stands in.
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
