import type { Notice } from '../../../events/notice.ts';
import { transportOf } from '../client/resources.ts';

export function addressUnavailable(ip: string, why: string): Notice {
  return { reason: 'RequestedAddressUnavailable', message: `loadBalancerIP ${ip} ${why}. Correct or remove it.` };
}

export function portNotServed({ protocol, port }: { protocol: string; port: number }, why: string): Notice {
  return {
    reason: 'PortNotServed',
    message: `Port ${port}/${transportOf(protocol).toUpperCase()} is not served: ${why}.`,
  };
}
