import type { Finding } from '../../../cloud/diagnostics.ts';
import type { Node } from '../../../kube/objects.ts';
import { messageOf } from '../../../lib/errors.ts';
import { isBackend, noBackendNodes } from '../../../plans/backends.ts';
import type { KindCluster } from '../cluster.ts';
import { isRunning, type Container } from '../engine/containers.ts';
import { containerAddresses, nodeContainers, nodeNetworkOf, noSuchCluster } from '../machines/node-containers.ts';

/** cloud-provider-kind puts this label on its own proxies. */
const CLOUD_PROVIDER_KIND_LABEL = 'io.x-k8s.cloud-provider-kind.cluster';

/** Checks the engine and the cluster's containers, and changes nothing. */
export async function diagnoseKind(cluster: KindCluster, tenantNodes: Node[] | undefined): Promise<Finding[]> {
  const { engine, name } = cluster;
  const check = 'container engine';
  try {
    const { endpoint, product, version, apiVersion } = await engine.info();
    const nodes = await nodeContainers(engine, name);
    return [
      { check, result: 'ok', detail: `${product} ${version} at ${endpoint.address}, API ${apiVersion}` },
      checkNodeContainers(name, nodes),
      ...checkBackends(tenantNodes),
      ...(await checkImages(cluster)),
      ...checkForCloudProviderKind(await engine.containers(`${CLOUD_PROVIDER_KIND_LABEL}=${name}`)),
      ...checkProxiesAreReachable(cluster, process.platform),
    ];
  } catch (error) {
    return [{ check, result: 'failed', detail: messageOf(error), fix: 'See that "docker ps" works in this shell.' }];
  }
}

function checkNodeContainers(cluster: string, nodes: Container[]): Finding {
  const check = 'node containers';
  const [first] = nodes;
  if (!first) {
    return { check, result: 'failed', detail: noSuchCluster(cluster).message, fix: 'Run "kind create cluster".' };
  }
  const stopped = nodes.filter((node) => !isRunning(node)).map(({ name }) => name);
  if (stopped.length > 0) {
    const fix = `Run "docker start ${stopped.join(' ')}".`;
    return { check, result: 'warning', detail: `not running: ${stopped.join(', ')}`, fix };
  }
  const families = Object.keys(containerAddresses(first)).join(' and ');
  return {
    check,
    result: 'ok',
    detail: `${nodes.length} running on the network ${nodeNetworkOf(first)}, with ${families}`,
  };
}

/** It reports nothing when the Nodes cannot be listed, because doctor's checks of the tenant report that. */
function checkBackends(nodes: Node[] | undefined): Finding[] {
  if (!nodes) return [];
  const check = 'load balancer back ends';
  const detail = `${nodes.filter(isBackend).length} of ${nodes.length} Nodes can take traffic`;
  if (nodes.some(isBackend)) return [{ check, result: 'ok', detail }];
  return [{ check, result: 'warning', detail, fix: noBackendNodes(nodes).message }];
}

function checkImages({ engine, images }: KindCluster): Promise<Finding[]> {
  return Promise.all(
    Object.entries(images).map(async ([program, image]): Promise<Finding> => {
      const state = (await engine.hasImage(image)) ? 'is present' : 'will be pulled when a Service needs it';
      return { check: `${program} image`, result: 'ok', detail: `${image} ${state}` };
    }),
  );
}

function checkForCloudProviderKind(containers: Container[]): Finding[] {
  if (containers.length === 0) return [];
  const names = containers.map(({ name }) => name);
  return [
    {
      check: 'other providers',
      result: 'warning',
      detail: `cloud-provider-kind has proxies for this cluster: ${names.join(', ')}`,
      fix: `Stop it, since both would write the same Services, and run "docker rm -f ${names.join(' ')}".`,
    },
  ];
}

function checkProxiesAreReachable({ publishPorts }: KindCluster, platform: NodeJS.Platform): Finding[] {
  if (platform === 'linux' || publishPorts) return [];
  const detail = "the engine runs in a virtual machine, so this machine may not reach containers' addresses";
  return [{ check: 'reaching load balancers', result: 'warning', detail, fix: 'Pass --enable-lb-port-mapping.' }];
}
