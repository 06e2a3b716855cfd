import type { V1SubjectAccessReview, V1TokenReview } from '@kubernetes/client-node';
import type { KubeClient } from '../kube/client.ts';
import { ExpiringCache } from '../lib/expiring-cache.ts';

type Verdict = 'allowed' | 'unauthorized' | 'forbidden';

export type Authorize = (authorization: string | undefined, path: string) => Promise<Verdict>;

const REMEMBER_MS = 10_000;
/** This limit keeps a stream of made-up tokens from becoming a stream of requests to the API server. */
const MAX_REMEMBERED = 100;

/** Asks an API server who holds a bearer token, and whether they may GET a path. */
export function delegatedAuth(authenticator: KubeClient, authorizer: KubeClient): Authorize {
  const verdicts = new ExpiringCache<Verdict>({ valueMs: () => REMEMBER_MS, failureMs: REMEMBER_MS });

  const review = async (token: string, path: string): Promise<Verdict> => {
    const { status } = await authenticator.transport.send<V1TokenReview>({
      method: 'POST',
      path: '/apis/authentication.k8s.io/v1/tokenreviews',
      body: { spec: { token } },
    });
    if (!status?.authenticated) return 'unauthorized';
    const { username: user, uid, groups, extra } = status.user ?? {};
    const access = await authorizer.transport.send<V1SubjectAccessReview>({
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/subjectaccessreviews',
      body: { spec: { user, uid, groups, extra, nonResourceAttributes: { verb: 'get', path } } },
    });
    return access.status?.allowed ? 'allowed' : 'forbidden';
  };

  return async (authorization, path) => {
    const token = /^Bearer (\S+)$/i.exec(authorization ?? '')?.[1];
    if (!token) return 'unauthorized';
    const key = `${path} ${token}`;
    if (!verdicts.has(key) && verdicts.size === MAX_REMEMBERED) {
      throw new Error(`more than ${MAX_REMEMBERED} tokens in ${REMEMBER_MS / 1000} s`);
    }
    return verdicts.get(key, () => review(token, path));
  };
}
