import { X509Certificate } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { delimiter, join } from 'node:path';
import * as tls from 'node:tls';
import type { Environment } from './proxy-rules.ts';

// Which servers a TLS client trusts. Where Go and Node.js differ, this follows Go's crypto/x509.

export interface TlsSettings {
  /** The authorities to trust, as PEM. Without it, those of the system are trusted. */
  ca?: string;
  cert?: string;
  key?: string;
  /** The name that the server's certificate must have, in place of the host in its URL. */
  serverName?: string;
  insecure?: boolean;
}

/** Where Go looks on Linux, and so where manifests that were written for a Go program mount their authorities. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/pki/tls/cacert.pem',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const SYSTEM_FOLDERS = ['/etc/ssl/certs', '/etc/pki/tls/certs'];

/**
 * The authorities in SSL_CERT_FILE and SSL_CERT_DIR or their defaults, and in NODE_EXTRA_CA_CERTS, as PEM. The public
 * authorities that come with Node.js count as part of both defaults, because a slim image has no others.
 */
export function systemAuthorities(env: Environment): string {
  const { SSL_CERT_FILE: file, SSL_CERT_DIR: folders, NODE_EXTRA_CA_CERTS: extra } = env;
  const texts = [
    systemBundle(env),
    ...(folders ? folders.split(delimiter) : SYSTEM_FOLDERS).flatMap(textsIn),
    extra && textOrNothing(extra),
    ...(file && folders ? [] : tls.rootCertificates),
  ];
  // These sources mostly repeat each other, and each certificate takes time to load.
  const blocks = texts.join('\n').match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return [...new Map(blocks.map((block) => [block.replace(/\s/g, ''), block])).values()].join('\n');
}

/** The text of SSL_CERT_FILE, or else of the system's own bundle. */
export function systemBundle({ SSL_CERT_FILE: file }: Environment): string | undefined {
  const found = (file ? [file] : SYSTEM_BUNDLES).find((path) => existsSync(path));
  return found && textOrNothing(found);
}

/** The options of a TLS connection to `host`. Throws when the client's certificate or key is unusable. */
export function tlsOptions(host: string, settings: TlsSettings & { ca: string }): tls.ConnectionOptions {
  const { ca, cert, key, serverName, insecure } = settings;
  const name = serverName || host;
  return {
    // Go trusts any certificate that it is given. OpenSSL would trust only a self-signed root, and no intermediate CA.
    // An empty `ca` would bring back the public authorities.
    secureContext: tls.createSecureContext({ ca: ca || '\n', cert, key, allowPartialTrustChain: true }),
    rejectUnauthorized: !insecure,
    servername: isIP(name) ? '' : name,
    checkServerIdentity: (_, certificate) => checkIdentity(name, certificate),
  };
}

/** Addresses are checked here because some Node.js releases, such as 24.17 and 24.18, match no IPv6 address. */
function checkIdentity(name: string, certificate: tls.PeerCertificate): Error | undefined {
  if (!isIP(name)) return tls.checkServerIdentity(name, certificate);
  if (new X509Certificate(certificate.raw).checkIP(name)) return undefined;
  return new Error(`the certificate is not valid for ${name}, only for: ${certificate.subjectaltname ?? 'no address'}`);
}

function textsIn(folder: string): string[] {
  return orElse(() => readdirSync(folder), []).map((name) => textOrNothing(join(folder, name)));
}

function textOrNothing(file: string): string {
  return orElse(() => readFileSync(file, 'utf8'), '');
}

/** Like Go, this passes over a file or folder that cannot be read: most of the default ones do not exist. */
function orElse<T>(read: () => T, nothing: T): T {
  try {
    return read();
  } catch {
    return nothing;
  }
}
