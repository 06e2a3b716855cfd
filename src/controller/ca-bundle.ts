import { X509Certificate } from 'node:crypto';
import { existsSync } from 'node:fs';
import type { KubeClient } from '../kube/client.ts';
import { WEBHOOK_CONFIGURATIONS } from '../kube/resources.ts';
import { readText } from '../lib/text-files.ts';
import { Queue, type Result } from './queue.ts';

export interface CaBundleSettings {
  file: string;
  /** The MutatingWebhookConfiguration's name. */
  configuration: string;
}

const CHECK_MS = 5_000;
const MAX_EARLIER_AUTHORITIES = 4;

/** Keeps the tenant's `caBundle` current where cert-manager's injector cannot reach it. */
export function keepCaBundle(client: KubeClient, settings: CaBundleSettings, signal: AbortSignal): Promise<void> {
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
      client.telemetry.log.info({ configuration: name }, 'updated the caBundle');
    }
    return { afterMs: CHECK_MS };
  };
  const queue = new Queue({ ...client.telemetry, name: 'ca-bundle', workers: 1, reconcile }, signal);
  queue.add(settings.configuration);
  return queue.stopped();
}

/** Undefined when the bundle trusts `current` already. Earlier authorities stay, for replicas that have not reloaded. */
function planCaBundle(caBundle: string | undefined, current: string[]): string | undefined {
  const trusted = certificatesIn(Buffer.from(caBundle ?? '', 'base64').toString());
  if (current.every((pem) => trusted.includes(pem))) return undefined;
  const earlier = trusted.filter(
    (pem) => !current.includes(pem) && Date.parse(new X509Certificate(pem).validTo) > Date.now(),
  );
  return Buffer.from([...current, ...earlier.slice(0, MAX_EARLIER_AUTHORITIES)].join('')).toString('base64');
}

function certificatesIn(text: string): string[] {
  const blocks = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.map((pem) => new X509Certificate(pem).toString());
}
