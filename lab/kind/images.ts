import { chmodSync, copyFileSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { OFFICIAL_IMAGES } from '../../src/providers/kind/config.ts';
import { run } from '../processes.ts';

/** A root file system as a tar archive, and the Dockerfile instructions that go with it. */
export interface Image {
  name: string;
  archive: string;
  instructions: string[];
}

export const NODE_IMAGE = 'localhost/stand-in-node:1';

const PROXY_PACKAGES = ['haproxy', 'nginx', 'libnginx-mod-stream'];

/**
 * Debian's HAProxy and nginx under the official images' names, with their paths, users and entry points,
 * and an image in which this Node's binary can run.
 */
export async function buildImages(folder: string): Promise<Record<'haproxy' | 'nginx' | 'node', Image>> {
  const debian = await unpackPackages(join(folder, 'debian'));
  const libraries = readdirSync(join(debian, 'usr/lib')).map((name) => join(debian, 'usr/lib', name));
  const [haproxy, nginx, node] = [new Root(folder, 'haproxy'), new Root(folder, 'nginx'), new Root(folder, 'node')];

  await haproxy.addProgram(join(debian, 'usr/sbin/haproxy'), '/usr/local/sbin/haproxy', libraries);
  // glibc loads libgcc for a threaded program without its being linked, and Node is linked to it.
  await haproxy.addLibraries(process.execPath, []);
  haproxy.write('/usr/local/bin/docker-entrypoint.sh', '#!/bin/sh\nshift\nexec haproxy -W -db "$@"\n');
  haproxy.addUser('haproxy', 99, '/var/lib/haproxy');

  // The official nginx has the stream module built in, and Debian's loads it.
  await nginx.addProgram(join(debian, 'usr/sbin/nginx'), '/usr/lib/nginx/nginx', libraries);
  await nginx.addProgram(join(debian, 'usr/lib/nginx/modules/ngx_stream_module.so'), '/usr/lib/nginx/stream.so', []);
  nginx.write(
    '/usr/sbin/nginx',
    `#!/bin/sh\nexec /usr/lib/nginx/nginx -g 'load_module /usr/lib/nginx/stream.so;' "$@"\n`,
  );
  nginx.write('/docker-entrypoint.sh', '#!/bin/sh\nexec "$@"\n');
  nginx.addUser('nginx', 101, '/var/cache/nginx');

  await node.addLibraries(process.execPath, []);
  node.write('/etc/kubernetes/.keep', '');

  return {
    haproxy: await haproxy.pack(OFFICIAL_IMAGES.haproxy, [
      'ENTRYPOINT ["docker-entrypoint.sh"]',
      'CMD ["haproxy", "-f", "/usr/local/etc/haproxy/haproxy.cfg"]',
      'USER haproxy',
      'WORKDIR /var/lib/haproxy',
    ]),
    nginx: await nginx.pack(OFFICIAL_IMAGES.nginx, [
      'ENTRYPOINT ["/docker-entrypoint.sh"]',
      'CMD ["nginx", "-g", "daemon off;"]',
      'EXPOSE 80',
    ]),
    node: await node.pack(NODE_IMAGE, []),
  };
}

/** Installing the packages would start them as services, so they are only unpacked, with the libraries that we lack. */
async function unpackPackages(folder: string): Promise<string> {
  mkdirSync(folder, { recursive: true });
  const download = async (): Promise<void> => {
    const plan = await run('apt-get', ['--simulate', 'install', '--no-install-recommends', ...PROXY_PACKAGES]);
    const libraries = [...plan.stdout.matchAll(/^Inst (lib\S+)/gm)].map(([, name = '']) => name);
    await run('apt-get', ['download', ...new Set([...PROXY_PACKAGES, ...libraries])], { cwd: folder });
  };
  await download().catch(() => run('apt-get', ['update']).then(download));
  for (const file of readdirSync(folder)) await run('dpkg', ['--extract', join(folder, file), folder]);
  return folder;
}

class Root {
  readonly #folder: string;

  constructor(parent: string, name: string) {
    this.#folder = join(parent, name);
    copyFileSync('/bin/busybox', this.#place('/bin/busybox'));
    symlinkSync('busybox', this.#place('/bin/sh'));
    chmodSync(dirname(this.#place('/tmp/file')), 0o1777);
  }

  write(path: string, text: string): void {
    writeFileSync(this.#place(path), text, { mode: 0o755 });
  }

  addUser(name: string, id: number, home: string): void {
    this.write('/etc/passwd', `root:x:0:0::/:/bin/sh\n${name}:x:${id}:${id}::${home}:/bin/sh\n`);
    this.write('/etc/group', `root:x:0:\n${name}:x:${id}:\n`);
    this.write(`${home}/.keep`, '');
  }

  async addProgram(file: string, path: string, searchPath: string[]): Promise<void> {
    copyFileSync(file, this.#place(path));
    await this.addLibraries(file, searchPath);
  }

  async addLibraries(file: string, searchPath: string[]): Promise<void> {
    const { stdout } = await run('ldd', [file], { env: { LD_LIBRARY_PATH: searchPath.join(':') } });
    for (const [, name, library = ''] of stdout.matchAll(/^\s*(?:(\S+) => )?(\/\S+)/gm)) {
      copyFileSync(library, this.#place(name && !name.startsWith('/') ? `/lib/${name}` : (name ?? library)));
    }
  }

  async pack(name: string, instructions: string[]): Promise<Image> {
    const archive = `${this.#folder}.tar`;
    await run('tar', ['--create', `--file=${archive}`, `--directory=${this.#folder}`, '.']);
    return { name, archive, instructions: ['ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/bin', ...instructions] };
  }

  #place(path: string): string {
    mkdirSync(dirname(join(this.#folder, path)), { recursive: true });
    return join(this.#folder, path);
  }
}
