import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import type { Draft, KubeObject, StringMap } from '../src/kube/objects.ts';
import type { Resource } from '../src/kube/resources.ts';
import { VMIS, VMS } from '../src/providers/kubevirt/infra/resources.ts';

/** A VirtualMachine or a VirtualMachineInstance. */
export interface KubevirtObject extends KubeObject {
  apiVersion?: string;
  kind?: string;
  spec?: Record<string, unknown>;
  status?: Record<string, unknown>;
}

/** The `--cluster-name` that the lab's machines are labelled for and its product is given. */
export const CLUSTER_NAME = 'my-cluster';

export interface MachineOptions {
  /** On its pod network. The default is one fresh IPv4 address. */
  addresses?: string[];
  /** How it is connected to the pod network: `bridge`, which is the default, `masquerade`, or a binding plugin's name. */
  binding?: string;
  /** Its launcher Pod's. The default is `addresses`, or a fresh address if the VM is not on the pod network. */
  podAddresses?: string[];
  /** False leaves the launcher Pod out, which saves three writes. */
  launcherPod?: boolean;
  /** The infra Node that runs it. */
  host?: string;
  instanceType?: string;
  /** The guest's own host name. */
  hostname?: string;
  /** The tenant that it is labelled a worker of, or null for no such labels. */
  cluster?: string | null;
  labels?: StringMap;
  annotations?: StringMap;
  /** Merged over the VMI's spec and status, one level deep. */
  spec?: Record<string, unknown>;
  status?: Record<string, unknown>;
}

/** A running VMI, as KubeVirt reports one. */
export function newVmi(name: string, options: MachineOptions = {}): Draft<KubevirtObject> {
  const { addresses = [], host, instanceType, hostname, cluster = CLUSTER_NAME, binding = 'bridge' } = options;
  const device = ['bridge', 'masquerade'].includes(binding) ? { [binding]: {} } : { binding: { name: binding } };
  const membership = cluster
    ? { 'cluster.x-k8s.io/cluster-name': cluster, 'cluster.x-k8s.io/role': 'worker' }
    : undefined;
  return {
    apiVersion: 'kubevirt.io/v1',
    kind: 'VirtualMachineInstance',
    metadata: {
      name,
      labels: { ...membership, ...options.labels },
      annotations: { ...(instanceType && { 'kubevirt.io/instancetype-name': instanceType }), ...options.annotations },
    },
    spec: {
      hostname,
      domain: { devices: { interfaces: [{ name: 'default', ...device }] } },
      networks: [{ name: 'default', pod: {} }],
      ...options.spec,
    },
    status: {
      phase: 'Running',
      nodeName: host,
      conditions: [{ type: 'Ready', status: 'True' }],
      interfaces: [{ name: 'default', interfaceName: 'eth0', ipAddress: addresses[0], ipAddresses: addresses }],
      ...options.status,
    },
  };
}

/** The VM that would start this VMI. */
export function newVm({ metadata, spec }: Draft<KubevirtObject>, instanceType?: string): Draft<KubevirtObject> {
  const { name, labels } = metadata;
  return {
    apiVersion: 'kubevirt.io/v1',
    kind: 'VirtualMachine',
    metadata: { name, labels },
    spec: {
      runStrategy: 'Always',
      instancetype: instanceType && { kind: 'VirtualMachineInstancetype', name: instanceType },
      template: { metadata: { labels }, spec },
    },
  };
}

/** KubeVirt's real CRDs if UNDERKUBE_LAB_CRDS names a folder of them, and otherwise two that accept any fields. */
export function kubevirtCrds(folder = process.env['UNDERKUBE_LAB_CRDS']): unknown[] {
  if (!folder) return [crd(VMS, 'VirtualMachine', 'vm', { status: {} }), crd(VMIS, 'VirtualMachineInstance', 'vmi')];
  const files = readdirSync(folder).filter((file) => /^kubevirt\.io_.*\.(json|ya?ml)$/.test(file));
  if (files.length === 0) throw new Error(`UNDERKUBE_LAB_CRDS is ${folder}, which holds no kubevirt.io_* file`);
  return files.map((file) => parse(readFileSync(join(folder, file), 'utf8')));
}

function crd({ group, version, plural }: Resource<unknown>, kind: string, shortName: string, subresources?: object) {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { plural, kind, shortNames: [shortName] },
      versions: [{ name: version, served: true, storage: true, schema, subresources }],
    },
  };
}
