import { createHmac } from 'node:crypto';

/** The signature that the server computes for these parameters. */
export function sign(parameters: Record<string, string>, secretKey: string): string {
  // The server sorts the names as sent, by character code, and only then lowers the case.
  const text = Object.entries(parameters)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, value]) => `${name}=${encodeAsJava(value)}`)
    .join('&');
  return createHmac('sha1', secretKey).update(text.toLowerCase()).digest('base64');
}

function encodeAsJava(value: string): string {
  return encodeURIComponent(value).replace(/[!'()~]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
}
