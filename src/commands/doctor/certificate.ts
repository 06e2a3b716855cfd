import type { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { Finding } from '../../cloud/diagnostics.ts';
import type { WebhookConfiguration } from '../../kube/objects.ts';
import { messageOf } from '../../lib/errors.ts';
import { certificatesIn } from '../../lib/pem.ts';
import { readText } from '../../lib/text-files.ts';

export type ClientConfig = NonNullable<WebhookConfiguration['webhooks']>[number]['clientConfig'];

const DAY_MS = 86_400_000;
const RENEW = 'Renew it. With cert-manager, kubectl describe certificate says why that has not happened.';

/**
 * Checks the serving certificate, if its file is here, and the authority in the webhook's `caBundle`. We never connect to
 * the webhook's registered address, because the tenant wrote it and only the tenant's API server needs to reach it.
 */
export function checkCertificate(file: string | undefined, target: ClientConfig | undefined, now: Date): Finding[] {
  const authorities = certificatesIn(Buffer.from(target?.caBundle ?? '', 'base64').toString());
  const [longest] = authorities.toSorted((a, b) => Date.parse(b.validTo) - Date.parse(a.validTo));
  const ofAuthority = longest ? [checkExpiry('webhook authority', longest, now)] : [];
  const check = 'webhook certificate';
  const unseen = (detail: string): Finding[] => {
    const fix =
      "Pass the webhook's certificate, or a copy, as --webhook-tls-cert-file. The chart's Pod has it in /etc/underkube/tls.crt.";
    return [{ check, result: 'warning', detail: `Its expiry is not checked: ${detail}.`, fix }, ...ofAuthority];
  };
  if (!file) return target ? unseen('no file is given') : [];
  let chain: X509Certificate[];
  try {
    chain = certificatesIn(readText(file));
  } catch (error) {
    return unseen(`${file}: ${messageOf(error)}`);
  }
  const [leaf] = chain;
  if (!leaf) return [{ check, result: 'failed', detail: `${file} holds no certificate.`, fix: 'Name a PEM file.' }];

  const host = target && hostOf(target);
  if (host && !(isIP(host) ? leaf.checkIP(host) : leaf.checkHost(host, { subject: 'never' }))) {
    const detail = `It is for ${leaf.subjectAltName ?? 'no name'}, but the API server calls ${host}.`;
    return [{ check, result: 'failed', detail, fix: `Issue it for ${host}.` }, ...ofAuthority];
  }
  const isTrusted = authorities.some((ca) => chain.some((one) => one.raw.equals(ca.raw) || one.verify(ca.publicKey)));
  if (longest && !isTrusted) {
    const fix = 'Put its authority in the caBundle. --webhook-ca-file with --webhook-configuration keeps that current.';
    return [
      { check, result: 'failed', detail: "No authority in the registration's caBundle signed it.", fix },
      ...ofAuthority,
    ];
  }
  return [checkExpiry(check, leaf, now), ...ofAuthority];
}

/** cert-manager renews when a third of the life is left, so less than a quarter means that renewal is overdue. */
function checkExpiry(check: string, { validFrom, validTo }: X509Certificate, now: Date): Finding {
  const end = new Date(validTo);
  const left = end.getTime() - now.getTime();
  const day = end.toISOString().slice(0, 10);
  if (left <= 0) return { check, result: 'failed', detail: `It expired on ${day}.`, fix: RENEW };
  const detail = `It expires on ${day}.`;
  const isOverdue = left < Math.min((end.getTime() - Date.parse(validFrom)) / 4, 30 * DAY_MS);
  return isOverdue ? { check, result: 'warning', detail, fix: RENEW } : { check, result: 'ok', detail };
}

function hostOf({ url, service }: ClientConfig): string | undefined {
  return service ? `${service.name}.${service.namespace}.svc` : URL.parse(url ?? '')?.hostname.replace(/^\[|\]$/g, '');
}
