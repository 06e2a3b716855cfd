import type { OutgoingHttpHeaders } from 'node:http';
import { dirname, resolve } from 'node:path';
import { bufferFromFileOrString, KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { Cluster, User } from '@kubernetes/client-node/dist/config_types.js';
import * as z from 'zod/mini';
import { parseProxyUrl, proxyFromEnvironment, type Environment } from '../lib/http/proxy-rules.ts';
import { parseYaml } from '../lib/text-files.ts';
import type { CredentialIssuer } from './credentials/credential.ts';
import { ExecConfig, runExecPlugin } from './credentials/exec-plugin.ts';
import { OidcConfig, oidcIssuer } from './credentials/oidc.ts';
import { checked, KubeconfigDocument, type ClusterEntry, type UserEntry } from './kubeconfig-schema.ts';

// Turns a kubeconfig's text into its current context, by the rules of client-go's tools/clientcmd. client-node finds the
// context's cluster and user, and reads their certificates. This file adds what client-node drops or does differently.

export type KubeconfigSource = ({ file: string } | { text: string }) & {
  /** Replaces the kubeconfig's server. */
  server?: string;
  /** Names the proxy and the system's authorities, and is passed on to an exec plugin. */
  env?: Environment;
  /** For a kubeconfig that someone else wrote. It is refused if it would run a program, read a file or do without TLS. */
  selfContained?: boolean;
};

export interface CurrentContext {
  server: URL;
  proxy: URL | undefined;
  namespace: string | undefined;
  /** Holds the cluster's TLS settings and the user's own credentials, and nothing that runs a plugin. */
  config: KubeConfig;
  impersonation: OutgoingHttpHeaders;
  tokenFile?: string;
  issuer?: CredentialIssuer;
}

const AuthProvider = z.object({ name: z.string(), config: z.nullish(OidcConfig) });
const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';

/** The current context's cluster and user, each as client-node sees it and as the kubeconfig has it. */
interface Selection {
  cluster: Cluster;
  clusterEntry: ClusterEntry;
  user: User;
  userEntry: UserEntry;
  namespace: string | undefined;
  tokenFile: string | undefined;
}

/** Reads no file and runs nothing. */
export function parseKubeconfig(text: string, source: KubeconfigSource): CurrentContext {
  const { env = {}, selfContained } = source;
  const folder = 'file' in source ? dirname(resolve(source.file)) : '';
  const selection = select(text, folder, source.server);
  const { cluster, user, userEntry, namespace, tokenFile } = selection;
  if (selfContained && namesFileOrPlugin(selection)) {
    throw new Error('it names a file or a plugin; put the credentials inside it');
  }
  const server = serverUrl(selection);
  const isTls = server.protocol === 'https:';
  if (selfContained && !isTls) throw new Error('its server is not an https:// URL');
  const proxy = cluster.proxyUrl ? parseProxyUrl(cluster.proxyUrl, 'its proxy-url') : proxyFromEnvironment(server, env);

  // client-node would refuse plain HTTP and make a proxy agent of its own, so it is told of neither.
  const config = new KubeConfig();
  const tlsOnly = { ...cluster, server: '', proxyUrl: undefined };
  // As in client-go, no credential is sent over plain HTTP.
  config.loadFromClusterAndUser(tlsOnly, isTls ? { ...user, password: user.password ?? '' } : { name: '' });
  const credentials = isTls && { tokenFile, issuer: issuerOf(selection, folder, env) };
  return { server, proxy, namespace, config, impersonation: impersonationHeaders(userEntry), ...credentials };
}

function select(text: string, folder: string, master: string | undefined): Selection {
  const document = checked(KubeconfigDocument, parseYaml(text) ?? {});
  const clusters = document.clusters?.map(({ name, cluster }) => ({
    name,
    // The kubeconfig's `tls-server-name` does not apply to the server that `--master` names.
    cluster: master ? { ...cluster, server: master, 'tls-server-name': undefined } : cluster,
  }));
  // client-node reads every user's `token-file` as it loads, and would run a plugin in its own way.
  const withheld = { 'token-file': undefined, exec: undefined, 'auth-provider': undefined, as: undefined };
  const users = document.users?.map(({ name, user }) => ({ name, user: { ...user, ...withheld } }));
  const all = new KubeConfig();
  all.loadFromString(JSON.stringify({ ...document, clusters, users }), { onInvalidEntry: 'filter' });
  all.makePathsAbsolute(folder);

  const context = all.getContextObject(all.getCurrentContext());
  if (!all.getCurrentContext() && !master) throw new Error('it has no current-context');
  if (all.getCurrentContext() && !context) throw new Error('its current-context names no context that has a cluster');
  const cluster = all.getCurrentCluster() ?? (master && { name: '', server: master, skipTLSVerify: false });
  if (!cluster) throw new Error('its current-context names no cluster that has a server');
  const user: User = all.getCurrentUser() ?? { name: '' };
  const clusterEntry: ClusterEntry = clusters?.find(({ name }) => name === cluster.name)?.cluster ?? {};
  const userEntry: UserEntry = document.users?.find(({ name }) => name === user.name)?.user ?? {};
  const tokenFile = userEntry.tokenFile ? resolve(folder, userEntry.tokenFile) : userEntry['token-file'] || undefined;
  return { cluster, clusterEntry, user, userEntry, namespace: context?.namespace, tokenFile };
}

function namesFileOrPlugin({ cluster, user, userEntry, tokenFile }: Selection): boolean {
  return [userEntry.exec, userEntry['auth-provider'], tokenFile, user.certFile, user.keyFile, cluster.caFile].some(
    Boolean,
  );
}

/** A server with no scheme is plain HTTP, as in client-go, unless a credential or a TLS setting would then be lost. */
function serverUrl(selection: Selection): URL {
  const { cluster, user } = selection;
  const inline = [cluster.caData, cluster.skipTLSVerify, user.token, user.username, user.certData];
  const scheme = inline.some(Boolean) || namesFileOrPlugin(selection) ? 'https' : 'http';
  const url = URL.parse(cluster.server.includes('://') ? cluster.server : `${scheme}://${cluster.server}`);
  if (!url || !/^https?:$/.test(url.protocol)) throw new Error('its server is not an https:// or http:// URL');
  return url;
}

function impersonationHeaders(user: UserEntry): OutgoingHttpHeaders {
  const { as: name, 'as-uid': uid, 'as-groups': groups } = user;
  const headers: OutgoingHttpHeaders = {};
  if (uid) headers['Impersonate-Uid'] = uid;
  if (groups?.length) headers['Impersonate-Group'] = groups;
  for (const [key, values] of Object.entries(user['as-user-extra'] ?? {})) {
    // A key such as example.com/team has characters that a header's name cannot.
    headers[`Impersonate-Extra-${encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29')}`] = values;
  }
  if (name) return { ...headers, 'Impersonate-User': name };
  if (Object.keys(headers).length > 0) throw new Error('its user has as-uid, as-groups or as-user-extra, but no "as"');
  return {};
}

/** As in client-go, a user's own token or password wins over any plugin, and its certificate over an exec plugin. */
function issuerOf(selection: Selection, folder: string, env: Environment): CredentialIssuer | undefined {
  const { cluster, clusterEntry, user, userEntry, tokenFile } = selection;
  if (user.token || tokenFile || user.username) return undefined;
  if (userEntry['auth-provider']) return authProviderIssuer(userEntry['auth-provider'], env);
  if (!userEntry.exec || user.certFile || user.certData) return undefined;
  return execIssuer(userEntry.exec, folder, env, () => clusterInfo(cluster, clusterEntry));
}

function execIssuer(entry: unknown, folder: string, env: Environment, cluster: () => object): CredentialIssuer {
  const exec = checked(ExecConfig, entry, 'exec');
  // A bare name is sought on PATH, and a relative path starts at the kubeconfig's folder.
  const command = /[/\\]/.test(exec.command) ? resolve(folder, exec.command) : exec.command;
  return (signal) =>
    runExecPlugin({ ...exec, command }, { env, signal, cluster: exec.provideClusterInfo ? cluster() : undefined });
}

/** What a plugin with `provideClusterInfo` is told. */
function clusterInfo(cluster: Cluster, entry: ClusterEntry): object {
  return {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName || undefined,
    'insecure-skip-tls-verify': cluster.skipTLSVerify || undefined,
    'certificate-authority-data': bufferFromFileOrString(cluster.caFile, cluster.caData)?.toString('base64'),
    'proxy-url': cluster.proxyUrl || undefined,
    'disable-compression': entry['disable-compression'] || undefined,
    config: entry.extensions?.find(({ name }) => name === EXEC_EXTENSION)?.extension ?? null,
  };
}

function authProviderIssuer(entry: unknown, env: Environment): CredentialIssuer {
  const { name, config } = checked(AuthProvider, entry, 'auth-provider');
  // client-go has removed its gcp, azure and openstack providers too.
  if (name !== 'oidc') throw new Error('its auth-provider is not oidc, which is the only one; use an exec plugin');
  return oidcIssuer(config ?? {}, env);
}
