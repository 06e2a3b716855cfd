import type { V1SelfSubjectReview, VersionInfo } from '@kubernetes/client-node';
import type { Finding } from '../cloud/diagnostics.ts';
import { hasCode } from '../kube/api-error.ts';
import type { KubeClient, Permission } from '../kube/client.ts';
import { messageOf } from '../lib/errors.ts';

// The checks that `underkube doctor` makes of any Kubernetes API server, tenant or infra.

/** Several verbs on one resource. */
export interface Need extends Omit<Permission, 'verb'> {
  verbs: string[];
}

/** A check that cannot be made has failed, and the others go on. */
export function attempt(check: string, look: () => Promise<Finding[]>): Promise<Finding[]> {
  return look().catch((error: unknown) => {
    const fix = hasCode(error, 403) ? 'Grant that permission.' : 'Remove the cause that is named, and run this again.';
    return [{ check, result: 'failed', detail: `Cannot be checked: ${messageOf(error)}.`, fix }];
  });
}

/** `setting` is where the credential comes from. The user is named, since every later answer holds for that user alone. */
export async function checkConnection({ name, transport, kubeconfig }: KubeClient, setting: string): Promise<Finding> {
  const check = `${name} connection`;
  try {
    const [{ gitVersion }, review] = await Promise.all([
      transport.send<VersionInfo>({ method: 'GET', path: '/version' }),
      transport
        .send<V1SelfSubjectReview>({
          method: 'POST',
          path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
          body: {},
        })
        .catch((error: unknown) => {
          // Servers before 1.28 cannot say.
          if (!hasCode(error, 404)) throw error;
        }),
    ]);
    const user = review?.status?.userInfo?.username;
    return {
      check,
      result: 'ok',
      detail: `${kubeconfig.server}, Kubernetes ${gitVersion}${user ? `, as ${user}` : ''}.`,
    };
  } catch (error) {
    const fix = hasCode(error, 401, 403)
      ? `Renew the credential in ${setting}.`
      : `Check the server and its certificate authority in ${setting}, and that this machine can reach it.`;
    return { check, result: 'failed', detail: `${kubeconfig.server}: ${messageOf(error)}.`, fix };
  }
}

/** The RBAC rules that the client lacks, ready to paste into a role. */
export async function missingRules(client: KubeClient, needs: Need[]): Promise<string[]> {
  const rules = needs.map(async ({ verbs, ...target }) => {
    const allowed = await Promise.all(verbs.map((verb) => client.may({ verb, ...target })));
    const missing = verbs.filter((_, at) => !allowed[at]);
    if (missing.length === 0) return [];
    const { resource, subresource, namespace, name } = target;
    const fields = [
      `apiGroups: [${resource.group || "''"}]`,
      `resources: [${resource.plural}${subresource ? `/${subresource}` : ''}]`,
      ...(name ? [`resourceNames: [${name}]`] : []),
      `verbs: [${missing.join(', ')}]`,
    ];
    return [`${namespace ? `Role in ${namespace}` : 'ClusterRole'}: { ${fields.join(', ')} }`];
  });
  return (await Promise.all(rules)).flat();
}

export async function checkPermissions(client: KubeClient, needs: Need[]): Promise<Finding> {
  const check = `${client.name} permissions`;
  const items = await missingRules(client, needs);
  if (items.length === 0) return { check, result: 'ok', detail: 'All that are required are granted.' };
  const fix = `Add these rules to the provider's roles in the ${client.name} cluster.`;
  return { check, result: 'failed', detail: 'The provider cannot work without these.', items, fix };
}

/** A permission that only one feature needs. It is silent when granted. */
export async function checkOptional(
  client: KubeClient,
  needs: Need[],
  { check, loss, otherwise }: { check: string; loss: string; otherwise?: string },
): Promise<Finding[]> {
  const items = await missingRules(client, needs);
  if (items.length === 0) return [];
  const fix = `Add ${items.length === 1 ? 'this rule' : 'these rules'} to the provider's roles in the ${client.name} cluster${otherwise ? `, or ${otherwise}` : ''}.`;
  return [{ check, result: 'warning', detail: loss, items, fix }];
}
