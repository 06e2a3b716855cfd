import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { Authority } from '../../../lab/pki.ts';
import { Workspace } from '../../../lab/workspace.ts';
import { EngineConnection, negotiate } from '../../../src/providers/kind/engine/connection.ts';
import { engineEndpointsOf } from '../../../src/providers/kind/engine/endpoints.ts';
import { packFile, unpackFile } from '../../../src/providers/kind/engine/tar.ts';

const files = new Workspace();
afterAll(() => files.remove());

describe('where the engine is looked for', () => {
  const colima = createHash('sha256').update('colima').digest('hex');
  const disk: Record<string, string> = {
    '/home/context/.docker/config.json': '{"currentContext":"colima"}',
    [`/home/context/.docker/contexts/meta/${colima}/meta.json`]:
      '{"Endpoints":{"docker":{"Host":"unix:///colima.sock"}}}',
  };
  const lookUp = (env: Record<string, string>, platform: NodeJS.Platform = 'linux') =>
    engineEndpointsOf(env, platform, (path) => disk[path]);

  test.each<[string, Record<string, string>, NodeJS.Platform, string[]]>([
    [
      'DOCKER_HOST beats all else',
      { DOCKER_HOST: 'unix:///a', CONTAINER_HOST: 'unix:///b', HOME: '/home/context' },
      'linux',
      ['unix:///a'],
    ],
    ["Podman's variable is read", { DOCKER_HOST: '', CONTAINER_HOST: 'unix:///b' }, 'linux', ['unix:///b']],
    ['the current Docker context is followed', { HOME: '/home/context' }, 'darwin', ['unix:///colima.sock']],
    [
      "Docker's sockets come before Podman's",
      { HOME: '/home/context', DOCKER_CONTEXT: 'default', XDG_RUNTIME_DIR: '/run/user/1' },
      'linux',
      [
        'unix:///var/run/docker.sock',
        'unix:///run/user/1/docker.sock',
        'unix:///home/context/.docker/run/docker.sock',
        'unix:///run/user/1/podman/podman.sock',
        'unix:///run/podman/podman.sock',
      ],
    ],
    [
      "kind's choice of Podman is followed",
      { HOME: '/home/context', KIND_EXPERIMENTAL_PROVIDER: 'podman' },
      'linux',
      ['unix:///run/podman/podman.sock'],
    ],
    ['Windows has pipes', {}, 'win32', ['npipe:////./pipe/docker_engine', 'npipe:////./pipe/podman-machine-default']],
  ])('%s', (_, env, platform, addresses) => {
    expect(lookUp(env, platform).map(({ address }) => address)).toEqual(addresses);
  });

  test.each([
    ['npipe:////./pipe/x', { socketPath: '\\\\.\\pipe\\x' }],
    ['tcp://[::1]:80', { host: '::1', port: 80 }],
    ['engine.example', { host: 'engine.example', port: 2375 }],
  ])('%s is understood', (DOCKER_HOST, connect) => {
    expect(lookUp({ DOCKER_HOST })[0]?.connect).toEqual(connect);
  });

  test.each([
    [{ DOCKER_HOST: 'ssh://me:secret@host' }, /^DOCKER_HOST: expected unix:[^@]*ssh -L[^@]*$/],
    [{ DOCKER_HOST: 'unix://' }, /^DOCKER_HOST: expected/],
    [{ DOCKER_CONTEXT: 'gone' }, /"gone" cannot be read/],
  ])('%o is refused', (env, message) => {
    expect(() => lookUp(env)).toThrow(message);
  });
});

describe('the connection', () => {
  const newEngine: RequestListener = ({ url }, response) =>
    response.end(
      JSON.stringify(url === '/version' ? { Version: '31', ApiVersion: '1.100', MinAPIVersion: '1.50' } : url),
    );

  async function serve(listener: RequestListener) {
    const socketPath = files.path('engine.sock');
    const server = createServer(listener).listen(socketPath);
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    return { server, address: `unix://${socketPath}`, connect: { socketPath } };
  }

  test.each([
    ['1.41', '1.12', '1.41'],
    ['1.52', '1.44', '1.44'],
    ['1.9', undefined, '1.9'],
    ['1.100', '1.50', '1.50'],
  ])('an engine with API %s, down to %s, is spoken to in %s', (newest, oldest, chosen) => {
    expect(negotiate(newest, oldest)).toBe(chosen);
  });

  test('it passes over what is no engine, and never moves to another once one has answered', async () => {
    const [website, first, second] = [
      await serve((_, response) => response.end('<html>')),
      await serve(newEngine),
      await serve(newEngine),
    ];
    const connection = new EngineConnection([website, first, second]);
    const ask = async () => String(await connection.send({ method: 'GET', path: '/info' }));
    expect(await ask()).toBe('"/v1.50/info"');

    await once(first.server.close(), 'close');

    for (const _ of [1, 2])
      await expect(ask()).rejects.toThrow(`No container engine answers at ${first.address} (no such socket).`);
  });

  test('with DOCKER_TLS_VERIFY both sides show a certificate', async () => {
    const authority = await Authority.create('engine-ca');
    const pair = await authority.issue({ name: 'engine' });
    const server = createTlsServer({ ...pair, ca: authority.cert, requestCert: true }, newEngine).listen(
      0,
      '127.0.0.1',
    );
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    const folder = dirname(files.write('ca.pem', authority.cert));
    for (const [name, pem] of Object.entries(pair)) writeFileSync(join(folder, `${name}.pem`), pem);
    const DOCKER_HOST = `tcp://127.0.0.1:${(server.address() as AddressInfo).port}`;

    const endpoints = engineEndpointsOf(
      { DOCKER_HOST, DOCKER_TLS_VERIFY: '1', DOCKER_CERT_PATH: folder },
      'linux',
      () => undefined,
    );

    expect((await new EngineConnection(endpoints).info()).version).toBe('31');
  });
});

describe('archives', () => {
  test('any text survives packing', () => {
    const text = fc.string({ unit: 'grapheme', maxLength: 600, size: 'max' });
    fc.assert(
      fc.property(text, (each) => {
        expect(unpackFile(packFile('file', each))).toBe(each);
      }),
      { seed: 1 },
    );
  });

  test("tar reads what is packed, and tar's extended headers are passed over", () => {
    const folder = dirname(files.path('any'));
    execFileSync('tar', ['-x', '-C', folder], { input: packFile('file', 'zwölf') });
    expect(readFileSync(join(folder, 'file'), 'utf8')).toBe('zwölf');
    expect(unpackFile(execFileSync('tar', ['-c', '--format=pax', '-C', folder, 'file']))).toBe('zwölf');
  });

  test('a cut archive is an error', () => {
    expect(() => unpackFile(packFile('file', 'x'.repeat(100)).subarray(0, 550))).toThrow('no plain file');
  });
});
