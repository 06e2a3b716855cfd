import express, { type Express } from 'express';
import type { Cloud, Controllers } from '../cloud/provider.ts';
import type { TenantTelemetry } from '../telemetry/telemetry.ts';
import { AdmissionReview, admit } from './admission.ts';
import { jsonBody, refuse } from './body.ts';
import { mutateNode } from './mutate-node.ts';
import { mutateService } from './mutate-service.ts';

/** The tenant whose admissions are answered. */
export interface AdmittedTenant {
  cloud: Cloud;
  controllers: Controllers;
  telemetry: TenantTelemetry;
}

/** `currentTenant` is asked for each request. While it has none to give, objects are admitted unchanged. */
export function webhookApp(currentTenant: () => AdmittedTenant | undefined): Express {
  const app = express().disable('x-powered-by').disable('etag');
  const parse = jsonBody();
  const route = (resource: 'nodes' | 'services', mutate: typeof mutateNode | typeof mutateService): void => {
    app.post(`/mutate/${resource}`, parse, async (request, response) => {
      const review = AdmissionReview.safeParse(request.body).data?.request;
      if (!review) return refuse(response, 400, 'the body is not an AdmissionReview');
      const tenant = currentTenant();
      // A Service must not get a finalizer that no controller would remove, so the webhook follows `--controllers`.
      const answer = tenant?.controllers[resource]
        ? await admit(resource, review, () => mutate(tenant.cloud, review), tenant.telemetry)
        : { uid: review.uid, allowed: true };
      const body = JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: answer });
      response
        .writeHead(200, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(body) })
        .end(body);
    });
  };
  route('nodes', mutateNode);
  route('services', mutateService);
  return app.use((_, response) => refuse(response, 404, 'POST to /mutate/nodes or /mutate/services'));
}
