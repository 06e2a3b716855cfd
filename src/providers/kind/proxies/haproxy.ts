import ipaddr from 'ipaddr.js';
import { socketAddress, type ProxyListener, type ProxyPlan } from './plan.ts';

/** With `option log-health-checks`, HAProxy logs each server's first check after a load, and every change. */
const HEALTH_CHECK_LINE = /Health check for server nodes\/(\S+) .*status: \d+\/\d+ (UP|DOWN)/;

const HAPROXY_PREAMBLE = `global
  # Left to itself, HAProxy sizes its tables by the descriptor limit, which some engines set to a billion.
  maxconn 4096
  no strict-limits
  nbthread 1
  max-spread-checks 1ms
  # HAProxy does not start without a listener, and a Service may have no TCP port.
  stats socket /tmp/haproxy.sock level user

defaults
  mode tcp
  timeout connect 2s
  timeout check 2s
  timeout client 24d
  timeout server 24d
  option tcpka
  retries 3
  option redispatch 1
  hash-type consistent`;

/** Writes a configuration that proxies the TCP listeners, and runs health checks on the back ends of both TCP and UDP listeners. */
export function haproxyConfig({ listeners, healthPort, affinity }: ProxyPlan): string {
  const ids = serverIds(listeners.flatMap(({ backends }) => backends));
  const checks = [...ids.keys()].map(
    (ip) => `server ${ip} ${socketAddress(ip, healthPort)} check inter 1s fastinter 500ms rise 1 fall 2`,
  );
  const sections = [
    HAPROXY_PREAMBLE,
    section('backend nodes', ['option httpchk GET /healthz', 'option log-health-checks', ...checks]),
    ...listeners.filter(({ protocol }) => protocol === 'TCP').map((listener) => listenSection(listener, affinity, ids)),
  ];
  return `${sections.join('\n\n')}\n`;
}

/** Reads from HAProxy's log whether each back end, by address, passed its latest health check. */
export function healthChecksIn(log: string[]): Map<string, boolean> {
  const matches = log.map((line) => HEALTH_CHECK_LINE.exec(line)).filter((match) => match !== null);
  return new Map(matches.map(([, ip = '', status]) => [ip, status === 'UP']));
}

/** Lists the back ends that a configuration checks. The log cannot tell us this, because it also names back ends that have left. */
export function checkedBackendsIn(config: string): string[] {
  return [...config.matchAll(/^ +server (\S+) \S+ check /gm)].map(([, ip = '']) => ip);
}

function listenSection(
  { family, port, nodePort, allowed, backends }: ProxyListener,
  affinity: boolean,
  ids: Map<string, number>,
) {
  const guard = allowed && [
    ...allowed.map((range) => `tcp-request connection accept if { src ${range} }`),
    'tcp-request connection reject',
  ];
  return section(`listen ${family}-${port}`, [
    family === 'IPv6' ? `bind [::]:${port} v6only` : `bind 0.0.0.0:${port}`,
    ...(guard ?? []),
    `balance ${affinity ? 'source' : 'roundrobin'}`,
    ...backends.map((ip) => `server ${ip} ${socketAddress(ip, nodePort)} id ${ids.get(ip)} track nodes/${ip}`),
  ]);
}

/**
 * Derives each server's ID from its address. HAProxy hashes clients onto server IDs, and by default numbers the servers by
 * position, so one Node leaving would move the clients of the other Nodes too.
 */
function serverIds(addresses: string[]): Map<string, number> {
  const ids = new Map<string, number>();
  const taken = new Set<number>();
  for (const ip of new Set(addresses)) {
    const bytes = Buffer.from(ipaddr.parse(ip).toByteArray());
    let id = bytes.readUInt16BE(bytes.length - 2) + (bytes.length === 4 ? 1 : 1 + 2 ** 16);
    while (taken.has(id)) id++;
    taken.add(id);
    ids.set(ip, id);
  }
  return ids;
}

function section(title: string, lines: string[]): string {
  return [title, ...lines].join('\n  ');
}
