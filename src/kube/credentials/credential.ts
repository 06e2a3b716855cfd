/** What a kubeconfig's exec plugin or auth provider gives. */
export interface IssuedCredential {
  token?: string;
  /** PEM. */
  cert?: string;
  key?: string;
  /** Milliseconds since 1970, or Infinity for a credential that is good until the API server rejects it. */
  expiresAt: number;
}

/** Gets a credential. Its errors quote nothing that a plugin printed, because tenants can read them in Events. */
export type CredentialIssuer = (signal: AbortSignal) => Promise<IssuedCredential>;
