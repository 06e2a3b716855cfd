import { urlToHttpOptions } from 'node:url';
import { bufferFromFileOrString } from '@kubernetes/client-node/dist/config.js';
import * as oidc from 'openid-client';
import { messageOf } from '../../lib/errors.ts';
import { createAgent } from '../../lib/http/agent.ts';
import type { Environment } from '../../lib/http/proxy-rules.ts';
import { readBody, request } from '../../lib/http/request.ts';
import type { OidcConfig } from './oidc.ts';

const TIMEOUT_MS = 15_000;

/** Trades a refresh token for new tokens at the identity provider. */
export async function refreshTokens(
  config: OidcConfig,
  refreshToken: string,
  env: Environment,
  signal: AbortSignal,
): Promise<oidc.TokenEndpointResponse> {
  const issuer = URL.parse(config['idp-issuer-url'] ?? '');
  const { 'client-id': clientId, 'client-secret': secret } = config;
  if (!issuer || !clientId) throw new Error('it needs an idp-issuer-url and a client-id to renew its id-token');
  const { 'idp-certificate-authority': caFile, 'idp-certificate-authority-data': caData } = config;
  const ca = bufferFromFileOrString(caFile ?? undefined, caData ?? undefined)?.toString();

  const refresh = async (authentication: oidc.ClientAuth): Promise<oidc.TokenEndpointResponse> => {
    const options = { [oidc.customFetch]: fetchWith(ca, env, signal) };
    return oidc.refreshTokenGrant(await oidc.discovery(issuer, clientId, {}, authentication, options), refreshToken);
  };
  // Providers differ on where a client's secret goes. Go's oauth2 package tries the header, and then the form.
  const refreshing = secret
    ? refresh(oidc.ClientSecretBasic(secret)).catch(() => refresh(oidc.ClientSecretPost(secret)))
    : refresh(oidc.None());
  return refreshing.catch((cause: unknown) => {
    throw new Error(`${issuer.host} did not renew the id-token: ${reasonOf(cause)}`, { cause });
  });
}

/** The library's own messages are general, and keep the reason in a field. */
function reasonOf(error: unknown): string {
  if (error instanceof oidc.ResponseBodyError) return error.error;
  return messageOf(error instanceof oidc.ClientError && !error.code ? error.cause : error);
}

/** Node.js's own `fetch` would follow neither the proxy variables nor the kubeconfig's authority. */
function fetchWith(ca: string | undefined, env: Environment, signal: AbortSignal): oidc.CustomFetch {
  return async (url, { method, headers, body }) => {
    const server = new URL(url);
    const agent = await createAgent({ server, env, tls: { ca } });
    try {
      const options = { ...urlToHttpOptions(server), method, headers, agent, signal };
      const form = body instanceof URLSearchParams ? body.toString() : undefined;
      const reply = await request(options, form, { totalMs: TIMEOUT_MS });
      const replyHeaders = { 'content-type': reply.headers['content-type'] ?? '' };
      return new Response(String(await readBody(reply)), { status: reply.statusCode, headers: replyHeaders });
    } finally {
      agent.destroy();
    }
  };
}
