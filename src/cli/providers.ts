import type { Provider, ProviderOptions } from '../cloud/provider.ts';
import type { Values } from './flags/parser.ts';
import type { RUN_FLAGS } from './flags/table.ts';

type Open = (options: ProviderOptions, flags: Values<typeof RUN_FLAGS>) => Promise<Provider>;

/** The providers by their `--cloud-provider` names. Each is loaded only when it is used, and is handed the flags that are its own. */
export const PROVIDERS: Record<string, Open> = {
  kind: async (options, flags) =>
    (await import('../providers/kind/provider.ts')).openProvider(options, {
      publishPorts: flags['enable-lb-port-mapping'],
    }),
  kubevirt: async (options) => (await import('../providers/kubevirt/provider.ts')).openProvider(options),
  'external-cloudstack': async (options) => (await import('../providers/cloudstack/provider.ts')).openProvider(options),
};

/** The Go providers' program names that imply a `--cloud-provider`. */
export const PROVIDER_BY_PROGRAM: Record<string, string> = {
  'cloudstack-ccm': 'external-cloudstack',
};
