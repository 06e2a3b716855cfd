import * as z from 'zod/mini';
import { isDnsLabel, isLabelValue, isQualifiedName } from '../../../kube/names.ts';
import type { StringMap } from '../../../kube/objects.ts';
import { readSettings, type Block, type Read } from '../../../lib/config-schema.ts';
import { messageOf, UsageError } from '../../../lib/errors.ts';
import { canonicalCidr } from '../../../lib/ip.ts';
import { parseYaml } from '../../../lib/text-files.ts';
import { OUR_PREFIX } from '../../../plans/service-claim.ts';
import { SOURCE_RANGES_ANNOTATION } from '../../../plans/source-ranges.ts';
import type { Logger } from '../../../telemetry/log.ts';

const where = (test: (text: string) => boolean) => z.string().check(z.trim(), z.refine(test));
const none: string[] = [];
const empty: StringMap = {};

const boolean = {
  schema: z.stringbool({ truthy: ['true', 'yes', 'on', 'y'], falsy: ['false', 'no', 'off', 'n'] }),
  expected: 'true or false',
};
const seconds = (fallback: number) => ({
  schema: z.pipe(
    where((text) => /^[-+]?\d{1,6}$/.test(text)),
    z.transform((text) => (Number(text) > 0 ? Number(text) : fallback)),
  ),
  expected: 'whole seconds, below a million',
  default: fallback,
});
const labelValue = { schema: where(isLabelValue), expected: 'a label value', default: undefined };
const labels = {
  schema: z.record(
    where((key) => isQualifiedName(key) && !key.startsWith(OUR_PREFIX)),
    where(isLabelValue),
  ),
  expected: `a map of valid labels, none under ${OUR_PREFIX}`,
};
const isCidr = (text: string): boolean => canonicalCidr(text) !== undefined;
const cidrs = { schema: z.array(where(isCidr)), expected: 'a list of CIDRs', default: none };
const networks = {
  schema: z.array(where((text) => isCidr(text) || /^[A-Za-z][\w-]*$|^\d+[A-Za-z_-][\w-]*$/.test(text))),
  expected: 'a list of network names and CIDRs',
  default: none,
};
const patterns = {
  schema: z.array(where((text) => /^[\w./*-]+$/.test(text))),
  expected: 'a list of key patterns',
  default: none,
};
const isOperatorAnnotation = (key: string): boolean =>
  isQualifiedName(key.toLowerCase()) && !key.startsWith(OUR_PREFIX) && key !== SOURCE_RANGES_ANNOTATION;

/** The cloud config. docs/configuration.md is generated from it. */
export const SCHEMA = {
  unknown: 'warn',
  keys: {
    kubeconfig: {
      schema: z.string(),
      expected: "a path, or a kubeconfig's text",
      default: undefined,
      help: "The infra cluster. Absent means the cluster that the Pod runs in or, with `infraID`, the tenant's Secret `kube-system/kubevirt-credentials`.",
    },
    namespace: {
      schema: where(isDnsLabel),
      expected: 'the name of a namespace',
      default: undefined,
      help: "Where the VMs and mirrors are. Absent means the kubeconfig's or the Pod's namespace, else `default`.",
    },
    infraID: {
      schema: where((id) => isLabelValue(id) && isQualifiedName(ownershipLabel(id))),
      expected: 'up to 28 letters, digits, - and .',
      default: undefined,
      help: "OpenShift's KubeVirt platform: VMs are selected, and mirrors labelled, by `tenantcluster-<infraID>-machine.openshift.io: owned`.",
    },
    infraLabels: { ...labels, default: empty, help: 'Set on every mirror and slice.' },
    infraAnnotations: {
      schema: z.record(where(isOperatorAnnotation), z.string()),
      expected: `a map of annotations, other than ${OUR_PREFIX}* and the legacy source ranges`,
      default: empty,
      help: "Set on every mirror. They beat the tenant's.",
    },
    loadBalancer: {
      unknown: 'warn',
      keys: {
        enabled: { ...boolean, default: true, help: 'Off leaves every Service alone.' },
        creationPollInterval: {
          ...seconds(5),
          help: 'How often a mirror without an address is read, behind the watch. Zero or less means the default.',
        },
        creationPollTimeout: {
          ...seconds(300),
          help: 'When a wait for an address becomes a Warning. A later address is still used. Zero or less means the default.',
        },
        selectorless: {
          ...boolean,
          default: false,
          help: 'Mirrors get no selector. Someone else writes their EndpointSlices, unless `enableEPSController` is true.',
        },
        enableEPSController: {
          ...boolean,
          default: undefined,
          help: 'Whether we write EndpointSlices. Absent: where a new mirror needs them and RBAC allows. False: never. True: as the Go provider does. See [Routes](kubevirt.md#routes).',
        },
        vmSelector: {
          ...labels,
          default: empty,
          help: 'The labels of the VMIs that take traffic. Empty means `cluster.x-k8s.io/cluster-name` and `cluster.x-k8s.io/role: worker`.',
        },
        endpointCIDRs: {
          ...cidrs,
          help: "Where an address that a guest can choose, such as one on a Multus network, may enter a slice. Name only the tenant's own networks.",
        },
        allowedExternalIPs: { ...cidrs, help: "A Service's `externalIPs` are copied only when they are within these." },
        classes: {
          schema: z.record(
            where(isQualifiedName),
            z.pipe(
              z.nullable(where((name) => !name || isQualifiedName(name))),
              z.transform((name) => name ?? ''),
            ),
          ),
          expected: 'a map of load balancer classes',
          default: empty,
          help: 'Tenant `loadBalancerClass` to infra class, or to `""` for none. Services of any other class are ignored.',
        },
        defaultClass: {
          schema: where(isQualifiedName),
          expected: 'a load balancer class',
          default: undefined,
          help: 'The infra class for Services that have no `loadBalancerClass`. A mirror that already has an address stays as it is.',
        },
        annotations: {
          unknown: 'refuse',
          keys: {
            deny: {
              ...patterns,
              help: 'Tenant annotations not to copy, beside those denied by default. `*` matches anything.',
            },
            allow: {
              ...patterns,
              help: 'Exceptions to `deny` and to the defaults. With `deny: ["*"]` this is an allow-list.',
            },
          },
        },
      },
    },
    instancesV2: {
      unknown: 'warn',
      keys: {
        enabled: { ...boolean, default: undefined, help: 'Off leaves every Node alone. Absent means true.' },
        zoneAndRegionEnabled: {
          ...boolean,
          default: undefined,
          help: 'Off sets no zone or region, and reads no infra Node. Absent means true.',
        },
        topology: {
          unknown: 'refuse',
          keys: {
            from: {
              schema: z.pipe(z.string().check(z.toLowerCase()), z.enum(['host', 'vm', 'config'])),
              expected: 'host, vm or config',
              default: 'host',
              help: "Whose `topology.kubernetes.io` labels give zone and region: the infra Node's, the VMI's, or neither.",
            },
            zone: { ...labelValue, help: 'Used where that source gives none.' },
            region: { ...labelValue, help: 'Used where that source gives none.' },
            followMigration: {
              ...boolean,
              default: false,
              help: 'Relabels a Node whose VM moves to another zone or region. Volumes bound to the old one then no longer fit the Node.',
            },
          },
        },
        addresses: {
          unknown: 'refuse',
          keys: {
            internal: {
              ...networks,
              help: 'Which addresses are InternalIPs, in order. Setting it reorders existing Nodes. Empty means all that are not external.',
            },
            external: { ...networks, help: 'Which addresses are ExternalIPs, in order.' },
            onePerFamily: {
              ...boolean,
              default: false,
              help: 'Publish only the first IPv4 and IPv6 address of each type.',
            },
          },
        },
      },
    },
    instances: {
      unknown: 'warn',
      keys: { enabled: { ...boolean, default: true, help: 'The older name of `instancesV2.enabled`.' } },
    },
    zones: {
      unknown: 'warn',
      keys: { enabled: { ...boolean, default: true, help: 'The older name of `instancesV2.zoneAndRegionEnabled`.' } },
    },
  },
} as const satisfies Block;

export type Config = Read<typeof SCHEMA>;

/** The key of the label, with the value `owned`, that OpenShift's installer put on all that it made. */
export function ownershipLabel(infraID: string): string {
  return `tenantcluster-${infraID}-machine.openshift.io`;
}

/** No text is an empty config, which serves the Pod's own namespace. */
export function parseConfig(text: string | undefined, log: Logger): Config {
  let document: unknown;
  try {
    document = parseYaml(text ?? '', { scalarsAsText: true });
  } catch (error) {
    throw new UsageError([`--cloud-config: ${messageOf(error)}`], { cause: error });
  }
  const { value, problems, warnings } = readSettings(SCHEMA, document);
  for (const warning of warnings) log.warn(`cloud config: ${warning}`);
  if (problems.length > 0) throw new UsageError(problems);
  return value;
}
