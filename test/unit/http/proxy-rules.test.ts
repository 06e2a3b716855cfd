import { expect, test } from 'vitest';
import { proxyFromEnvironment } from '../../../src/lib/http/proxy-rules.ts';

const proxyFor = (server: string, env: Record<string, string>) => proxyFromEnvironment(new URL(server), env)?.href;

test.for([
  ['https://a.test', { HTTPS_PROXY: 'http://p:1' }, 'http://p:1/'],
  ['https://a.test', { https_proxy: 'https://p:1' }, 'https://p:1/'],
  ['https://a.test', { HTTPS_PROXY: 'http://upper', https_proxy: 'http://lower' }, 'http://upper/'],
  ['https://a.test', { HTTPS_PROXY: '', https_proxy: 'http://lower' }, 'http://lower/'],
  ['https://a.test', { HTTPS_PROXY: 'p:3128' }, 'http://p:3128/'],
  ['https://a.test', { HTTPS_PROXY: 'me:pw@[fd00::1]:3128' }, 'http://me:pw@[fd00::1]:3128/'],
  ['https://a.test', { HTTPS_PROXY: 'socks5://p' }, 'socks5://p'],
  ['https://a.test', { HTTP_PROXY: 'http://p', ALL_PROXY: 'http://p' }, undefined],
  ['https://a.test', { HTTPS_PROXY: 'http://p', no_proxy: 'a.test' }, undefined],
  ['http://a.test', { HTTPS_PROXY: 'http://p' }, undefined],
  ['http://a.test', { http_proxy: 'http://p' }, 'http://p/'],
  ['https://localhost:6443', { HTTPS_PROXY: 'http://p' }, undefined],
  ['https://127.9.9.9', { HTTPS_PROXY: 'http://p' }, undefined],
  ['https://[::1]', { HTTPS_PROXY: 'http://p' }, undefined],
  ['https://[::ffff:127.0.0.1]', { HTTPS_PROXY: 'http://p' }, undefined],
] as const)('%s with %j goes through %s', ([server, env, proxy]) => {
  expect(proxyFor(server, env)).toBe(proxy);
});

test.for([
  ['*', ['a.test', '10.0.0.1'], []],
  ['', [], ['a.test', '10.0.0.1']],
  ['a.test', ['a.test', 'api.a.test:6443', 'A.TEST'], ['ba.test', 'a.test.example']],
  ['.a.test', ['api.a.test'], ['a.test']],
  ['*.a.test', ['api.a.test'], ['a.test']],
  [' B.test ,, A.test ', ['a.test', 'b.test'], ['c.test']],
  ['a.test:6443', ['a.test:6443', 'api.a.test:6443'], ['a.test']],
  ['a.test:443', ['a.test'], ['a.test:6443']],
  [':443', [], ['a.test']],
  ['10.96.0.1', ['10.96.0.1:6443'], ['10.96.0.10']],
  ['10.96.0.1:443', ['10.96.0.1'], ['10.96.0.1:6443']],
  ['0.1', [], ['10.96.0.1']],
  ['10.96.0.9/12', ['10.96.0.1', '10.111.0.1:6443'], ['10.112.0.1', 'a.test', '[fd00::1]']],
  ['10.96.0.0/33', [], ['10.96.0.1']],
  ['FD00:0::1', ['[fd00::1]:6443'], ['[fd00::2]']],
  ['[fd00::1]:6443', ['[fd00::1]:6443'], ['[fd00::1]']],
  ['fd00::/108', ['[fd00::1]'], ['[fd01::1]', '10.96.0.1']],
] as const)('NO_PROXY=%j names %j and not %j', ([NO_PROXY, named, others]) => {
  const direct = [...named, ...others].filter((host) => !proxyFor(`https://${host}`, { HTTPS_PROXY: 'p', NO_PROXY }));

  expect(direct).toEqual(named);
});

test.for(['ftp://me:hunter2@p', 'http://me:hunter2@p:port'])('%s is refused, and not quoted', (HTTPS_PROXY) => {
  expect(() => proxyFor('https://a.test', { HTTPS_PROXY })).toThrow(/^HTTPS_PROXY is not an http:.* URL$/);
});
