import { describe, expect, test } from 'vitest';
import { eventually } from '../../../lab/waits.ts';
import { TerminalError } from '../../../src/events/errors.ts';
import { ANNOTATION, BRANCH, NOTHING, OFFICE, Rig, serviceOf, STRANGER, WORKERS } from './rig.ts';

const FAST = { 'refresh-seconds': 0.1 };
const LEGACY_RANGES = 'service.beta.kubernetes.io/load-balancer-source-ranges';
const sourceCidrs = (value: string) => ({ annotations: { [`${ANNOTATION}source-cidrs`]: value } });

/** The reasons of an outcome's terminal errors. Any other error is left as it is, and so fails a comparison. */
const terminalReasons = ({ errors }) => errors.map((error) => (error instanceof TerminalError ? error.reason : error));

test.each([
  [{ loadBalancerIP: '198.18.0' }, 'RequestedAddressUnavailable'],
  [{ loadBalancerIP: '203.0.113.1' }, 'RequestedAddressUnavailable'],
  [sourceCidrs('192.0.2.0/24, office'), 'InvalidSourceRange'],
  [{ annotations: { [LEGACY_RANGES]: 'office' } }, 'InvalidSourceRange'],
  [{ loadBalancerSourceRanges: ['2001:db8::/32'] }, 'NoSourceAllowed'],
  [{ ipFamilies: ['IPv6'] }, 'IPFamilyNotServed'],
  [{ ports: [{ port: 9, protocol: 'SCTP' }] }, 'PortNotServed'],
  [{ ports: [{ port: 80, nodePort: undefined }], allocateLoadBalancerNodePorts: false }, 'NoNodePorts'],
])('a new Service with %j gets nothing, and the terminal error %s', async (options, reason) => {
  const rig = await Rig.start();

  const outcome = await rig.ensure(serviceOf('web', options));

  expect([outcome.ingress, terminalReasons(outcome), rig.remains()]).toEqual([[], [reason], NOTHING]);
});

test('a Service whose only port the router refuses has a terminal error', async () => {
  const rig = await Rig.start();
  const outcome = await rig.ensure(serviceOf('ntp', { ports: [{ port: 123, protocol: 'UDP' }] }));
  expect([outcome.ingress, terminalReasons(outcome)]).toEqual([[], ['PortNotServed']]);
});

test('the drift poll wakes a Service whose requested address may have become usable, and not one with a typo', async () => {
  const rig = await Rig.start({ config: FAST });
  const address = Object.assign(rig.cloud.address(rig.double.acquire()), { isstaticnat: true });
  const web = serviceOf('web', { loadBalancerIP: address.ipaddress });
  await rig.ensure(serviceOf('typo', { loadBalancerIP: '198.18.0' }));
  expect(terminalReasons(await rig.ensure(web))).toEqual(['RequestedAddressUnavailable']);

  address.isstaticnat = false;
  rig.double.run('disassociateIpAddress', { id: address.id });
  await eventually(() => rig.woken.length > 0);

  expect(new Set(rig.woken).size).toBe(1);
  expect(rig.wakes(web)).toBe(true);
  expect(await rig.ensure(web)).toMatchObject({ ip: address.ipaddress, errors: [] });
});

test('a typo does not withdraw an address that is missing only because the project is wrong', async () => {
  const rig = await Rig.start({ project: true });
  const web = serviceOf('web');
  await rig.ensure(web);
  rig.config = { 'project-id': '' };

  await expect(rig.restart().ensure(web, sourceCidrs('office'))).rejects.toMatchObject({ reason: 'WrongScope' });
});

describe.each([
  { on: 'an isolated network', options: {} },
  { on: 'an isolated network on 4.15', options: { version: '4.15.2.0' } },
  { on: 'a VPC', options: { vpc: true } },
])('on $on', ({ options }) => {
  test('a mistyped source range closes a serving Service, and correcting it reopens the same address', async () => {
    const rig = await Rig.start(options);
    const web = serviceOf('web');
    const { ip } = await rig.ensure(web);
    const admitted = () => [OFFICE, BRANCH, STRANGER].filter((source) => rig.cloud.reach(source, ip, 80).length > 0);

    const closed = await rig.ensure(web, sourceCidrs(OFFICE));
    expect([closed.ip, terminalReasons(closed), admitted()]).toEqual([ip, ['InvalidSourceRange'], []]);

    const third = rig.addWorker('worker-3');
    await rig.restart().ensure(web);
    expect(rig.cloud.rulesOn(ip)[0]!.members).toContain(third.id);

    const partly = await rig.ensure(web, sourceCidrs(`${OFFICE}, 198.51.100.0/24`));
    expect([partly.ip, admitted()]).toEqual([ip, [BRANCH]]);

    expect(await rig.ensure(web, sourceCidrs(`${OFFICE}/32`))).toMatchObject({ ip, errors: [] });
    expect([admitted(), rig.cloud.reach(OFFICE, ip, 80)]).toEqual([[OFFICE], [...WORKERS, 'worker-3']]);
  });
});

test('a typo keeps the address even when another restriction leaves no client at all', async () => {
  const rig = await Rig.start();
  const web = serviceOf('web', sourceCidrs('192.0.2.0/24'));
  const { ip } = await rig.ensure(web);

  const outcome = await rig.ensure(web, { annotations: { [LEGACY_RANGES]: 'office' } });

  expect([outcome.ip, rig.cloud.reach(OFFICE, ip, 80)]).toEqual([ip, []]);
});
