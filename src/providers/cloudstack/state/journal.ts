import { createHmac } from 'node:crypto';
import * as z from 'zod/mini';
import type { Service } from '../../../kube/objects.ts';
import { loadBalancerName, type TenantAccess } from '../../../cloud/load-balancers.ts';
import { ASSOCIATED_BY_CONTROLLER } from '../load-balancers/desired.ts';

export const JOURNAL_ANNOTATION = 'underkube.io/cloudstack-journal';

const Entries = z.object({
  /** An address that we are about to associate, when, and with which network or VPC. */
  acquiring: z.optional(z.object({ ip: z.string(), at: z.string(), with: z.string() })),
  /** Firewall rules that we are about to create, as `openingKey` spells them. */
  opening: z.optional(z.array(z.string())),
  /** An address that we use and do not hold, which nothing else would remember while its last rule is replaced. */
  borrowed: z.optional(z.string()),
});

export type Entries = z.output<typeof Entries>;

/**
 * What a Service must remember across a crash. An address or a firewall rule can be tagged only after it is made, so the
 * intention to make it is first written on the Service.
 */
export class Journal {
  readonly #service: Service;
  readonly #tenant: Pick<TenantAccess, 'annotate'>;
  readonly #secretKey: string;
  #entries: Entries;
  #associated: boolean;

  /** From here on this object is the authority, since a cached Service can lag behind our own write. */
  constructor(tenant: Pick<TenantAccess, 'annotate'>, service: Service, secretKey: string) {
    this.#secretKey = secretKey;
    this.#tenant = tenant;
    this.#service = service;
    this.#entries = this.#read();
    this.#associated = service.metadata.annotations?.[ASSOCIATED_BY_CONTROLLER] === 'true';
  }

  get entries(): Entries {
    return this.#entries;
  }

  /** `associated` is the Apache provider's mark for a requested address that it must release, kept for a swap back. */
  async write(change: Entries, associated = this.#associated): Promise<void> {
    const entries = { ...this.#entries, ...change };
    if (this.#text(entries) === this.#text(this.#entries) && associated === this.#associated) return;
    await this.#tenant.annotate(this.#service, {
      [JOURNAL_ANNOTATION]: this.#text(entries),
      [ASSOCIATED_BY_CONTROLLER]: associated ? 'true' : null,
    });
    this.#entries = entries;
    this.#associated = associated;
  }

  #read(): Entries {
    const text = this.#service.metadata.annotations?.[JOURNAL_ANNOTATION] ?? '';
    try {
      const entries = Entries.parse(JSON.parse(text));
      return this.#text(entries) === text ? entries : {};
    } catch {
      return {};
    }
  }

  /** Entries give a right to delete, and anyone who may edit the Service can write or copy them, so they are sealed. */
  #text({ acquiring, opening, borrowed }: Entries): string | null {
    if (!acquiring && !opening && !borrowed) return null;
    const entries = { acquiring, opening, borrowed };
    const sealed = `journal ${loadBalancerName(this.#service)} ${JSON.stringify(entries)}`;
    return JSON.stringify({
      ...entries,
      seal: createHmac('sha256', this.#secretKey).update(sealed).digest('base64url'),
    });
  }
}
