import { expect, test } from 'vitest';
import { newNode, SHUTDOWN_TAINT, UNINITIALIZED_TAINT } from '../../lab/objects.ts';
import { planNodeSync } from '../../src/plans/node-sync.ts';

const cloud = { name: 'cloud', scope: 'infra', machines: { owns: (id: string) => id.startsWith('cloud://') } };
const providerID = 'cloud://worker';
const ADDRESSES = [{ type: 'InternalIP', address: '10.0.0.1' }];
const MACHINES = {
  running: { providerID, name: 'worker', state: 'running', addresses: ADDRESSES },
  halted: { providerID, name: 'worker', state: 'halted', addresses: [] },
  'no machine': undefined,
};
const CONTROLLERS = {
  both: { nodes: true, nodeLifecycle: true },
  'cloud-node': { nodes: true, nodeLifecycle: false },
  lifecycle: { nodes: false, nodeLifecycle: true },
};

const OTHER_TAINT = 'example.com/dedicated';
const NODES = {
  joining: { taints: [UNINITIALIZED_TAINT, OTHER_TAINT] },
  'joining with an ID': { providerID, taints: [UNINITIALIZED_TAINT] },
  initialized: { providerID, taints: [OTHER_TAINT] },
  'shut down': { providerID, taints: [SHUTDOWN_TAINT, OTHER_TAINT] },
  deleted: { providerID, taints: [UNINITIALIZED_TAINT], deletionTimestamp: '2030-01-01T00:00:00Z' },
  foreign: { providerID: 'gce://worker', taints: [] },
  'foreign and joining': { providerID: 'gce://worker', taints: [UNINITIALIZED_TAINT] },
  unmanaged: { taints: [] },
};

const INITIALIZED = { initializes: true, addresses: ADDRESSES };

test.each([
  ['joining', 'Ready', 'running', 'both', { ...INITIALIZED, providerID, taints: [OTHER_TAINT] }],
  ['joining', 'Ready', 'running', 'cloud-node', { ...INITIALIZED, providerID, taints: [OTHER_TAINT] }],
  ['joining', 'Ready', 'running', 'lifecycle', {}],
  ['joining', 'NotReady', 'no machine', 'both', { notices: ['MachineNotFound'] }],
  ['joining with an ID', 'NotReady', 'no machine', 'both', { deletes: true, notices: ['MachineNotFound'] }],
  ['joining with an ID', 'NotReady', 'halted', 'both', { initializes: true, halts: true, taints: [SHUTDOWN_TAINT] }],
  ['initialized', 'NotReady', 'running', 'both', { addresses: ADDRESSES }],
  ['initialized', 'Ready', 'running', 'lifecycle', {}],
  ['initialized', 'Ready', 'halted', 'both', {}],
  ['initialized', 'NotReady', 'halted', 'lifecycle', { halts: true, taints: [OTHER_TAINT, SHUTDOWN_TAINT] }],
  ['initialized', 'NotReady', 'halted', 'cloud-node', {}],
  ['initialized', 'Ready', 'no machine', 'both', {}],
  ['initialized', 'NotReady', 'no machine', 'lifecycle', { deletes: true }],
  ['initialized', 'NotReady', 'no machine', 'cloud-node', {}],
  ['shut down', 'NotReady', 'halted', 'both', {}],
  ['shut down', 'NotReady', 'running', 'lifecycle', {}],
  ['shut down', 'Ready', 'running', 'lifecycle', { taints: [OTHER_TAINT] }],
  ['shut down', 'Ready', 'halted', 'cloud-node', {}],
  ['deleted', 'NotReady', 'no machine', 'both', {}],
  ['foreign', 'NotReady', 'no machine', 'both', {}],
  ['foreign and joining', 'NotReady', 'running', 'both', { notices: ['ForeignProviderID'] }],
  ['unmanaged', 'Ready', 'running', 'both', {}],
  ['unmanaged', 'NotReady', 'no machine', 'both', { notices: ['NoProviderID'] }],
  ['unmanaged', 'NotReady', 'no machine', 'cloud-node', {}],
])('a Node that is %s and %s, with %s, under %s', (kind, readiness, machine, controllers, wanted) => {
  const { providerID: id, taints, deletionTimestamp } = NODES[kind];
  const { metadata, status } = newNode('worker', { ready: readiness === 'Ready' });
  const spec = { providerID: id, taints: taints.map((key) => ({ key, effect: 'NoSchedule' })) };
  const node = { metadata: { ...metadata, deletionTimestamp }, spec, status };

  const { change, notices, ...verdicts } = planNodeSync(node, MACHINES[machine], cloud, CONTROLLERS[controllers]);

  expect({
    ...verdicts,
    providerID: change.providerID,
    addresses: change.addresses?.filter(({ type }) => type === 'InternalIP'),
    taints: change.taints?.map(({ key }) => key),
    notices: notices.map(({ reason }) => reason),
  }).toEqual({ initializes: false, halts: false, deletes: false, notices: [], ...wanted });
});
