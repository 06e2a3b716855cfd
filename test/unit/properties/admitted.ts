import jsonpatch from 'jsonpatch';
import { expect } from 'vitest';
import { createLogger } from '../../../src/telemetry/log.ts';
import { createMetrics } from '../../../src/telemetry/metrics.ts';
import { admit } from '../../../src/webhook/admission.ts';

export const telemetry = {
  log: createLogger('silent'),
  metrics: createMetrics().forTenant(undefined, new AbortController().signal),
};

/** The object that the API server would store after the webhook's answer to its creation. */
export async function admitted(resource, object, mutate) {
  const { allowed, patch } = await admit(resource, { uid: '1', operation: 'CREATE', object }, mutate, telemetry);
  expect(allowed).toBe(true);
  return patch ? jsonpatch.apply_patch(object, JSON.parse(Buffer.from(patch, 'base64').toString())) : object;
}
