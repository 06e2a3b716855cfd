import { expect, test } from 'vitest';
import { checkPeriods } from '../../lab/faults/address-history.ts';

function verdictOn(periods: string[][]): string {
  let verdict = 'passes';
  try {
    checkPeriods('web', periods, () => (verdict = 'is excused'));
  } catch (error) {
    return error.message.startsWith('web lost its address') ? 'fails' : error.message;
  }
  return verdict;
}

test.each([
  [[['a']], 'passes'],
  [[['a', 'b']], 'fails'],
  [[['a', '', 'a']], 'fails'],
  [[['a', ''], []], 'fails'],
  [[['a'], [], ['b']], 'passes'],
  [[['a'], [], ['b', 'c']], 'fails'],
  [[['a'], [], ['a', '', 'b']], 'is excused'],
  [[[], [], ['a', 'b']], 'is excused'],
  [[['a'], [], ['a', '', 'b', '']], 'fails'],
])('in the randomized test, a Service that showed %j between its changes of type %s', (periods, verdict) => {
  expect(verdictOn(periods)).toBe(verdict);
});
