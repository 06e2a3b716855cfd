import { isDeepStrictEqual } from 'node:util';
import type { Service, StringMap } from '../../../kube/objects.ts';

/** A selector that matches no Pod. Giving it to a mirror makes Kubernetes empty the endpoints that it wrote for that mirror. */
export const PARKED_SELECTOR: StringMap = { 'underkube.io/selects': 'nothing' };

export function isParked({ spec }: Service): boolean {
  return isDeepStrictEqual(spec?.selector, PARKED_SELECTOR);
}

/** Whether Kubernetes itself sends the mirror's traffic to Pods. */
export function selectsPods(mirror: Service): boolean {
  return Object.keys(mirror.spec?.selector ?? {}).length > 0 && !isParked(mirror);
}
