import type { ReasonTable } from './table.ts';

/** The reasons that a Node can have on every cloud. */
export const NODE_REASONS = {
  MachineNotFound: {
    meaning: 'No machine matches the Node. A joining Node stays uninitialized.',
    fix: "Check the cloud config's namespace or project, and the Node's name.",
  },
  NodeIPMismatch: {
    meaning: "The kubelet's `--node-ip` is none of its machine's addresses. A joining Node stays uninitialized.",
    fix: 'Correct or remove `--node-ip`.',
  },
  NoNodeAddress: {
    meaning:
      'The Node has no IP address, because its machine reports none that the Node can have first. It gets one when that changes.',
    fix: "Check the machine's network. KubeVirt: run the QEMU guest agent, or name another network in `instancesV2.addresses.internal`.",
  },
  KubeletKeepsAddresses: {
    meaning:
      "The kubelet replaced the machine's addresses with others. They are left alone until the machine's change.",
    fix: 'Run the kubelet with `--cloud-provider=external`, or correct its `--node-ip`.',
  },
  TopologyChanged: {
    meaning: "The Node's VM is now in another zone or region. The Node keeps its labels.",
    fix: 'Migrate the VM back, replace the Node, or set `instancesV2.topology.followMigration` to true.',
  },
  ForeignProviderID: {
    meaning: "An uninitialized Node has another cloud's providerID.",
    fix: "Correct the kubelet's `--provider-id`, delete the Node and restart the kubelet.",
  },
  NoProviderID: {
    meaning: 'A Node that is not Ready has no providerID, so it is never tainted or deleted.',
    fix: 'Run the kubelet with `--cloud-provider=external`, or set `spec.providerID`.',
  },
  InvalidLabelValue: {
    meaning: 'A zone, region or instance type is no valid label value, and is left out.',
    fix: 'Rename it in the infra.',
  },
  AmbiguousMachine: {
    meaning: "Several machines match the Node's name.",
    fix: 'KubeVirt: label the Node with `node.kubernetes.io/instance-id=VMI`. CloudStack: start the kubelet with `--provider-id` or `--node-ip`.',
  },
  ForeignMachine: {
    meaning: 'The machine that the Node names belongs to another cluster. The Node is left alone.',
    fix: "Correct `--cluster-name`. If the Node's providerID is wrong, delete the Node and let it join again.",
  },
  Initialized: {
    type: 'Normal',
    meaning: 'The controller initialized the Node.',
    fix: 'With a webhook installed, this means that the API server did not reach it: run `doctor`.',
  },
  MachineHalted: {
    type: 'Normal',
    meaning: 'The Node got the shutdown taint.',
    fix: 'Start the machine. The taint goes when the Node is Ready.',
  },
  DeletingNode: {
    type: 'Normal',
    meaning: 'Its machine no longer exists.',
    fix: 'Nothing.',
  },
} satisfies ReasonTable;
