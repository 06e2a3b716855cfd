import type { ReasonTable } from './table.ts';

/** The reasons whose cause exists only on kind. */
export const KIND_REASONS = {
  EngineUnreachable: {
    meaning: 'The container engine does not answer. Nothing is removed meanwhile.',
    fix: 'Start the engine, or correct `DOCKER_HOST`.',
  },
  ClusterNotFound: {
    meaning: 'The engine has no node container of this cluster.',
    fix: 'Compare `--cluster-name` and `DOCKER_HOST` with `kind get clusters`.',
  },
  PullingProxyImage: {
    meaning: "The Service waits for a proxy's image.",
    fix: 'Wait. The log shows the progress.',
  },
  ProxyImageUnavailable: {
    meaning: 'The engine could not pull the image of a proxy. The pull is tried again.',
    fix: 'Pull or load the image yourself, or [name another](kind.md#images).',
  },
  ProxyFailed: {
    meaning: 'HAProxy or nginx ended, or did not load its configuration.',
    fix: "Read the container's log. Check a replaced image.",
  },
  ProxyPaused: {
    meaning: "One of the Service's proxies is paused, so underkube changes none of them.",
    fix: 'Unpause the container that the message names.',
  },
  AddressNotKept: {
    meaning: 'A stopped or removed proxy was made again, at another address.',
    fix: 'To keep a fixed address, see [Choosing an address](kind.md#choosing-an-address).',
  },
  HostPortConflict: {
    meaning:
      "The Service's port number is taken or not allowed on `127.0.0.1`, so the port is published under another number.",
    fix: 'Use the port in the annotation `underkube.io/published-ports`.',
  },
  LoopbackNotAllowed: {
    meaning: 'The source ranges shut this machine out of the published ports.',
    fix: 'Add `127.0.0.1/32` to the source ranges.',
  },
} satisfies ReasonTable;
