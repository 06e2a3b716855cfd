import { describe, expect, onTestFinished, test } from 'vitest';
import { allow, INFRA_GRANTS, TENANT_GRANTS, type Grant } from '../../lab/grants.ts';
import { SHUTDOWN_TAINT, taintsOf } from '../../lab/objects.ts';
import { useLab } from '../../lab/vitest.ts';
import { consistently, eventually } from '../../lab/waits.ts';
import { Recorder } from '../../src/events/recorder.ts';
import { operatorCommands } from '../support/commands.ts';
import { httpsGet } from '../support/https.ts';
import { serviceWaits } from '../support/services.ts';
import { runInProcess } from '../support/tenant.ts';

// What users and operators are told, by Events, metrics, `doctor` and `status`, must be true and must keep coming.

const lab = await useLab();
const { tenant, infra } = lab;
const { says } = serviceWaits(lab);
const { doctor, status } = operatorCommands((args) => lab.launch(args));

const NO_NODE_PORTS = { allocateLoadBalancerNodePorts: false };
const OPEN_METRICS = { health: true, flags: ['--authorization-always-allow-paths=/metrics'] };

const without = (grants: Grant[], resource: string) => grants.filter(({ resources }) => resources?.[0] !== resource);
const reasons = async (name: string) => (await tenant.events(name)).map(({ reason }) => reason);
const count = async (name: string, reason: string) => (await reasons(name)).filter((one) => one === reason).length;

/** The value of one series, or undefined when the process serves no such series. */
async function metric({ healthUrl }, series: string): Promise<number | undefined> {
  const { status: code, body } = await eventually(() => httpsGet(`${healthUrl}/metrics`));
  expect(code).toBe(200);
  const line = body.split('\n').find((one) => one.startsWith(`underkube_${series} `));
  return line === undefined ? undefined : Number(line.split(' ').at(-1));
}

describe('Events', () => {
  test('a forbidden nodes/status is reported as that, and never as Contested', async () => {
    await infra.addMachine('worker-1');
    const product = await lab.deployKubevirt({ tenantUser: without(TENANT_GRANTS.full, 'nodes/status') });
    await tenant.join('worker-1');
    await tenant.event('worker-1', 'Initialized');
    const refusals = () => product.tenantUser.writes().filter(({ code }) => code === 403).length;

    // Each edit brings a reconcile, and the fifth write of one change would count as a fight.
    for (let round = 0; round < 8; round++) {
      const before = refusals();
      await tenant.nodes.patch('worker-1', { metadata: { labels: { round: String(round) } } });
      await eventually(() => refusals() > before);
    }

    expect((await tenant.event('worker-1', 'SyncFailed')).message).toContain('nodes/status');
    expect(product.process.logs.map(({ reason }) => reason)).not.toContain('Contested');
    expect(await reasons('worker-1')).not.toContain('Contested');
  });

  test('a lasting Warning is repeated, also by the next leader, until its cause is gone', async () => {
    await infra.addMachine('worker-1');
    const deployment = await lab.prepareKubevirt();
    // Neither is retried, so only the repeat can bring a second Event.
    await tenant.expose('web', NO_NODE_PORTS);
    await tenant.join('elsewhere', { providerID: 'gce://project/zone/elsewhere' });
    const counts = () => Promise.all([count('web', 'NoNodePorts'), count('elsewhere', 'ForeignProviderID')]);
    const expectRepeats = async () => {
      const before = await counts();
      await eventually(async () => (await counts()).every((now, at) => now >= before[at]! + 3));
    };

    const stop = await runInProcess(deployment, { warningRepeatMs: 200 });
    await expectRepeats();
    await stop();
    await runInProcess(deployment, { warningRepeatMs: 200 });
    await expectRepeats();

    await tenant.nodes.patch('elsewhere', { spec: { taints: null } });
    await tenant.services.patch('web', { spec: { allocateLoadBalancerNodePorts: true } });
    // Normal Events are sent only once no Warning waits.
    await tenant.event('web', 'EnsuredLoadBalancer');
    const settled = await counts();
    await consistently(async () => expect(await counts()).toEqual(settled), { forMs: 600 });
  });

  test('a restart writes nothing about a Service that already shows its Warning', async () => {
    await infra.addMachine('worker-1');
    const product = await lab.deployKubevirt();
    await tenant.expose('typo', NO_NODE_PORTS);
    await tenant.event('typo', 'NoNodePorts');
    await says('typo', 'NoNodePorts');
    await product.stop();
    const before = [await tenant.services.get('typo'), await tenant.events('typo')];
    await tenant.expose('witness');

    await product.start();

    await tenant.event('witness', 'EnsuredLoadBalancer');
    expect([await tenant.services.get('typo'), await tenant.events('typo')]).toEqual(before);
  });
});

describe('the Recorder', () => {
  const warning = (message: string) => ({ reason: 'SyncFailed', message }) as const;
  const NORMAL = { reason: 'EnsuredLoadBalancer', message: 'It is served.' } as const;
  const open = async (repeatAfterMs?: number) => {
    const term = new AbortController();
    onTestFinished(() => term.abort());
    const service = await tenant.expose('web');
    return { term, service, recorder: new Recorder(tenant.client, term.signal, repeatAfterMs) };
  };
  const sent = async () =>
    (await tenant.events('web'))
      .toSorted((a, b) => Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion))
      .map(({ type, message }) => `${type}: ${message}`);

  test('it sends Warnings first, each once, and cuts a long message to 1,024 characters', async () => {
    const { recorder, service } = await open();

    for (const notice of [NORMAL, warning('one'), warning('one'), warning('x'.repeat(2_000))]) {
      recorder.record('Service', service, notice);
    }

    const { involvedObject } = await tenant.event('web', NORMAL.reason);
    expect(await sent()).toEqual(['Warning: one', `Warning: ${'x'.repeat(1_024)}`, 'Normal: It is served.']);
    expect(involvedObject).toMatchObject({ kind: 'Service', namespace: 'default', uid: service.metadata.uid });
  });

  test('a standing Warning is held back, and its object is then reconciled to renew it', async () => {
    const { recorder, service } = await open(1_000);
    const due: string[] = [];
    recorder.onWarningDue('Service', ({ name }) => due.push(name));

    recorder.recordStanding('Service', service, warning('standing'));

    await eventually(() => expect(due).toEqual(['web']));
    expect(await sent()).toEqual([]);
    recorder.recordStanding('Service', service, warning('standing'));
    await eventually(async () => expect(await sent()).toEqual(['Warning: standing']));
  });

  test('an Event that the server refuses does not hold up the next', async () => {
    const { recorder, service } = await open();

    recorder.record('Service', { metadata: { ...service.metadata, namespace: 'absent' } }, warning('refused'));
    recorder.record('Service', service, warning('taken'));

    await eventually(async () => expect(await sent()).toEqual(['Warning: taken']));
  });

  test('it sends nothing once its term is over', async () => {
    const { term, recorder, service } = await open();
    recorder.record('Service', service, NORMAL);

    term.abort();
    recorder.record('Service', service, warning('late'));

    await consistently(async () => expect(await sent()).toEqual([]), { forMs: 800 });
  });
});

describe('metrics', () => {
  const ERRORS = 'reconcile_errors_total{queue="services"}';

  test('a watch that has never worked has a last contact, which stands still until the watch works', async () => {
    const series = 'watch_last_contact_timestamp_seconds{api="tenant",resource="services"}';
    const startedAt = Date.now() / 1000;
    const product = await lab.deployKubevirt({ ...OPEN_METRICS, tenantUser: without(TENANT_GRANTS.full, 'services') });
    const failures = () => product.process.logs.filter(({ msg }) => msg === 'cannot watch').length;

    const first = await metric(product, series);
    expect(first).toBeGreaterThanOrEqual(startedAt);
    const seen = failures();
    await eventually(() => failures() > seen);
    expect(await metric(product, series)).toBe(first);

    await tenant.grant(product.tenantUser.name, allow('list watch', 'services'));
    await eventually(async () => expect(await metric(product, series)).toBeGreaterThan(first!));
  });

  test("a tenant's typo is neither a failure nor a wait for the infra, and the infra's refusal is both", async () => {
    await infra.addMachine('worker-1');
    const readOnly = [...without(INFRA_GRANTS.standard, 'services'), ...allow('get list watch', 'services', true)];
    const product = await lab.deployKubevirt({ ...OPEN_METRICS, infraUser: readOnly });
    const alerting = async () => ({
      errors: (await metric(product, ERRORS)) ?? 0,
      pending: await metric(product, 'load_balancers_pending'),
    });

    await tenant.expose('typo', NO_NODE_PORTS);
    await says('typo', 'NoNodePorts');
    await eventually(async () => expect(await alerting()).toEqual({ errors: 0, pending: 0 }));
    await consistently(async () => expect((await alerting()).errors).toBe(0), { forMs: 500 });

    await tenant.expose('web');
    await eventually(async () => expect((await alerting()).errors).toBeGreaterThan(1));
    expect((await alerting()).pending).toBe(1);

    await infra.grant(product.infraUser.name, allow('create patch', 'services', true));
    await tenant.address('web');
    await eventually(async () => expect((await alerting()).pending).toBe(0));
  });
});

describe('doctor and status', () => {
  test('they foresee only what the controllers that run would do to Nodes', async () => {
    const initialized = (name: string, more = {}) =>
      tenant.join(name, { uninitialized: false, providerID: `kubevirt://${name}`, ...more });
    for (const name of ['joining', 'halted', 'mistaken']) await infra.addMachine(name);
    await infra.haltMachine('halted');
    await tenant.join('joining');
    await tenant.join('mistaken', { annotations: { 'alpha.kubernetes.io/provided-node-ip': '192.0.2.1' } });
    await initialized('halted', { ready: false });
    await initialized('gone', { ready: false });
    const product = await lab.prepareKubevirt();
    const foreseen = async (controllers: string) => {
      const args = [...product.args, `--controllers=${controllers}`];
      const [{ findings }, { nodes }] = await Promise.all([doctor(...args), status(...args)]);
      const items = findings.flatMap((finding) => finding.items ?? []).join('\n');
      return {
        initializes: items.includes('joining: initialize it'),
        taints: items.includes(`halted: taint it with ${SHUTDOWN_TAINT}`),
        deletes: items.includes('gone (not Ready, so it would be deleted)'),
        warnsOfAddress: nodes.find(({ name }) => name === 'mistaken')!.notices.length > 0,
      };
    };

    expect(await foreseen('*')).toEqual({ initializes: true, taints: true, deletes: true, warnsOfAddress: true });
    const nodesOnly = { initializes: true, taints: false, deletes: false, warnsOfAddress: true };
    expect(await foreseen('*,-cloud-node-lifecycle')).toEqual(nodesOnly);
    const lifecycleOnly = { initializes: false, taints: true, deletes: true, warnsOfAddress: false };
    expect(await foreseen('*,-cloud-node')).toEqual(lifecycleOnly);

    await lab.deployKubevirt({ flags: ['--controllers=*,-cloud-node'] });
    await eventually(async () => {
      expect(await tenant.nodes.find('gone')).toBeUndefined();
      expect(taintsOf(await tenant.nodes.get('halted'))).toContain(SHUTDOWN_TAINT);
    });
    expect((await tenant.nodes.get('joining')).spec?.providerID).toBeUndefined();
  });

  test('doctor passes a role that may create Events and not patch them', async () => {
    await infra.addMachine('worker-1');
    const tenantUser = [...without(TENANT_GRANTS.minimal, 'events'), ...allow('create', 'events')];
    const product = await lab.prepareKubevirt({ tenantUser });

    expect((await doctor(...product.args)).failed).toEqual([]);
  });
});
