import { createSecureContext } from 'node:tls';

/** OpenSSL's names for Go's CurveID values, which are IANA's numbers, in the order that Go prefers them. */
const CURVES = new Map([
  ['4588', 'X25519MLKEM768'],
  ['4587', 'SecP256r1MLKEM768'],
  ['4589', 'SecP384r1MLKEM1024'],
  ['29', 'X25519'],
  ['23', 'P-256'],
  ['24', 'P-384'],
  ['25', 'P-521'],
]);

/** The `ecdhCurve` option that allows only these key exchanges, less those that this Node.js lacks. */
export function ecdhCurveOf(ids: string[]): string | undefined {
  if (ids.length === 0) return undefined;
  if (!ids.every((id) => CURVES.has(id))) throw new Error(`expected numbers from ${[...CURVES.keys()].join(', ')}`);
  const names = [...CURVES].filter(([id, name]) => ids.includes(id) && isAvailable(name)).map(([, name]) => name);
  if (names.length === 0) throw new Error('expected at least one curve that this Node.js has');
  return names.join(':');
}

function isAvailable(ecdhCurve: string): boolean {
  try {
    createSecureContext({ ecdhCurve });
    return true;
  } catch {
    return false;
  }
}
