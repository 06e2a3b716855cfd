import { build } from 'esbuild';
import { standIns, type StandIn } from './stand-ins.ts';

const CLIENT_NODE = '@kubernetes/client-node';

/** These modules would be over half of the bundle, and V8 keeps a bundle's text in memory for as long as it runs. */
const STAND_INS: StandIn[] = [
  // client-node's generated API classes and their transport. underkube uses only its KubeConfig class.
  { library: CLIENT_NODE, module: './gen/index.js' },
  { library: CLIENT_NODE, module: './middleware.js' },
  { library: CLIENT_NODE, module: 'undici' },
  // client-node's proxy agents and auth providers. underkube has its own, which follow client-go and load on first use.
  ...['hpagent', 'socks', 'socks-proxy-agent', 'openid-client', 'rfc4648', 'jsonpath-plus'].map((module) => ({
    library: CLIENT_NODE,
    module,
  })),
  // Kerberos for proxies, which Go lacks too.
  { library: 'proxy-agent-negotiate', module: 'kerberos' },
  // JSON.parse is enough because underkube parses a kubeconfig's YAML itself, and gives client-node the result as JSON.
  { library: CLIENT_NODE, module: 'js-yaml', source: 'exports.load = (text) => JSON.parse(text)' },
  // prom-client's exemplars.
  { library: 'prom-client', module: '@opentelemetry/api' },
  // express's body parsers, and its table of every media type. The webhook reads JSON and writes JSON or text.
  { library: 'body-parser', module: 'iconv-lite' },
  { library: 'raw-body', module: 'iconv-lite' },
  { library: 'mime-types', module: 'mime-db', source: `exports['text/plain'] = { extensions: ['text'] }` },
];

await build({
  entryPoints: ['src/main.ts'],
  outfile: 'dist/underkube.cjs',
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  format: 'cjs',
  minifyWhitespace: true,
  minifySyntax: true,
  plugins: [standIns(STAND_INS)],
  logLevel: 'warning',
});
