import * as z from 'zod/mini';
import type { ProviderOptions } from '../../cloud/provider.ts';
import { readSettings, type Block, type Setting } from '../../lib/config-schema.ts';
import { messageOf, UsageError } from '../../lib/errors.ts';
import { parseYaml } from '../../lib/text-files.ts';

export type ProgramName = 'haproxy' | 'nginx';
export type ProxyImages = Record<ProgramName, string>;

/** Each name includes its registry, because Podman does not assume Docker Hub. */
export const OFFICIAL_IMAGES: ProxyImages = {
  haproxy: 'docker.io/library/haproxy:3.2.21-alpine',
  nginx: 'docker.io/library/nginx:1.30.0-alpine-slim',
};

export const IMAGE_VARIABLES = { haproxy: 'UNDERKUBE_HAPROXY_IMAGE', nginx: 'UNDERKUBE_NGINX_IMAGE' };

const REFERENCE = /^[a-z0-9][\w.-]*(:\d+)?(\/[a-z0-9][\w.-]*)*(:\w[\w.-]*)?(@sha\d+:[0-9a-f]+)?$/;

const Reference = z.pipe(
  z.string().check(z.regex(REFERENCE)),
  z.transform((reference) => (/:[^/]+$/.test(reference) ? reference : `${reference}:latest`)),
);

const image = (program: ProgramName): Setting<string> => ({
  schema: Reference,
  expected: `an image name such as ${OFFICIAL_IMAGES[program]}`,
  default: OFFICIAL_IMAGES[program],
  help: `The image that runs ${program}.`,
});

const CONFIG = {
  keys: { images: { keys: { haproxy: image('haproxy'), nginx: image('nginx') }, unknown: 'refuse' } },
  unknown: 'refuse',
} satisfies Block;

/** Chooses each proxy's image. The environment overrides the cloud config, which overrides the official image. */
export function proxyImagesOf({ config, env }: Pick<ProviderOptions, 'config' | 'env'>): ProxyImages {
  const { value, problems } = readSettings(CONFIG, readConfig(config));
  const imageFor = (program: ProgramName): string => {
    const variable = IMAGE_VARIABLES[program];
    const { data } = Reference.safeParse(env[variable]);
    if (env[variable] && !data) problems.push(`${variable}: expected ${image(program).expected}`);
    return data ?? value.images[program];
  };
  const images = { haproxy: imageFor('haproxy'), nginx: imageFor('nginx') };
  if (problems.length > 0) throw new UsageError(problems);
  return images;
}

function readConfig(config = ''): unknown {
  try {
    return parseYaml(config);
  } catch (error) {
    throw new UsageError([`--cloud-config: ${messageOf(error)}`], { cause: error });
  }
}
