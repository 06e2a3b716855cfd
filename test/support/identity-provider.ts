import { generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { Authority } from '../../lab/pki.ts';

/**
 * An OpenID Connect provider on loopback, with discovery, keys, and the refresh grant of RFC 6749, section 6. It has one
 * client, whose secret must be in the form, and each refresh token is good once.
 */
export async function startIdentityProvider() {
  const client = { id: 'kubernetes', secret: 'client-secret' };
  const authority = await Authority.create('idp-ca');
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const refreshTokens = new Set<string>();

  const idToken = (sub: string, seconds: number): string => {
    const iat = Math.floor(Date.now() / 1000);
    const parts = [{ alg: 'ES256' }, { iss: url, aud: client.id, sub, iat, exp: iat + seconds }];
    const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
    const signature = sign('sha256', Buffer.from(signed), { key: privateKey, dsaEncoding: 'ieee-p1363' });
    return `${signed}.${signature.toString('base64url')}`;
  };
  const refreshToken = (): string => {
    const token = randomUUID();
    refreshTokens.add(token);
    return token;
  };
  const answer = (path: string, form: URLSearchParams): [number, object] => {
    if (path === '/keys') return [200, { keys: [publicKey.export({ format: 'jwk' })] }];
    if (path !== '/token') {
      const endpoints = { token_endpoint: `${url}/token`, jwks_uri: `${url}/keys` };
      return [200, { issuer: url, ...endpoints, id_token_signing_alg_values_supported: ['ES256'] }];
    }
    if (form.get('client_secret') !== client.secret) return [401, { error: 'invalid_client' }];
    if (!refreshTokens.delete(form.get('refresh_token') ?? '')) return [400, { error: 'invalid_grant' }];
    // So short-lived that a client has to renew it for each use, with the refresh token that came with it.
    const tokens = { id_token: idToken('renewed', 9), refresh_token: refreshToken() };
    return [200, { ...tokens, access_token: 'unused', token_type: 'Bearer' }];
  };
  const server = createServer(await authority.issue({ name: 'idp' }), (request, response) => {
    void text(request).then((body) => {
      const [status, reply] = answer(request.url!, new URLSearchParams(body));
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(reply));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url: string = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, client, ca: authority.cert, idToken, refreshToken, stop: () => server.close().closeAllConnections() };
}
