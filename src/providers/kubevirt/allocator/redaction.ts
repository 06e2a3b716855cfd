/** A Service as `namespace/name`, or a mirror by its name alone. Label keys and CIDRs have a dot before the slash, and do not match. */
const SERVICE_NAME = /(?<![\w./:-])(?:[a-z0-9][-a-z0-9]*\/[a-z][-a-z0-9]*|a[0-9a-f]{31})(?![\w/-]|\.\w)/g;
/** MetalLB quotes the sharing key or the selector of the Service that has the address. */
const OTHERS_KEY = /(existing sharing key )"(?:[^"\\]|\\.)*"/g;
const MAX_LENGTH = 500;

/**
 * An allocator's words, made fit for a tenant to read. They can name other tenants' Services, and the infra tells a tenant
 * nothing of another. `tenantNameOf` gives the tenant's own name for one of its mirrors.
 */
export function redact(text: string, tenantNameOf: (mirrorName: string) => string | undefined): string {
  const redacted = text
    .replace(OTHERS_KEY, '$1of another Service')
    .replace(SERVICE_NAME, (name) => tenantNameOf(name.slice(name.indexOf('/') + 1)) ?? 'another Service')
    .slice(0, MAX_LENGTH)
    .trim();
  return /[.!?]$/.test(redacted) ? redacted : `${redacted}.`;
}
