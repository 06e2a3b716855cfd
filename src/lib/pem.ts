import { X509Certificate } from 'node:crypto';

/** The certificates in PEM text, in order. Keys and any other text are skipped, and a damaged certificate throws. */
export function certificatesIn(pem: string): X509Certificate[] {
  return pem
    .split(/(?=-----BEGIN )/)
    .filter((block) => block.startsWith('-----BEGIN CERTIFICATE'))
    .map((block) => new X509Certificate(block));
}
