import ipaddr from 'ipaddr.js';
import { socketAddress, type Listener, type Routing } from './routing.ts';

/** With `option log-health-checks`, HAProxy logs each server's first check after a load, and every change. */
const VERDICT = /Health check for server nodes\/(\S+) .*status: \d+\/\d+ (UP|DOWN)/;

const PREAMBLE = `global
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

/** Proxies the TCP listeners, and checks the back ends of all of them. */
export function haproxyConfig({ listeners, healthPort, affinity }: Routing): string {
  const ids = serverIds(listeners.flatMap(({ backends }) => backends));
  const checks = [...ids.keys()].map(
    (ip) => `server ${ip} ${socketAddress(ip, healthPort)} check inter 1s fastinter 500ms rise 1 fall 2`,
  );
  const sections = [
    PREAMBLE,
    section('backend nodes', ['option httpchk GET /healthz', 'option log-health-checks', ...checks]),
    ...listeners.filter(({ protocol }) => protocol === 'TCP').map((listener) => listen(listener, affinity, ids)),
  ];
  return `${sections.join('\n\n')}\n`;
}

/** Whether each back end that a log speaks of passed its latest check. */
export function healthIn(log: string[]): Map<string, boolean> {
  const verdicts = log.map((line) => VERDICT.exec(line)).filter((match) => match !== null);
  return new Map(verdicts.map(([, ip = '', status]) => [ip, status === 'UP']));
}

/** The back ends that a configuration checks. A log also remembers those that have left. */
export function checkedIn(config: string): string[] {
  return [...config.matchAll(/^ +server (\S+) \S+ check /gm)].map(([, ip = '']) => ip);
}

function listen({ family, port, nodePort, allowed, backends }: Listener, affinity: boolean, ids: Map<string, number>) {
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

/** Clients are hashed onto server IDs, which by default are positions: one Node leaving would move everyone. */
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
