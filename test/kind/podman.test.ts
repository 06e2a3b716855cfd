import { providerContract } from '../contract/provider-contract.ts';
import { kindHarness } from './kind-harness.ts';
import { proxyBehaviour } from './proxy-behaviour.ts';
import { useKind } from './use-kind.ts';

const kind = await useKind('podman');

providerContract('kind on Podman', () => kindHarness(kind));
proxyBehaviour(kind);
