import { isIP } from 'node:net';
import { getCiphers, type SecureVersion } from 'node:tls';
import type { Controllers } from '../../cloud/provider.ts';

// Each export is the part of a Flag that describes its type. The flag table spreads it into each flag of that type.

function expect(ok: boolean, what: string): asserts ok {
  if (!ok) throw new Error(`expected ${what}`);
}

export const boolean = {
  parse(text: string): boolean {
    expect(/^(1|t|true|0|f|false)$/i.test(text), 'true or false');
    return /^[1t]/i.test(text);
  },
};

/** An empty value is the same as none, as in Go. */
export const text = (value: string) => ({ value, parse: (given: string): string | undefined => given || undefined });

export const list = (value: string) => ({
  value,
  isList: true,
  parse: (given: string): string[] => given.split(',').flatMap((item) => item.trim() || []),
});

export const oneOf = <T extends string>(...choices: T[]) => ({
  value: choices.join('|'),
  parse(given: string): T {
    const choice = choices.find((one) => one === given);
    expect(choice !== undefined, `one of ${choices.join(', ')}`);
    return choice;
  },
});

export const integer = (value: string, min: number, max: number) => ({
  value,
  parse(given: string): number {
    expect(/^\d+$/.test(given) && Number(given) >= min && Number(given) <= max, `a whole number from ${min} to ${max}`);
    return Number(given);
  },
});

export const port = integer('PORT', 0, 65_535);

export const number = {
  value: 'N',
  parse(given: string): number {
    expect(given.trim() !== '' && Number.isFinite(Number(given)), 'a number');
    return Number(given);
  },
};

export const ip = {
  value: 'IP',
  parse(given: string): string {
    expect(isIP(given) !== 0, 'an IP address');
    return given;
  },
};

const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 3.6e6 };
const DURATION_PART = /(\d+(?:\.\d*)?|\.\d+)(ns|us|\u00b5s|ms|s|m|h)/g;
/** Node's timers hold a little under 25 days. */
const MAX_DURATION_MS = 24 * 24 * 3.6e6;

/** Go's durations, in milliseconds. */
export const duration = ({ allowZero = false } = {}) => ({
  value: 'DURATION',
  parse(given: string): number {
    expect(
      given === '0' || (given !== '' && given.replace(DURATION_PART, '') === ''),
      'a duration such as 15s or 1h30m',
    );
    let ms = 0;
    for (const [, amount, unit = ''] of given.matchAll(DURATION_PART)) ms += Number(amount) * (UNIT_MS[unit] ?? 0);
    expect((allowZero || ms >= 1) && ms <= MAX_DURATION_MS, `a duration from ${allowZero ? 0 : '1ms'} to 576h`);
    return ms;
  },
});

export const tlsVersion = {
  value: 'VERSION',
  /** Versions below 1.2 are accepted, and mean 1.2. */
  parse(given: string): SecureVersion {
    expect(/^(VersionTLS1[0-3])?$/.test(given), 'VersionTLS12 or VersionTLS13');
    return given === 'VersionTLS13' ? 'TLSv1.3' : 'TLSv1.2';
  },
};

export const cipherSuites = {
  value: 'NAMES',
  isList: true,
  /** Converts IANA's names of cipher suites to OpenSSL's. As in Go, the list does not restrict TLS 1.3. */
  parse(given: string): string | undefined {
    const names = list('').parse(given);
    expect(
      names.every((name) => /^TLS_(AES|CHACHA20|(ECDHE_)?(RSA|ECDSA)_WITH)_[A-Z0-9_]+$/.test(name)),
      'IANA names of cipher suites',
    );
    const older = names.filter((name) => name.includes('_WITH_')).map(opensslName);
    const available = older.filter((name) => getCiphers().includes(name.toLowerCase()));
    expect(older.length === 0 || available.length > 0, 'at least one cipher suite that this Node.js has');
    return available.join(':') || undefined;
  },
};

function opensslName(iana: string): string {
  return iana
    .replace(/^TLS_(RSA_WITH_)?/, '')
    .replace(/WITH_|CBC_/g, '')
    .replace('AES_', 'AES')
    .replace('POLY1305_SHA256', 'POLY1305')
    .replaceAll('_', '-');
}

const CONTROLLERS = {
  nodes: ['cloud-node', 'cloud-node-controller'],
  nodeLifecycle: ['cloud-node-lifecycle', 'cloud-node-lifecycle-controller'],
  services: ['service', 'service-lb-controller'],
  slices: ['kubevirt_eps_controller'],
  routes: ['route', 'node-route-controller'],
};

export const controllers = {
  value: 'NAMES',
  isList: true,
  parse(given: string): Controllers {
    const items = list('').parse(given);
    const known = Object.values(CONTROLLERS).flat();
    expect(
      items.every((item) => item === '*' || known.includes(item.replace(/^-/, ''))),
      `* or names from ${known.join(', ')}, each with or without -`,
    );
    const isOn = (names: string[]): boolean => {
      const named = items.find((item) => names.includes(item.replace(/^-/, '')));
      return named ? !named.startsWith('-') : items.includes('*');
    };
    const { nodes, nodeLifecycle, services } = CONTROLLERS;
    return { nodes: isOn(nodes), nodeLifecycle: isOn(nodeLifecycle), services: isOn(services) };
  },
};
