import { stringify } from 'yaml';

/** A kubeconfig with one context, which has no user when none is given. */
export function kubeconfigOf(cluster: object, user?: object): string {
  return stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'a',
    contexts: [{ name: 'a', context: { cluster: 'a', user: user && 'a' } }],
    clusters: [{ name: 'a', cluster }],
    users: user && [{ name: 'a', user }],
  });
}

/** The fields of a user that has this certificate and key. */
export function certificateData({ cert, key }: { cert: string; key: string }) {
  return { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) };
}

/** What an exec plugin prints. */
export function execCredential(status: object): string {
  return JSON.stringify({ apiVersion: 'client.authentication.k8s.io/v1', kind: 'ExecCredential', status });
}

/** A user whose exec plugin is this shell script. */
export function execUser(script: string, more: object = {}) {
  const apiVersion = 'client.authentication.k8s.io/v1';
  return { exec: { apiVersion, interactiveMode: 'Never', command: 'sh', args: ['-c', script], ...more } };
}
