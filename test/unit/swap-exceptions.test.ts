import { expect, test } from 'vitest';
import { newService } from '../../lab/objects.ts';
import { exceptionFor, EXCEPTIONS } from '../../lab/swap/facts.ts';

const RANGES = { loadBalancerSourceRanges: ['10.1.0.0/16'] };
const LOCAL = { externalTrafficPolicy: 'Local' };

test.each([
  [RANGES, 'source ranges', '10.1.0.0/16', EXCEPTIONS.ranges],
  [RANGES, 'source ranges', '10.1.0.0/16,::/128', EXCEPTIONS.ranges],
  [RANGES, 'source ranges', '10.9.0.0/16', undefined],
  [{}, 'source ranges', '', undefined],
  [{}, 'selector', '', undefined],
  [{}, 'ready endpoints', '10.0.0.1 on a', undefined],
  [LOCAL, 'traffic policy', 'Local', undefined],
  [LOCAL, 'address', '192.0.2.9', undefined],
])(
  'in the swap test, a Service with %j whose %s becomes "%s" has the exception: %s',
  (options, fact, value, wanted) => {
    const service = newService('web', { externalTrafficPolicy: 'Cluster', ...options });
    expect(exceptionFor(service, fact, value)).toBe(wanted);
  },
);
