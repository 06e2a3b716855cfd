import * as z from 'zod/mini';
import { attempt } from '../../../checks/api-server.ts';
import type { DoctorInput, Finding } from '../../../cloud/diagnostics.ts';
import { keyOf, type Node } from '../../../kube/objects.ts';
import { messageOf } from '../../../lib/errors.ts';
import { counted } from '../../../lib/words.ts';
import { MACHINE_LABELS } from '../../../plans/node.ts';
import type { CloudStackApi } from '../client/api.ts';
import type { Capabilities } from '../client/capabilities.ts';
import { offers } from '../client/resources.ts';
import type { Config } from '../config/config.ts';
import type { CloudStackContext } from '../load-balancers/context.ts';
import { Backends } from '../machines/backends.ts';
import { machineOf } from '../machines/vm.ts';
import { AccountListing } from '../state/listing.ts';
import { previewAdoption } from './preview.ts';

/** Every command that load balancers need. */
const COMMANDS = [
  'listNetworks',
  'listPortForwardingRules',
  'queryAsyncJobResult',
  'listPublicIpAddresses',
  'associateIpAddress',
  'disassociateIpAddress',
  'createTags',
  'deleteTags',
  'listLoadBalancerRules',
  'createLoadBalancerRule',
  'updateLoadBalancerRule',
  'deleteLoadBalancerRule',
  'listLoadBalancerRuleInstances',
  'assignToLoadBalancerRule',
  'removeFromLoadBalancerRule',
  'listFirewallRules',
  'createFirewallRule',
  'deleteFirewallRule',
  'listNetworkACLLists',
  'listNetworkACLs',
  'createNetworkACL',
  'deleteNetworkACL',
];

const Apis = z.object({ api: z.array(z.object({ name: z.string() })) });

export async function diagnose(
  context: CloudStackContext,
  { controllers, nodes, served }: DoctorInput,
): Promise<Finding[]> {
  const { connection, inventory, api, serverInfo } = context;
  try {
    await inventory.refresh();
  } catch (error) {
    const fix = 'Correct the file given to --cloud-config.';
    return [{ check: 'CloudStack connection', result: 'failed', detail: messageOf(error), fix }];
  }
  const findings = [checkTransport(connection.config), ...checkZones(nodes ?? [], context)];
  if (!controllers.services) return findings;

  findings.push(...(await attempt('CloudStack version', async () => [checkVersion(await serverInfo.capabilities())])));
  findings.push(await checkRole(api));
  if (!nodes) return findings;
  const backends = new Backends(nodes, inventory);
  findings.push(...(await attempt('CloudStack network', async () => [await checkNetwork(context, backends)])));
  if (served) findings.push(...(await attempt('adoption', () => checkAdoption(context, backends, served))));
  return findings;
}

function checkTransport({ apiUrl, verifyTls }: Config): Finding {
  const [check, accepts] = ['CloudStack connection', `${apiUrl.host} accepts the keys`];
  if (apiUrl.protocol === 'https:' && verifyTls) return { check, result: 'ok', detail: `${accepts}.` };
  const fix = 'Use an https api-url without ssl-no-verify. Name a private CA in NODE_EXTRA_CA_CERTS.';
  return { check, result: 'warning', detail: `${accepts}, but its identity is not checked.`, fix };
}

function checkVersion({ version, ruleRanges, ruleUpdates }: Capabilities): Finding {
  const check = 'CloudStack version';
  if (!version) {
    const detail = "The server hides it, so a change of a rule's sources or protocol replaces the rule.";
    return { check, result: 'warning', detail, fix: 'Set version in the config.' };
  }
  const sources = ruleUpdates ? 'changes in place' : ruleRanges ? 'changes by replacing the rule' : 'is not possible';
  return { check, result: 'ok', detail: `${version}: a restriction of sources on a rule ${sources}.` };
}

async function checkRole(api: CloudStackApi): Promise<Finding> {
  const check = 'CloudStack role';
  const listed = await api.call('listApis', {}, Apis).catch(() => undefined);
  if (!listed) return { check, result: 'warning', detail: 'Its commands cannot be listed.', fix: 'Allow listApis.' };
  const items = COMMANDS.filter((command) => !listed.api.some(({ name }) => name === command));
  if (items.length === 0) return { check, result: 'ok', detail: 'It allows every command that is needed.' };
  const result = items.every((name) => name.includes('ACL')) ? 'warning' : 'failed';
  return { check, result, detail: 'It lacks these commands.', items, fix: "Allow them in the account's role." };
}

/** Releases of the Go provider spelled zones differently, and a Node keeps the zone that it has. */
function checkZones(nodes: Node[], { inventory, connection }: CloudStackContext): Finding[] {
  const items = nodes.flatMap((node) => {
    const vm = node.spec?.providerID && inventory.match(node);
    const has = node.metadata.labels?.[MACHINE_LABELS.zone[0]];
    const wanted = vm && machineOf(vm, connection.config.region).zone;
    return has && wanted && has !== wanted ? `${node.metadata.name}: ${has}, where a new Node gets ${wanted}` : [];
  });
  const fix = 'Relabel them, after checking the node affinity of volumes and Pods.';
  const detail = "These Nodes spell their VM's zone another way.";
  return items.length > 0 ? [{ check: 'zones', result: 'warning', detail, items, fix }] : [];
}

async function checkNetwork({ serverInfo }: CloudStackContext, { networkId, whyEmpty }: Backends): Promise<Finding> {
  const check = 'CloudStack network';
  if (!networkId) return { check, result: 'warning', detail: whyEmpty.message, fix: 'Run this again after that.' };
  const network = await serverInfo.network(networkId);
  const enforcer = offers(network, 'Firewall') ? 'its firewall' : 'the rules themselves';
  return {
    check,
    result: 'ok',
    detail: `Load balancers go on ${network.name}, with sources restricted by ${enforcer}.`,
  };
}

async function checkAdoption(
  context: CloudStackContext,
  backends: Backends,
  { services, identity }: NonNullable<DoctorInput['served']>,
): Promise<Finding[]> {
  const listing = await AccountListing.read(context.api);
  const [changes, kept]: [string[], string[]] = [[], []];
  let count = 0;
  for (const service of services) {
    const key = keyOf(service.metadata);
    const preview = await previewAdoption(context, { listing, backends, identity }, service);
    if (!preview) continue;
    count++;
    if (preview.changes.length > 0) changes.push(`${key}: ${preview.changes.join('; ')}`);
    if (preview.whyAddressKept) kept.push(`${key}: ${preview.ip}, as ${preview.whyAddressKept}`);
  }
  if (count === 0) return [];
  const adopted = `${counted(count, 'load balancer')} of a Go provider would be taken over`;
  const fix = 'These follow from what each Service asks. Edit it before the swap if you do not want them.';
  const released = 'Each would be released with its Service';
  return [
    changes.length > 0
      ? { check: 'adoption', result: 'warning', detail: `${adopted}, with these changes.`, items: changes, fix }
      : { check: 'adoption', result: 'ok', detail: `${adopted}, with no change to traffic.` },
    {
      check: 'adopted addresses',
      result: 'ok',
      detail: `${released}${kept.length > 0 ? ', except these' : ''}.`,
      items: kept,
    },
  ];
}
