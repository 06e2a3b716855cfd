import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { outsideData } from '../../../lab/outside-data.ts';
import { CloudStackApi } from '../../../src/providers/cloudstack/client/api.ts';
import { parseConfig } from '../../../src/providers/cloudstack/config/config.ts';
import { Connection } from '../../../src/providers/cloudstack/client/connection.ts';
import { readCapabilities } from '../../../src/providers/cloudstack/client/capabilities.ts';
import * as kinds from '../../../src/providers/cloudstack/client/resources.ts';
import { sign } from '../../../src/providers/cloudstack/client/signature.ts';
import { machineOf } from '../../../src/providers/cloudstack/machines/vm.ts';
import { createMetrics } from '../../../src/telemetry/metrics.ts';
import { startDouble } from './rig.ts';

/** Replies that other projects recorded from real servers. They are not part of this repository. */
const DATA = outsideData('UNDERKUBE_CLOUDSTACK_RECORDINGS');
const read = (file: string) => JSON.parse(readFileSync(join(DATA, `${file}.json`), 'utf8'));
const compute = (name: string) => read(`libcloud/compute/${name}`);

/** A client of a server that gives these replies in turn, and then the last for ever. */
async function replaying(...replies: unknown[]): Promise<CloudStackApi> {
  const server = createServer((_, response) =>
    response.end(JSON.stringify(replies.length > 1 ? replies.shift() : replies[0])),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const config = `[Global]\napi-url=http://127.0.0.1:${server.address().port}\napi-key=KEY\nsecret-key=SECRET`;
  return new CloudStackApi(new Connection(parseConfig(config), createMetrics()));
}

describe.skipIf(!DATA)('recorded data', () => {
  test('the client and the double both agree with every signature vector', async () => {
    const { apiKey, secretKey, vectors } = read('signature-vectors');
    const double = await startDouble({ keys: { apiKey, secretKey } });
    vi.setSystemTime('2030-01-02T03:00:00Z');
    onTestFinished(() => void vi.useRealTimers());

    for (const { params, signature } of vectors) {
      expect(sign(params, secretKey)).toBe(signature);
      await fetch(double.url, { method: 'POST', body: new URLSearchParams({ ...params, signature }) });
    }
    expect(double.calls).toHaveLength(6);
  });

  test.each([
    ['libcloud/compute/listVirtualMachines_default', kinds.VMS],
    ['libcloud/compute/listVirtualMachines_noipaddress', kinds.VMS],
    ['libcloud/compute/listNetworks_default', kinds.NETWORKS],
    ['libcloud/compute/listNetworks_deploynetworks', kinds.NETWORKS],
    ['libcloud/compute/listPublicIpAddresses_default', kinds.ADDRESSES],
    ['libcloud/compute/listFirewallRules_default', kinds.FIREWALL_RULES],
    ['libcloud/compute/listNetworkACLs_default', kinds.ACL_ITEMS],
    ['libcloud/compute/listNetworkACLLists_default', kinds.ACL_LISTS],
    ['libcloud/loadbalancer/listLoadBalancerRules_default', kinds.RULES],
    ['libcloud/loadbalancer/listLoadBalancerRuleInstances_default', kinds.MEMBERS],
    ['jclouds/listfirewallrulesresponse', kinds.FIREWALL_RULES],
    ['jclouds/listpublicipaddressesresponse', kinds.ADDRESSES],
    ['jclouds/listloadbalancerrulesresponse', kinds.RULES],
  ])('every item of %s is read', async (file, kind) => {
    const recorded = Object.values(read(file))[0][kind.key];
    const listed = await (await replaying(read(file))).list(kind);
    expect(listed.map(({ id }) => id)).toEqual([...new Set(recorded.map(({ id }) => String(id)))]);
  });

  test('old rules have numbers for ports, and are open to all when they list no source', async () => {
    const [rule] = await (await replaying(read('jclouds/listloadbalancerrulesresponse'))).list(kinds.RULES);
    const firewall = await (await replaying(read('jclouds/listfirewallrulesresponse'))).list(kinds.FIREWALL_RULES);

    expect(rule).toMatchObject({ publicport: 80, protocol: 'tcp', cidrlist: ['0.0.0.0/0'] });
    expect(firewall[2]).toMatchObject({ startport: 22, ipaddressid: '8', tags: { 'some-tag': 'some-value' } });
  });

  test('a VM and the capabilities of a 4.15 server are read', async () => {
    const [vm] = await (
      await replaying(read('cloudstack-go/VirtualMachineService').listVirtualMachines)
    ).list(kinds.VMS);
    const features = await readCapabilities(
      await replaying(read('cloudstack-go/ConfigurationService').listCapabilities),
    );

    expect(machineOf(vm!, undefined)).toMatchObject({ addresses: [{ type: 'InternalIP' }], zone: expect.any(String) });
    expect(features).toMatchObject({ version: '4.15.2.0', ruleRanges: false });
  });

  test.each([
    ['AddressService', 'associateIpAddress', kinds.ADDRESSES, { ipaddress: '10.70.3.100', issourcenat: true }],
    ['LoadBalancerService', 'createLoadBalancerRule', kinds.RULES, { publicport: 9090, cidrlist: ['0.0.0.0/0'] }],
    ['FirewallService', 'createFirewallRule', kinds.FIREWALL_RULES, { protocol: 'tcp' }],
  ])('the result in %s of %s is read', async (file, command, kind, fields) => {
    const api = await replaying(read(`cloudstack-go/${file}`)[command]);
    expect(await api.write(kind, command, {})).toMatchObject(fields);
  });

  test('an empty list, a refusal and failed jobs are read', async () => {
    const accepted = compute('createTags_default');
    const failed = read('jclouds/listasyncjobsresponse.failed-excerpt').listasyncjobsresponse.asyncjobs[1];
    const run = async (...replies: unknown[]) => (await replaying(...replies)).run('createTags', {});

    expect(await (await replaying(compute('listSSHKeyPairs_no_keys'))).list(kinds.VMS)).toEqual([]);
    await expect(run(compute('registerSSHKeyPair_error'))).rejects.toMatchObject({ code: 431, inJob: false });
    await expect(run(accepted, compute('queryAsyncJobResult_17177'))).rejects.toMatchObject({ code: 530, inJob: true });
    await expect(run(accepted, { failed })).rejects.toMatchObject({
      code: 431,
      text: expect.stringContaining('already mapped'),
    });
  });
});
