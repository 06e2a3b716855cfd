/** Some checks need data or a program that this repository does not hold. An environment variable says where each is. */
const OUTSIDE_DATA = {
  UNDERKUBE_LAB_CRDS: {
    usedBy: /test\/(lab|e2e|package)\//,
    unchecked: "Objects were not checked against KubeVirt's and cert-manager's real schemas.",
    supply: 'a folder of their CRDs',
  },
  UNDERKUBE_CLOUDSTACK_RECORDINGS: {
    usedBy: /recordings\.test/,
    unchecked: 'The CloudStack client was not checked against replies that were recorded from real servers.',
    supply: 'a folder of those replies',
  },
  UNDERKUBE_CS_PYTHON: {
    usedBy: /double\.test/,
    unchecked: 'The CloudStack double was not checked by a client that we did not write.',
    supply: 'a Python that can import cs, such as /usr/bin/python3 with the package python3-cs',
  },
};

/** Where the data is, or an empty string if the run goes without. A test must fail if nothing is found there. */
export function outsideData(variable: keyof typeof OUTSIDE_DATA): string {
  return process.env[variable] ?? '';
}

/** Prints what a run of these test files, or of all, has left unchecked. */
export function reportUnchecked(testFiles?: string[]): void {
  const lines = Object.entries(OUTSIDE_DATA)
    .filter(
      ([variable, { usedBy }]) => !process.env[variable] && (testFiles?.some((file) => usedBy.test(file)) ?? true),
    )
    .map(([variable, { unchecked, supply }]) => `* ${unchecked}\n  Set ${variable} to ${supply}.`);
  if (lines.length === 0) return;
  const rule = '='.repeat(100);
  console.warn(
    [rule, 'NOT CHECKED IN THIS RUN', ...lines, 'See "Optional data" in docs/development.md.', rule].join('\n'),
  );
}
