import { createHmac } from 'node:crypto';
import * as z from 'zod/mini';
import { loadBalancerName, type TenantAccess } from '../../../cloud/load-balancers.ts';
import type { Service } from '../../../kube/objects.ts';
import { ASSOCIATED_BY_CONTROLLER } from '../desired/desired.ts';

export const JOURNAL_ANNOTATION = 'underkube.io/cloudstack-journal';

const JournalEntries = z.object({
  /** The address that we are about to associate, the time, and the ID of its network or VPC. */
  acquiring: z.optional(z.object({ ip: z.string(), at: z.string(), with: z.string() })),
  /** The firewall rules that we are about to create, as `journalKey` spells them. */
  opening: z.optional(z.array(z.string())),
  /** The address that the Service uses without owning it. While its only rule is being replaced, nothing else records it. */
  borrowed: z.optional(z.string()),
});

export type JournalEntries = z.output<typeof JournalEntries>;

/**
 * An annotation on the Service that records what must survive a crash. CloudStack can tag an address or a firewall rule
 * only after creating it, so we first record here that we are about to create it.
 */
export class Journal {
  readonly #service: Service;
  readonly #tenant: Pick<TenantAccess, 'annotate'>;
  readonly #secretKey: string;
  #entries: JournalEntries;
  #associated: boolean;

  /** The annotation is read only here, because a Service from the cache can be older than our own last write. */
  constructor(tenant: Pick<TenantAccess, 'annotate'>, service: Service, secretKey: string) {
    this.#secretKey = secretKey;
    this.#tenant = tenant;
    this.#service = service;
    this.#entries = readJournal(service, secretKey);
    this.#associated = service.metadata.annotations?.[ASSOCIATED_BY_CONTROLLER] === 'true';
  }

  get entries(): JournalEntries {
    return this.#entries;
  }

  /**
   * Writes the Service only if something changes. `associated` sets the annotation that tells the Apache provider to
   * release a requested address, so that a cluster can go back to that provider.
   */
  async write(change: JournalEntries, associated = this.#associated): Promise<void> {
    const entries = { ...this.#entries, ...change };
    const text = sealed(entries, this.#service, this.#secretKey);
    if (text === sealed(this.#entries, this.#service, this.#secretKey) && associated === this.#associated) return;
    await this.#tenant.annotate(this.#service, {
      [JOURNAL_ANNOTATION]: text,
      [ASSOCIATED_BY_CONTROLLER]: associated ? 'true' : null,
    });
    this.#entries = entries;
    this.#associated = associated;
  }
}

/** A journal that is malformed, or whose seal does not match, counts as empty. */
export function readJournal(service: Service, secretKey: string): JournalEntries {
  const text = service.metadata.annotations?.[JOURNAL_ANNOTATION] ?? '';
  try {
    const entries = JournalEntries.parse(JSON.parse(text));
    return sealed(entries, service, secretKey) === text ? entries : {};
  } catch {
    return {};
  }
}

/** An entry lets us delete a resource, and anyone who may edit the Service can write or copy one, so entries carry an HMAC. */
function sealed({ acquiring, opening, borrowed }: JournalEntries, service: Service, secretKey: string): string | null {
  if (!acquiring && !opening && !borrowed) return null;
  const entries = { acquiring, opening, borrowed };
  const signed = `journal ${loadBalancerName(service)} ${JSON.stringify(entries)}`;
  return JSON.stringify({ ...entries, seal: createHmac('sha256', secretKey).update(signed).digest('base64url') });
}
