import type { V1Secret } from '@kubernetes/client-node';
import { messageOf } from '../lib/errors.ts';
import { every } from '../lib/time.ts';
import type { KubeClient } from './client.ts';
import type { KubeconfigSource } from './kubeconfig.ts';
import type { Stored } from './objects.ts';
import type { Resource } from './resources.ts';

export const SECRETS: Resource<Stored<V1Secret>> = { group: '', version: 'v1', plural: 'secrets' };

export interface SecretKey {
  namespace: string;
  name: string;
  key: string;
}

const REREAD_MS = 60_000;

/** A kubeconfig that is kept in a Secret, and follows it. It needs only `get` on that one Secret. */
export async function secretKubeconfig(
  client: KubeClient,
  { namespace, name, key }: SecretKey,
  signal: AbortSignal,
): Promise<KubeconfigSource> {
  const read = async (): Promise<string> => {
    const encoded = (await client.api(SECRETS, namespace).get(name)).data?.[key];
    if (!encoded) throw new Error(`the Secret ${namespace}/${name} has no key "${key}"`);
    return Buffer.from(encoded, 'base64').toString();
  };
  const source = { text: await read(), selfContained: true };
  every(REREAD_MS, signal, () => {
    read().then(
      (text) => (source.text = text),
      (error: unknown) => client.telemetry.log.warn({ error: messageOf(error) }, 'cannot read the kubeconfig Secret'),
    );
  });
  return source;
}
