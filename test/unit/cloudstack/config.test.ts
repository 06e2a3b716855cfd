import { expect, test } from 'vitest';
import { parseConfig } from '../../../src/providers/cloudstack/config/config.ts';

const PLAIN = '[Global]\napi-url = https://cloud.example.com/client/api\napi-key = KEY\nsecret-key = SECRET\n';

function problemsOf(text: string | undefined): string[] {
  try {
    parseConfig(text);
    return [];
  } catch (error) {
    return error.problems;
  }
}

test.each([
  ['CRLF and a byte order mark', `\uFEFF${PLAIN.replaceAll('\n', '\r\n')}`],
  ['another letter case', PLAIN.replace('Global', 'GLOBAL').replace('api-key', 'API-Key')],
  ['indentation and no spaces', PLAIN.replaceAll(' = ', '=').replace(/^/gm, ' \t')],
  ['double quotes', PLAIN.replace(/= (.*)/g, '= "$1"')],
  ['single quotes', PLAIN.replace(/= (.*)/g, "= '$1'")],
  ['comments', `# top\n${PLAIN.replaceAll('\n', ' ; the "same\n# note\n')}`],
  ['empty optional keys', `${PLAIN}project-id =\nzone = ""\nregion = \nssl-no-verify =`],
  ['a repeated key', PLAIN.replace('[Global]', '[Global]\napi-key = OLD')],
])('a file with %s reads as the plain one', (_, text) => {
  expect(parseConfig(text)).toEqual(parseConfig(PLAIN));
});

test.each([
  ['"a;b#c"', 'a;b#c'],
  ['"a;b#c" ; note', 'a;b#c'],
  ['a;b', 'a'],
  ['"a\\"b\\\\c"', 'a"b\\c'],
  ['ab==', 'ab=='],
  ['true', 'true'],
  ['007', '007'],
])('the secret written as %s is %s', (written, secretKey) => {
  expect(parseConfig(`${PLAIN}secret-key = ${written}`)).toMatchObject({ secretKey });
});

test.each([
  ['', true],
  ['ssl-no-verify', false],
  ['ssl-no-verify = Yes', false],
  ['ssl-no-verify = "1"', false],
  ['ssl-no-verify = off', true],
])('with "%s", whether certificates are verified is %s', (line, verifyTls) => {
  expect(parseConfig(PLAIN + line)).toMatchObject({ verifyTls });
});

test('every problem is listed by its key or line', () => {
  const text =
    'zone = a\n[Global]\napi-url = cloud.example.com\nproject_id = 1\nssl-no-verify = maybe\nregion = EU West\nversion = new\napi-key = “KEY”';
  expect(problemsOf(text).map((problem) => problem.split(':')[0])).toEqual([
    'zone (line 1)',
    'project_id (line 4)',
    'api-url',
    'api-key',
    'secret-key',
    'ssl-no-verify',
    'region',
    'version',
  ]);
  expect(problemsOf(undefined)).toEqual([expect.stringContaining('--cloud-config')]);
});

test.each([
  'secret-key = "hunter2hunter2',
  'secret-key: hunter2hunter2',
  'hunter2hunter2',
  'hunter2hunter2hunter2hunter2==',
  'api-url = https://me:hunter2@cloud.example.com/',
])('the problem with the line %s does not quote the secret', (line) => {
  const problems = problemsOf(PLAIN + line);
  expect(problems).toHaveLength(1);
  expect(problems[0]).not.toContain('hunter2');
});
