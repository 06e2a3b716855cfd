import { providerContract } from '../contract/provider-contract.ts';
import { kindHarness } from './kind-harness.ts';
import { proxyBehaviour } from './proxy-behaviour.ts';
import { useKind } from './use-kind.ts';

const kind = await useKind('docker');

providerContract('kind on Docker', () => kindHarness(kind));
proxyBehaviour(kind);
