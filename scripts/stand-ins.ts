import type { Plugin } from 'esbuild';

/** Replaces a module that one library loads for a feature that underkube never reaches. */
export interface StandIn {
  /** The library, by its package name. Other importers still get the real module. */
  library: string;
  /** The module, exactly as the library's import spells it. */
  module: string;
  /** CommonJS source. Without it, the stand-in throws when it is used. */
  source?: string;
}

/** An esbuild plugin that applies the stand-ins, and fails the build when one of them replaced nothing. */
export function standIns(list: StandIn[]): Plugin {
  return {
    name: 'stand-ins',
    setup(bundler) {
      const unused = new Set(list);
      bundler.onResolve({ filter: /./ }, ({ path, importer }) => {
        const standIn = list.find(({ library, module }) => module === path && library === libraryOf(importer));
        if (!standIn) return undefined;
        unused.delete(standIn);
        return { path: `${standIn.library} ${path}`, namespace: 'stand-in', pluginData: standIn };
      });
      bundler.onLoad({ filter: /./, namespace: 'stand-in' }, ({ pluginData }: { pluginData: StandIn }) => ({
        contents: pluginData.source ?? throwingSource(pluginData),
      }));
      bundler.onEnd(() => ({
        errors: [...unused].map(({ library, module }) => ({
          text: `${library} no longer imports ${module}. Update or remove its stand-in.`,
        })),
      }));
    },
  };
}

function libraryOf(file: string): string | undefined {
  return /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file.replaceAll('\\', '/'))?.[1];
}

/**
 * A module whose properties can be read to any depth, as libraries do while they load, but throw when they are called.
 * esbuild gives an ES importer a copy of the module that shares only its prototype, so the prototype answers too.
 */
function throwingSource({ library, module }: StandIn): string {
  return `
    const absent = (name, traps) => {
      function fail() {
        throw new Error(${JSON.stringify(`${library} used `)} + name + ', which the bundle leaves out');
      }
      const get = (_, key) => (key === '__esModule' || key === 'then' ? undefined : absent(name + '.' + String(key)));
      return new Proxy(fail, { get, ...traps });
    };
    const name = ${JSON.stringify(module)};
    module.exports = absent(name, { getPrototypeOf: () => absent(name) });`;
}
