import * as z from 'zod/mini';
import type { Environment } from '../../lib/http/proxy-rules.ts';
import type { CredentialIssuer } from './credential.ts';

// A kubeconfig's `oidc` auth provider, as in client-go's plugin/pkg/client/auth/oidc.

const field = z.nullish(z.string());

export const OidcConfig = z.object({
  'id-token': field,
  'refresh-token': field,
  'idp-issuer-url': field,
  'client-id': field,
  'client-secret': field,
  'idp-certificate-authority': field,
  'idp-certificate-authority-data': field,
});

export type OidcConfig = z.infer<typeof OidcConfig>;

/** A token is renewed this long before it expires, so that it does not expire on its way to the API server. */
const EXPIRY_MARGIN_MS = 10_000;

/** Gives the ID token, and renews it when it has expired. Renewed tokens are kept in memory, and not in the file. */
export function oidcIssuer(config: OidcConfig, env: Environment): CredentialIssuer {
  let token = config['id-token'] ?? '';
  let refreshToken = config['refresh-token'];
  return async (signal) => {
    if (expiryOf(token) <= Date.now()) {
      if (!refreshToken) throw new Error('it has no valid id-token, and no refresh-token');
      const { refreshTokens } = await import('./oidc-refresh.ts');
      const renewed = await refreshTokens(config, refreshToken, env, signal);
      refreshToken = renewed.refresh_token ?? refreshToken;
      if (!renewed.id_token) throw new Error('the identity provider gave no id_token');
      token = renewed.id_token;
    }
    return { token, expiresAt: expiryOf(token) };
  };
}

/** Anything other than a JSON Web Token with an expiry counts as expired. */
function expiryOf(token: string): number {
  try {
    const claims: unknown = JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
    return z.object({ exp: z.number() }).parse(claims).exp * 1000 - EXPIRY_MARGIN_MS;
  } catch {
    return 0;
  }
}
