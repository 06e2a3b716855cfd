import { createHash } from 'node:crypto';
import { join } from 'node:path';
import * as z from 'zod/mini';
import type { ProviderOptions } from '../../../cloud/provider.ts';
import { UsageError } from '../../../lib/errors.ts';

/** Where a container engine may be listening. */
export interface EngineEndpoint {
  /** The address, in the form that `DOCKER_HOST` uses. */
  address: string;
  connect: { socketPath: string } | { host: string; port: number };
  /** The folder of ca.pem, cert.pem and key.pem, when the engine speaks TLS. */
  certificates?: string;
}

type Env = ProviderOptions['env'];

/** A file's text, or undefined when it cannot be read. */
type ReadFile = (path: string) => string | undefined;

const DockerConfig = z.object({ currentContext: z.string() });
const DockerContext = z.object({ Endpoints: z.object({ docker: z.object({ Host: z.string() }) }) });

/** Lists the endpoints to try, in order. If the user has named an endpoint, we try no other, so that we never serve the wrong engine. */
export function engineEndpointsOf(env: Env, platform: NodeJS.Platform, read: ReadFile): EngineEndpoint[] {
  const home = env['HOME'] ?? env['USERPROFILE'];
  const dockerFolder = env['DOCKER_CONFIG'] || join(home ?? '/', '.docker');
  const parse = (setting: string, address: string): EngineEndpoint =>
    parseEndpoint(setting, address, env, dockerFolder);

  for (const setting of ['DOCKER_HOST', 'CONTAINER_HOST']) {
    const address = env[setting];
    if (address) return [parse(setting, address)];
  }
  const podmanOnly = env['KIND_EXPERIMENTAL_PROVIDER'] === 'podman';
  const context = podmanOnly ? undefined : contextHost(env, dockerFolder, read);
  if (context) return [parse('the Docker context', context)];

  const { docker, podman } = usualAddresses(env, platform, home);
  return [...(podmanOnly ? [] : docker), ...podman].map((address) => parse('the default socket', address));
}

function usualAddresses(env: Env, platform: NodeJS.Platform, home: string | undefined) {
  if (platform === 'win32') {
    return { docker: ['npipe:////./pipe/docker_engine'], podman: ['npipe:////./pipe/podman-machine-default'] };
  }
  const under = (folder: string | undefined, path: string) => (folder ? [`unix://${join(folder, path)}`] : []);
  const runtime = env['XDG_RUNTIME_DIR'];
  return {
    docker: [
      'unix:///var/run/docker.sock',
      ...under(runtime, 'docker.sock'),
      ...under(home, '.docker/run/docker.sock'),
    ],
    podman:
      platform === 'darwin'
        ? under(env['TMPDIR'], 'podman/podman-machine-default-api.sock')
        : [...under(runtime, 'podman/podman.sock'), 'unix:///run/podman/podman.sock'],
  };
}

/** Docker Desktop, Colima, OrbStack and rootless Docker select their engine with a context, which kind follows. */
function contextHost(env: Env, dockerFolder: string, read: ReadFile): string | undefined {
  const json = (...path: string[]): unknown => {
    try {
      return JSON.parse(read(join(dockerFolder, ...path)) ?? '');
    } catch {
      return undefined;
    }
  };
  const name = env['DOCKER_CONTEXT'] || DockerConfig.safeParse(json('config.json')).data?.currentContext;
  if (!name || name === 'default') return undefined;
  const folder = createHash('sha256').update(name).digest('hex');
  const context = DockerContext.safeParse(json('contexts', 'meta', folder, 'meta.json'));
  if (context.success) return context.data.Endpoints.docker.Host;
  throw new UsageError([`the Docker context: ${JSON.stringify(name)} cannot be read; set DOCKER_HOST`]);
}

function parseEndpoint(setting: string, address: string, env: Env, dockerFolder: string): EngineEndpoint {
  const [, scheme = 'tcp', rest = ''] = /^(?:(\w+):\/\/)?(.*)$/s.exec(address) ?? [];
  if (scheme === 'unix' && rest) return { address, connect: { socketPath: rest } };
  if (scheme === 'npipe' && rest) return { address, connect: { socketPath: rest.replaceAll('/', '\\') } };
  const url = scheme === 'tcp' ? URL.parse(`tcp://${rest}`) : null;
  if (!url?.hostname) {
    const hint = scheme === 'ssh' ? '; forward the remote socket with ssh -L and name the local end' : '';
    throw new UsageError([`${setting}: expected unix://PATH, npipe://PATH or tcp://HOST:PORT${hint}`]);
  }
  const certificates = env['DOCKER_TLS_VERIFY'] ? env['DOCKER_CERT_PATH'] || dockerFolder : undefined;
  const port = Number(url.port) || (certificates ? 2376 : 2375);
  return { address: `tcp://${url.host}`, connect: { host: url.hostname.replace(/^\[|\]$/g, ''), port }, certificates };
}
