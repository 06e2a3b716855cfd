import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { UsageError } from '../events/errors.ts';
import type { ClusterName, Provider } from '../cloud/provider.ts';
import { KubeClient } from '../kube/client.ts';
import type { KubeconfigSource } from '../kube/kubeconfig.ts';
import { isLabelValue } from '../kube/names.ts';
import { secretKubeconfig, type SecretKey } from '../kube/secret-kubeconfig.ts';
import { readText } from '../lib/text-files.ts';
import { messageOf } from '../telemetry/log.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import type { Invocation } from './command.ts';
import type { Values } from './flags/parser.ts';
import type { CONNECTION_FLAGS } from './flags/table.ts';
import { PROVIDER_BY_PROGRAM, PROVIDERS } from './providers.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Turns the connection flags into clients and a provider. Whatever is wrong with them is a UsageError. */
export class Connections {
  readonly #flags: Values<typeof CONNECTION_FLAGS>;
  readonly #invocation: Invocation;
  readonly #telemetry: Telemetry;
  #tenant: KubeClient | undefined;

  constructor(flags: Values<typeof CONNECTION_FLAGS>, invocation: Invocation, telemetry: Telemetry) {
    this.#flags = flags;
    this.#invocation = invocation;
    this.#telemetry = telemetry;
  }

  clusterName(): ClusterName {
    const typed = this.#flags['cluster-name'];
    if (typed === undefined) return { name: 'kubernetes', given: false };
    // Manifests have no shell to take the quotes off.
    const name = typed.replace(/^(["'])(.*)\1$/, '$2');
    if (!name || !isLabelValue(name)) {
      throw new UsageError([
        `--cluster-name: expected up to 63 letters, digits, -, _ and ., not ${JSON.stringify(typed)}`,
      ]);
    }
    if (name !== typed) this.#telemetry.log.warn({ name }, 'removed the quotes around --cluster-name');
    return { name, given: true };
  }

  /** With `tenant: false`, the provider must do without asking the tenant for its credentials. */
  async provider({ publishPorts = false, tenant = true } = {}): Promise<Provider> {
    const { program, env, signal } = this.#invocation;
    const name = this.#flags['cloud-provider'] ?? PROVIDER_BY_PROGRAM[program] ?? '';
    const load = Object.hasOwn(PROVIDERS, name) ? PROVIDERS[name] : undefined;
    if (!load) {
      const found = name ? `, not ${JSON.stringify(name)}` : '';
      throw new UsageError([`--cloud-provider: expected one of ${Object.keys(PROVIDERS).join(', ')}${found}`]);
    }
    const connectBySecret = async (secret: SecretKey): Promise<KubeClient> =>
      this.#load('infra', `Secret ${secret.name}`, await secretKubeconfig(this.tenant(), secret, signal));
    const file = this.#flags['cloud-config'];
    return (await load()).openProvider({
      config: file && usable(`--cloud-config: ${file}`, () => readText(file)),
      env,
      publishPorts,
      telemetry: this.#telemetry,
      connect: (kubeconfig) =>
        this.#load('infra', 'kubeconfig', pathOrText(kubeconfig) ?? this.#inCluster('kubeconfig')),
      connectBySecret: tenant ? connectBySecret : undefined,
    });
  }

  tenant(): KubeClient {
    const { kubeconfig: file, master: server } = this.#flags;
    this.#tenant ??= this.#load('tenant', '--kubeconfig', {
      ...(file ? { file } : this.#inCluster('--kubeconfig')),
      server,
    });
    return this.#tenant;
  }

  /** A tenant that the provider found. */
  discovered(kubeconfig: string, telemetry: Telemetry = this.#telemetry): KubeClient {
    return KubeClient.load('tenant', { text: kubeconfig, selfContained: true }, telemetry);
  }

  /** The cluster that vouches for readers of metrics: the one named, else the Pod's own, else the tenant. */
  delegate(flag: string, file: string | undefined): KubeClient {
    if (file) return this.#load('auth', flag, { file });
    const inAnotherCluster = this.#flags.kubeconfig && this.#isInCluster();
    return inAnotherCluster ? this.#load('auth', flag, this.#inCluster(flag)) : this.tenant();
  }

  #load(name: string, setting: string, source: KubeconfigSource): KubeClient {
    const defaultCaFile = this.#invocation.env['SSL_CERT_FILE'];
    // Assigned, not copied: a Secret's text is updated in place.
    return usable(setting, () => KubeClient.load(name, Object.assign(source, { defaultCaFile }), this.#telemetry));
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
    const namespace = usable(setting, () => readText(`${SERVICE_ACCOUNT}/namespace`).trim());
    const kubeconfig = {
      'current-context': 'pod',
      contexts: [{ name: 'pod', context: { cluster: 'pod', user: 'pod', namespace } }],
      clusters: [{ name: 'pod', cluster: { server, 'certificate-authority': `${SERVICE_ACCOUNT}/ca.crt` } }],
      users: [{ name: 'pod', user: { tokenFile: `${SERVICE_ACCOUNT}/token` } }],
    };
    return { text: JSON.stringify(kubeconfig) };
  }
}

/** A kubeconfig's own text has several lines, or is one line of JSON or flow YAML. */
function pathOrText(kubeconfig: string | undefined): KubeconfigSource | undefined {
  if (!kubeconfig?.trim()) return undefined;
  return /\n|^\{/.test(kubeconfig.trim()) ? { text: kubeconfig } : { file: kubeconfig.trim() };
}

function usable<T>(setting: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new UsageError([`${setting}: ${messageOf(error)}`], { cause: error });
  }
}
