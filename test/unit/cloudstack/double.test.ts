import { execFile, execFileSync } from 'node:child_process';
import { promisify } from 'node:util';
import { beforeAll, describe, expect, test } from 'vitest';
import type { CloudStackDouble } from '../../../lab/cloudstack/double.ts';
import { outsideData } from '../../../lab/outside-data.ts';
import { startDouble, STRANGER } from './rig.ts';

/** Debian's python3-cs is a client that we did not write, so it checks the double's signatures, pages, jobs and errors. */
const PYTHON = outsideData('UNDERKUBE_CS_PYTHON');

/** Runs the client's own command line, which follows jobs to their end. */
async function cs(double: CloudStackDouble, args: string, env = {}) {
  const { apiKey, secretKey } = double.keys;
  const settings = { CLOUDSTACK_ENDPOINT: double.url, CLOUDSTACK_KEY: apiKey, CLOUDSTACK_SECRET: secretKey };
  const options = { env: { ...settings, CLOUDSTACK_POLL_INTERVAL: '0.05', ...env } };
  const { stdout } = await promisify(execFile)(PYTHON, ['-m', 'cs', ...args.split('|')], options).catch(
    (error) => error,
  );
  return JSON.parse(stdout);
}

const errorCode = (reply) => Object.values(reply)[0].errorcode;

describe.skipIf(!PYTHON)('python3-cs against the double', { timeout: 120_000 }, () => {
  beforeAll(() => void execFileSync(PYTHON, ['-c', 'import cs']), 120_000);

  test('it builds a load balancer, meets the known refusals, and takes it all down by releasing the address', async () => {
    const double = await startDouble();
    const { cloud } = double;
    const vm = cloud.addVm('worker-1');

    const { ipaddress } = await cs(double, `--post|associateIpAddress|networkid=${cloud.network.id}`);
    const rule = `createLoadBalancerRule|name=it's a *rule* (1+1)|algorithm=source|privateport=80|publicipid=${ipaddress.id}`;
    const { loadbalancer } = await cs(double, `${rule}|publicport=80|cidrlist=203.0.113.0/24,192.0.2.0/24`);
    const assign = `assignToLoadBalancerRule|id=${loadbalancer.id}|virtualmachineids=${vm.id}`;
    await cs(double, assign);
    await cs(
      double,
      `createTags|resourcetype=PublicIpAddress|resourceids=${ipaddress.id}|tags[0].key=a/b|tags[0].value=c d`,
    );

    expect(loadbalancer).toMatchObject({
      name: "it's a *rule* (1+1)",
      publicport: '80',
      cidrlist: '203.0.113.0/24 192.0.2.0/24',
    });
    expect(cloud.reach(STRANGER, ipaddress.ipaddress, 80)).toEqual(['worker-1']);
    expect(cloud.address(ipaddress.ipaddress).tags).toEqual(new Map([['a/b', 'c d']]));
    expect(errorCode(await cs(double, `${rule}|publicport=80`))).toBe(537);
    expect(errorCode(await cs(double, `${rule}|publicport=53|protocol=udp`))).toBe(431);
    expect(JSON.stringify(await cs(double, assign))).toContain('already mapped');

    expect(await cs(double, `disassociateIpAddress|id=${ipaddress.id}`)).toEqual({ success: true });
    expect([cloud.rules.size, cloud.firewall.size, cloud.acquired()]).toEqual([0, 0, []]);
  });

  test('its own paging reads every VM, and without it there is only the first page', async () => {
    const double = await startDouble();
    for (let index = 0; index < 1001; index++) double.cloud.addVm(`vm-${index}`);
    const { apiKey, secretKey } = double.keys;
    const script = [
      'import cs, sys',
      'client = cs.CloudStack(*sys.argv[1:])',
      "print(len(client.listVirtualMachines(fetch_list=True)), len(client.listVirtualMachines()['virtualmachine']))",
    ];

    const { stdout } = await promisify(execFile)(PYTHON, ['-c', script.join('\n'), double.url, apiKey, secretKey], {
      env: {},
    });

    expect(stdout.trim()).toBe('1001 500');
  });

  test.each([
    { version: '4.15.2.0', count: 2 },
    { version: '4.20.1.0', count: 1 },
  ])('on $version the name node-1 matches $count of node-1 and node-10', async ({ version, count }) => {
    const double = await startDouble({ version });
    for (const name of ['node-1', 'node-10']) double.cloud.addVm(name);
    expect(await cs(double, 'listVirtualMachines|name=node-1')).toMatchObject({ count });
  });

  test.each([
    { what: 'a wrong secret', args: 'listCapabilities', env: { CLOUDSTACK_SECRET: 'wrong' }, code: 401 },
    { what: 'a tilde, which this client signs wrongly', args: 'listVirtualMachines|keyword=a~b', code: 401 },
    { what: "an admin's command", args: 'listManagementServersMetrics', code: 432 },
    { what: 'too large a page', args: 'listVirtualMachines|page=1|pagesize=501', code: 431 },
  ])('$what gets $code', async ({ args, env, code }) => {
    expect(errorCode(await cs(await startDouble(), args, env))).toBe(code);
  });
});
