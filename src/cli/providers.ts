import type { Provider, ProviderOptions } from '../cloud/provider.ts';

type ProviderModule = { openProvider: (options: ProviderOptions) => Provider | Promise<Provider> };

/** By `--cloud-provider`. Only the cloud in use is loaded. */
export const PROVIDERS: Record<string, () => Promise<ProviderModule>> = {
  kind: () => import('../providers/kind/provider.ts'),
  kubevirt: () => import('../providers/kubevirt/provider.ts'),
  'external-cloudstack': () => import('../providers/cloudstack/provider.ts'),
};

/** The Go providers' file names that imply a cloud. */
export const PROVIDER_BY_PROGRAM: Record<string, string> = {
  'cloudstack-ccm': 'external-cloudstack',
};
