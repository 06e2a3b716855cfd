import * as z from 'zod/mini';
import type { Service } from '../../../kube/objects.ts';
import { digestOf } from '../../../lib/digest.ts';
import { MANAGED_ANNOTATION, TENANT_ID_LABEL } from './desired.ts';

/** JSON: for each field that differed at adoption, a digestOf of what that field was then asked to be. */
export const BASELINE_ANNOTATION = 'underkube.io/baseline';

const Holds = z.record(z.string(), z.string());

/** A JSON annotation of ours. One that is missing or damaged reads as undefined, and is then written afresh. */
export function readRecord<T>({ metadata }: Service, key: string, schema: z.ZodMiniType<T>): T | undefined {
  try {
    return schema.safeParse(JSON.parse(metadata.annotations?.[key] ?? 'null')).data;
  } catch {
    return undefined;
  }
}

/**
 * The Go provider synced only ports, so its mirrors can differ from their Services through stale edits or an operator's
 * fixes, and applying those differences could move an address. Each is held until its field is next edited.
 */
export class Baseline {
  readonly adopting: boolean;
  readonly #before: Map<string, string>;
  readonly #after = new Map<string, string>();

  constructor(mirror: Service) {
    const { labels, annotations } = mirror.metadata;
    this.adopting = labels?.[TENANT_ID_LABEL] === undefined && annotations?.[MANAGED_ANNOTATION] === undefined;
    this.#before = new Map(Object.entries(readRecord(mirror, BASELINE_ANNOTATION, Holds) ?? {}));
  }

  /** Whether a field that differs is to be left so. `asked` is what its wanted value derives from. */
  holds(field: string, asked: unknown): boolean {
    if (!this.adopting && !this.#before.has(field)) return false;
    const digest = digestOf(asked);
    if (!this.adopting && this.#before.get(field) !== digest) return false;
    this.#after.set(field, digest);
    return true;
  }

  /** Whether the field was held when the mirror was last written, and asked to be `asked` if that is given. */
  held(field: string, ...asked: [unknown?]): boolean {
    return asked.length > 0 ? this.#before.get(field) === digestOf(asked[0]) : this.#before.has(field);
  }

  /** The annotation's new value, once every field has been through `holds`. */
  record(): string | undefined {
    return this.#after.size > 0
      ? JSON.stringify(Object.fromEntries([...this.#after].sort(([a], [b]) => (a < b ? -1 : 1))))
      : undefined;
  }
}
