import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import type { Provider, ProviderOptions } from '../cloud/provider.ts';
import type { ClusterName, TenantSource } from '../cloud/tenant-source.ts';
import { KubeClient } from '../kube/client.ts';
import type { KubeconfigSource } from '../kube/kubeconfig.ts';
import { isLabelValue } from '../kube/names.ts';
import { readSetting, UsageError } from '../lib/errors.ts';
import { readText } from '../lib/text-files.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import { singleTenant } from '../tenant/single-source.ts';
import type { Invocation } from './command.ts';
import type { Values } from './flags/parser.ts';
import type { RUN_FLAGS } from './flags/table.ts';
import { PROVIDER_BY_PROGRAM, PROVIDERS } from './providers.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Turns the connection flags into clients and a provider. Whatever is wrong with them is a UsageError. */
export class Connections {
  readonly #flags: Values<typeof RUN_FLAGS>;
  readonly #invocation: Invocation;
  readonly #telemetry: Telemetry;
  #tenant: KubeClient | undefined;
  #clusterName: ClusterName | undefined;

  constructor(flags: Values<typeof RUN_FLAGS>, invocation: Invocation, telemetry: Telemetry) {
    this.#flags = flags;
    this.#invocation = invocation;
    this.#telemetry = telemetry;
  }

  clusterName(): ClusterName {
    this.#clusterName ??= this.#readClusterName();
    return this.#clusterName;
  }

  #readClusterName(): ClusterName {
    const typed = this.#flags['cluster-name'];
    if (typed === undefined) return { name: 'kubernetes', given: false };
    // A manifest's arguments pass through no shell, so quotes that were copied from a command line are still there.
    const name = typed.replace(/^(["'])(.*)\1$/, '$2');
    if (!name || !isLabelValue(name)) {
      throw new UsageError([
        `--cluster-name: expected up to 63 letters, digits, -, _ and ., not ${JSON.stringify(typed)}`,
      ]);
    }
    if (name !== typed) this.#telemetry.log.warn({ name }, 'removed the quotes around --cluster-name');
    return { name, given: true };
  }

  /** With `asksTenant: false`, the provider must do without the tenant's API server. */
  async provider({ asksTenant = true } = {}): Promise<Provider> {
    const { program, env, signal } = this.#invocation;
    const name = this.#flags['cloud-provider'] ?? PROVIDER_BY_PROGRAM[program] ?? '';
    const open = Object.hasOwn(PROVIDERS, name) ? PROVIDERS[name] : undefined;
    if (!open) {
      const found = name ? `, not ${JSON.stringify(name)}` : '';
      throw new UsageError([`--cloud-provider: expected one of ${Object.keys(PROVIDERS).join(', ')}${found}`]);
    }
    const file = this.#flags['cloud-config'];
    const options: ProviderOptions = {
      config: file && readSetting(`--cloud-config: ${file}`, () => readText(file)),
      env,
      signal,
      telemetry: this.#telemetry,
      connect: (setting, kubeconfig) => this.#load('infra', setting, kubeconfig ?? this.#inCluster(setting)),
      tenant: asksTenant ? () => this.tenant() : undefined,
    };
    return open(options, this.#flags);
  }

  /** The clusters that the provider discovers, if it can, and otherwise the one that the flags name. */
  tenantSource(provider: Provider): TenantSource {
    const { name, given } = this.clusterName();
    return provider.discoverTenants?.(given ? name : undefined) ?? this.flagSource();
  }

  /** The source whose one tenant is the cluster that the flags name. */
  flagSource(): TenantSource {
    return singleTenant({ cluster: this.clusterName(), connect: (telemetry) => this.#connectTenant(telemetry) });
  }

  /** A client for the tenant that the flags name. It belongs to the process, and is for requests outside the controllers. */
  tenant(): KubeClient {
    this.#tenant ??= this.#connectTenant(this.#telemetry);
    return this.#tenant;
  }

  /**
   * The cluster that authenticates or authorizes readers of /metrics. It is the one that `file` names, or else the one
   * that this Pod runs in, or else the tenant.
   */
  delegate(flag: string, file: string | undefined): KubeClient {
    if (file) return this.#load('auth', flag, { file });
    const inAnotherCluster = this.#flags.kubeconfig && this.#isInCluster();
    return inAnotherCluster ? this.#load('auth', flag, this.#inCluster(flag)) : this.tenant();
  }

  #connectTenant(telemetry: Telemetry): KubeClient {
    const { kubeconfig: file, master: server } = this.#flags;
    // As in client-go, --master alone is enough outside a Pod. It then names a server that needs no credentials.
    if (server && !file && !this.#isInCluster())
      return this.#load('tenant', '--master', { text: '', server }, telemetry);
    const source = file ? { file } : this.#inCluster('--kubeconfig');
    return this.#load('tenant', '--kubeconfig', { ...source, server }, telemetry);
  }

  #load(name: string, setting: string, source: KubeconfigSource, telemetry = this.#telemetry): KubeClient {
    const { env } = this.#invocation;
    // `source` is not copied, because a kubeconfig that comes from a Secret has its text updated in that same object.
    return readSetting(setting, () => KubeClient.load(name, Object.assign(source, { env }), telemetry));
  }

  #isInCluster(): boolean {
    return Boolean(this.#invocation.env['KUBERNETES_SERVICE_HOST']) && existsSync(`${SERVICE_ACCOUNT}/token`);
  }

  #inCluster(setting: string): KubeconfigSource {
    if (!this.#isInCluster()) {
      throw new UsageError([`${setting}: required, since this is not a Pod with a service account token`]);
    }
    const { KUBERNETES_SERVICE_HOST: host = '', KUBERNETES_SERVICE_PORT: port = '443' } = this.#invocation.env;
    const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
    const namespace = readSetting(setting, () => readText(`${SERVICE_ACCOUNT}/namespace`).trim());
    const kubeconfig = {
      'current-context': 'pod',
      contexts: [{ name: 'pod', context: { cluster: 'pod', user: 'pod', namespace } }],
      clusters: [{ name: 'pod', cluster: { server, 'certificate-authority': `${SERVICE_ACCOUNT}/ca.crt` } }],
      users: [{ name: 'pod', user: { tokenFile: `${SERVICE_ACCOUNT}/token` } }],
    };
    return { text: JSON.stringify(kubeconfig) };
  }
}
