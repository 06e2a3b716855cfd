import { randomUUID } from 'node:crypto';
import { renameSync, writeFileSync } from 'node:fs';
import { connect } from '../api-server.ts';
import type { Cluster, User } from '../cluster.ts';
import type { Grant } from '../grants.ts';
import { FaultProxy, type Exchange } from './proxy.ts';

/** The product's way to one server, and what can go wrong with it. */
export interface Link {
  proxy: FaultProxy;
  /** Has the server refuse the product's credential. Returns what gives the product a good one. */
  expireCredential(): () => void;
  /** Kills the server, and resolves when it serves again with its data. */
  restartServer(): Promise<void>;
  close(): void;
}

/**
 * A way to an API server through a proxy, for a new user with these grants. That user's kubeconfig holds a token, which
 * the proxy checks and exchanges for a certificate.
 */
export async function linkTo(cluster: Cluster, grants: Grant[]): Promise<Link & { user: User }> {
  const { server } = cluster;
  const user = await cluster.user(grants);
  const upstream = connect(server.name, user.kubeconfig);
  let token = randomUUID();
  const proxy = await FaultProxy.start({
    target: server.url,
    agent: (await upstream.kubeconfig.requestDefaults()).options.agent,
    keyPair: await server.authority.issue({ name: 'proxy' }),
    isWrite,
    isAuthentic: ({ authorization }) => authorization === `Bearer ${token}`,
  });
  const kubeconfig = server.files.path('kubeconfig');
  const issue = (): void => {
    writeFileSync(`${kubeconfig}.new`, server.kubeconfigText({ token }, { server: proxy.url }));
    renameSync(`${kubeconfig}.new`, kubeconfig);
  };
  issue();
  return {
    proxy,
    user: { ...user, kubeconfig },
    expireCredential() {
      token = randomUUID();
      return issue;
    },
    restartServer: () => server.restart(),
    close() {
      proxy.close();
      upstream.close();
    },
  };
}

function isWrite({ method, url }: Exchange): boolean {
  return method !== 'GET' && !/\/leases\b|reviews$/.test(url);
}
