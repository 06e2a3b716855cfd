import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import type { Lab } from '../../lab/lab.ts';
import type { Product } from '../../lab/product.ts';
import type { Finding } from '../../src/cloud/diagnostics.ts';
import type { Cleanup } from '../../src/commands/cleanup/cleanup.ts';
import type { Status } from '../../src/commands/status/status.ts';
import { goMirror } from './services.ts';

/** The three commands, each run to its end with `-o json`. */
export function operatorCommands(launch: (args: string[]) => Product) {
  const run = async (command: string, args: string[]) => {
    const { code, stdout, stderr } = await launch([command, ...args, '-o', 'json']).exited;
    if (!stdout) throw new Error(`${command} printed nothing, and exited with ${code}:\n${stderr}`);
    return { code, stderr, json: JSON.parse(stdout) };
  };
  return {
    status: async (...args: string[]) => {
      const { code, json } = await run('status', args);
      return { code, ...(json.clusters[0] as Status) };
    },
    /** It also holds every run to the rules: a fix for whatever is not ok, and exit 1 exactly when a check fails. */
    doctor: async (...args: string[]) => {
      const { code, json } = await run('doctor', args);
      const findings: Finding[] = json.clusters[0].findings;
      const withResult = (wanted: string) =>
        findings.filter(({ result }) => result === wanted).map(({ check }) => check);
      expect(findings.filter(({ result, fix }) => result !== 'ok' && !fix)).toEqual([]);
      expect(code).toBe(withResult('failed').length > 0 ? 1 : 0);
      const of = (name: string) => findings.find(({ check }) => check === name);
      return { findings, of, failed: withResult('failed'), warned: withResult('warning') };
    },
    cleanup: async (...args: string[]) => {
      const { code, stderr, json } = await run('cleanup', args);
      const report: Cleanup = json;
      const states = Object.fromEntries(report.objects.map((one) => [one.service ?? one.description, one.state]));
      return { code, stderr, states, ...report };
    },
  };
}

/** A mirror whose Service does not exist. With no `tenantID` it is the Go provider's. */
export function strayMirror({ infra }: Lab, name: string, tenantID?: string, cluster = 'my-cluster') {
  const service = {
    metadata: { name, namespace: 'default', uid: randomUUID() },
    spec: { ports: [{ port: 80, nodePort: 30_001 }] },
  };
  const { metadata, spec } = goMirror(service, { cluster, spec: { allocateLoadBalancerNodePorts: false } });
  const labels = { ...metadata.labels, ...(tenantID && { 'underkube.io/tenant-id': tenantID }) };
  return infra.services.create({ metadata: { ...metadata, labels }, spec });
}

/** Arguments without the tenant's kubeconfig. */
export function infraOnly(args: string[]): string[] {
  return args.filter((arg) => !arg.startsWith('--kubeconfig='));
}
