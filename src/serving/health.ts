import type { IncomingMessage, RequestListener } from 'node:http';
import { messageOf } from '../lib/errors.ts';
import type { ProcessTelemetry } from '../telemetry/telemetry.ts';
import type { Authorize } from './delegated-auth.ts';

export interface HealthOptions {
  isReady: () => boolean;
  /** The paths that need no authorization. One that ends in `*` matches every path with that prefix. */
  openPaths: string[];
  authorize: Authorize;
}

/**
 * The probes do not depend on the infra. A restart cannot mend the infra, and the webhook must stay reachable during an
 * outage so that it can admit objects without delay.
 */
export function healthHandler(
  { isReady, openPaths, authorize }: HealthOptions,
  { log, metrics }: ProcessTelemetry,
): RequestListener {
  const isOpen = (path: string): boolean =>
    openPaths.some((open) => (open.endsWith('*') ? path.startsWith(open.slice(0, -1)) : path === open));

  const answer = async ({ url = '', headers }: IncomingMessage): Promise<[status: number, body: string]> => {
    const [path = ''] = url.split('?');
    if (!['/healthz', '/livez', '/readyz', '/metrics'].includes(path)) return [404, 'not found'];
    const verdict = isOpen(path) ? 'allowed' : await authorize(headers.authorization, path);
    if (verdict !== 'allowed') return [verdict === 'forbidden' ? 403 : 401, verdict];
    if (path === '/metrics') return [200, await metrics.scrape()];
    return path === '/readyz' && !isReady() ? [503, 'shutting down'] : [200, 'ok'];
  };

  return (request, response) => {
    void answer(request)
      .catch((error: unknown): [number, string] => {
        log.warn({ error: messageOf(error) }, 'cannot check who asks for metrics');
        return [500, 'cannot check the token; see the log'];
      })
      .then(([status, body]) => response.writeHead(status, { 'content-type': metrics.contentType }).end(body));
  };
}
