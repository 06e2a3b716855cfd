import * as z from 'zod/mini';
import { messageOf } from '../lib/errors.ts';
import { within } from '../lib/time.ts';
import type { TenantTelemetry } from '../telemetry/telemetry.ts';
import { encodePatch, type Operation } from './patch.ts';

const anything = z.optional(z.unknown());

export const AdmissionReview = z.object({
  kind: z.literal('AdmissionReview'),
  request: z.object({
    uid: z.string(),
    operation: anything,
    subResource: anything,
    dryRun: anything,
    object: anything,
    oldObject: anything,
  }),
});

export type AdmissionRequest = z.infer<typeof AdmissionReview>['request'];

export interface Mutation {
  operations: Operation[];
  /** Admission warnings, which kubectl prints to the user who made the request. */
  warnings?: string[];
}

export type Mutator = (request: AdmissionRequest) => Promise<Mutation> | Mutation;

export interface AdmissionResponse {
  uid: string;
  allowed: true;
  patchType?: 'JSONPatch';
  patch?: string;
  warnings?: string[];
}

const BUDGET_MS = 1_000;

/** Never denies. When `mutate` fails or is slow, the object is admitted as it came and the controller does the work. */
export async function admit(
  resource: 'nodes' | 'services',
  request: AdmissionRequest,
  mutate: Mutator,
  { log, metrics }: TenantTelemetry,
): Promise<AdmissionResponse> {
  const started = performance.now();
  const response: AdmissionResponse = { uid: request.uid, allowed: true };
  let result = 'unchanged';
  try {
    const { operations, warnings } = await within(BUDGET_MS, 'the lookup', Promise.resolve(mutate(request)));
    if (operations.length > 0) {
      response.patch = encodePatch(request.object, operations);
      response.patchType = 'JSONPatch';
      result = 'patched';
      if (resource === 'nodes' && !request.dryRun) metrics.nodesInitialized.inc({ by: 'webhook' });
    }
    if (warnings?.length) response.warnings = warnings;
  } catch (error) {
    result = 'failed';
    log.warn({ resource, error: messageOf(error) }, 'admitted unchanged');
  }
  metrics.admission.observe({ resource, result }, (performance.now() - started) / 1000);
  return response;
}
