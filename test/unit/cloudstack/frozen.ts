/** Wraps a plan so that it throws if it changes anything that its arguments hold. */
export function withFrozenInput<Plan extends (...input: never[]) => unknown>(plan: Plan): Plan {
  return ((...input) => plan(...deepFreeze(input))) as Plan;
}

function deepFreeze<T>(value: T): T {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}
