import type { X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import { WEBHOOK_CONFIGURATIONS } from '../kube/resources.ts';
import { certificatesIn } from '../lib/pem.ts';
import { readText } from '../lib/text-files.ts';
import type { CaBundleSettings, Context } from './context.ts';
import { Queue, type Result } from './queue.ts';

const CHECK_MS = 5_000;
const MAX_EARLIER_AUTHORITIES = 4;

/** Keeps the tenant's `caBundle` current where cert-manager's injector cannot reach it. */
export function keepCaBundle({ client, telemetry, signal }: Context, settings: CaBundleSettings): Promise<void> {
  const reconcile = async (name: string): Promise<Result> => {
    const api = client.api(WEBHOOK_CONFIGURATIONS);
    const current = existsSync(settings.file) ? certificatesIn(readText(settings.file)) : [];
    const configuration = current.length > 0 ? await api.find(name) : undefined;
    const webhooks = configuration?.webhooks?.map((webhook) => {
      const caBundle = planCaBundle(webhook.clientConfig.caBundle, current);
      return caBundle ? { ...webhook, clientConfig: { ...webhook.clientConfig, caBundle } } : webhook;
    });
    if (configuration && webhooks?.some((webhook, at) => webhook !== configuration.webhooks?.[at])) {
      await api.replace({ ...configuration, webhooks });
      telemetry.log.info({ configuration: name }, 'updated the caBundle');
    }
    return { afterMs: CHECK_MS };
  };
  const queue = new Queue({ ...telemetry, name: 'ca-bundle', workers: 1, reconcile }, signal);
  queue.add(settings.configuration);
  return queue.stopped();
}

/**
 * The new caBundle, or undefined when the present one trusts every current authority. Earlier authorities stay in it,
 * because a replica may still serve a certificate that one of them signed.
 */
function planCaBundle(caBundle: string | undefined, current: X509Certificate[]): string | undefined {
  const trusted = certificatesIn(Buffer.from(caBundle ?? '', 'base64').toString());
  const isAmong = (all: X509Certificate[], { raw }: X509Certificate): boolean => all.some((one) => one.raw.equals(raw));
  if (current.every((one) => isAmong(trusted, one))) return undefined;
  const earlier = trusted.filter((one) => !isAmong(current, one) && Date.parse(one.validTo) > Date.now());
  const pems = [...current, ...earlier.slice(0, MAX_EARLIER_AUTHORITIES)].map((one) => one.toString());
  return Buffer.from(pems.join('')).toString('base64');
}
