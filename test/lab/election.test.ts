import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../lab/api-server.ts';
import { allow } from '../../lab/grants.ts';
import { useTenantLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { Election, type Term } from '../../src/kube/election.ts';
import { LEASES } from '../../src/kube/resources.ts';
import { aborted } from '../../src/lib/time.ts';

const { tenant } = await useTenantLab();
const leases = tenant.client.api(LEASES, 'kube-system');
const NAME = 'election';

/** The Lease outlasts any test, so a candidate that leads did not wait for one of ours to expire. */
const TIMES = { leaseMs: 600_000, renewDeadlineMs: 300_000, retryMs: 50 };

/** A candidate with only the grants that the manual asks for. */
async function candidate(identity: string, times = {}) {
  const user = await tenant.user([]);
  const grant = () => tenant.grant(user.name, allow('get create update', 'leases.coordination.k8s.io', 'kube-system'));
  const revoke = await grant();
  const client = connect('tenant', user.kubeconfig);
  const stopping = new AbortController();
  const terms: Term[] = [];
  const election = new Election(client, { namespace: 'kube-system', name: NAME, identity, ...TIMES, ...times });
  const running = election.run((term) => {
    terms.push(term);
    return aborted(term.signal);
  }, stopping.signal);
  const stop = async () => {
    stopping.abort();
    await running;
  };
  onTestFinished(() => stop().finally(() => client.close()));
  const leads = () => terms.at(-1)?.signal.aborted === false;
  const looks = () => user.requests().filter(({ verb }) => verb === 'get').length;
  return { terms, leads, looks, stop, grant, revoke };
}

const spec = async () => (await leases.get(NAME)).spec;

test('one of two candidates leads and renews, and its release lets the other in without a wait', async () => {
  const first = await candidate('first');
  await eventually(first.leads);
  const { acquireTime, renewTime } = (await spec())!;
  const second = await candidate('second');

  await eventually(async () => second.looks() >= 3 && (await spec())?.renewTime !== renewTime);
  expect(second.terms).toEqual([]);
  expect(await spec()).toMatchObject({ holderIdentity: 'first', acquireTime, leaseDurationSeconds: 600 });

  await first.stop();
  await eventually(second.leads);
  expect(first.terms[0]!.assertLeading).toThrow('aborted');
  expect(await spec()).toMatchObject({ holderIdentity: 'second', leaseTransitions: 1 });
});

test.each([
  { clock: 'behind', renewTime: '2001-01-01T00:00:00.000000Z', leaseDurationSeconds: 600, isTaken: false },
  { clock: 'ahead', renewTime: '2099-01-01T00:00:00.000000Z', leaseDurationSeconds: 1, isTaken: true },
])(
  "a Lease expires by our own clock, when its holder's is $clock",
  async ({ isTaken, renewTime, leaseDurationSeconds }) => {
    await leases.create({
      metadata: { name: NAME },
      spec: { holderIdentity: 'go-provider', renewTime, leaseDurationSeconds },
    });

    const ours = await candidate('ours');

    await eventually(isTaken ? ours.leads : () => ours.looks() >= 5);
    expect((await spec())?.holderIdentity).toBe(isTaken ? 'ours' : 'go-provider');
  },
);

test('a term ends when another holder takes the Lease, and that holder keeps it when we stop', async () => {
  const ours = await candidate('ours');
  await eventually(ours.leads);

  await leases.patch(NAME, { spec: { holderIdentity: 'other' } });

  await eventually(() => !ours.leads());
  await consistently(() => expect(ours.terms).toHaveLength(1), { forMs: 200 });
  await ours.stop();
  expect((await spec())?.holderIdentity).toBe('other');
});

test('a term ends when renewals fail until the deadline, and a new one begins when they work again', async () => {
  const ours = await candidate('ours', { renewDeadlineMs: 1_500 });
  await eventually(ours.leads);

  await ours.revoke();
  await eventually(() => !ours.leads());
  const ended = ours.terms.at(-1)!;
  await ours.grant();

  await eventually(ours.leads);
  expect(ended.assertLeading).toThrow('aborted');
});
