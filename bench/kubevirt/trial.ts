import { AUDITED_GROUP, type ApiRequest } from '../../lab/audit-log.ts';
import type { User } from '../../lab/cluster.ts';
import type { Deployment } from '../../lab/deployment.ts';
import { INFRA_GRANTS, TENANT_GRANTS } from '../../lab/grants.ts';
import { Lab } from '../../lab/lab.ts';
import { addressesOf, type ServiceOptions } from '../../lab/objects.ts';
import type { KubeObject, Service } from '../../src/kube/objects.ts';
import { SERVICES } from '../../src/kube/resources.ts';
import { mapInParallel } from '../../src/lib/parallel.ts';
import { pause } from '../../src/lib/time.ts';
import { Observer, type Observed } from '../observer.ts';
import type { Bench, Metric } from '../scenario.ts';
import { contenders, PEER_TUNING, type Contender } from './contenders.ts';
import { Floor } from './floor.ts';

export interface TrialOptions {
  /** Records the contender's requests, which costs the API servers a little. */
  audited?: boolean;
  /** Has the contender write EndpointSlices in the infra. */
  slices?: boolean;
}

export async function withLab(work: (lab: Lab) => Promise<void>): Promise<void> {
  const roomy = { flags: ['--service-node-port-range=30000-60000'] };
  const lab = await Lab.start({ tenant: roomy, infra: roomy });
  await work(lab).finally(() => lab.stop());
}

/** Interleaves the contenders of these kinds, or all, on one lab that is emptied before each trial. */
export function trials(
  bench: Bench,
  { rounds, kinds = [], ...options }: TrialOptions & { rounds: number; kinds?: Contender['kind'][] },
  work: (trial: Trial) => Promise<void>,
): Promise<void> {
  return withLab((lab) =>
    bench.interleave(rounds, contenders(bench, ...kinds), async (contender) => {
      await lab.reset();
      await Trial.run(bench, lab, contender, options, work);
    }),
  );
}

export function numbered(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
}

/** `1,000 Services`. */
export function counted(count: number, things: string): string {
  return `${count.toLocaleString('en-US')} ${things}`;
}

/** Resolves with `seen` and does not wait for the reply to the floor's last write, though a failure of that counts. */
export function untilSeen(write: Promise<unknown> | undefined, seen: Promise<unknown>): Promise<unknown> {
  return Promise.race([seen, write?.then(() => seen) ?? seen]);
}

/** One contender's turn on a lab. All get the same requests from the same user, who watches for the result. */
export class Trial {
  readonly lab: Lab;
  readonly contender: Contender;
  readonly services: Observer<Service>;
  /** Present in the floor's trial, where the scenario must have it do a provider's work. */
  readonly floor: Floor | undefined;
  readonly tenantUser: User;
  readonly infraUser: User;
  readonly #bench: Bench;
  readonly #options: TrialOptions;
  readonly #ending = new AbortController();

  /** Runs `work`, and stops the contender. What it made stays in the lab. */
  static async run(
    bench: Bench,
    lab: Lab,
    contender: Contender,
    options: TrialOptions,
    work: (trial: Trial) => Promise<void>,
  ): Promise<void> {
    const groups = options.audited ? [AUDITED_GROUP] : [];
    const isPeer = contender.kind === 'peer';
    const infraGrants = isPeer || contender.kind === 'floor' ? INFRA_GRANTS.cozystack : INFRA_GRANTS.full;
    const users = {
      tenantUser: await lab.tenant.user(isPeer ? TENANT_GRANTS.admin : TENANT_GRANTS.full, { groups }),
      infraUser: await lab.infra.user(infraGrants, { groups }),
    };
    const trial = new Trial(bench, lab, contender, options, users);
    try {
      await trial.services.cache.ready();
      await work(trial);
    } catch (error) {
      for (const process of lab.products) if (!isPeer || !process.running) console.error(process.tail(50));
      throw error;
    } finally {
      await trial.#end();
    }
  }

  private constructor(
    bench: Bench,
    lab: Lab,
    contender: Contender,
    options: TrialOptions,
    users: { tenantUser: User; infraUser: User },
  ) {
    this.#bench = bench;
    this.#options = options;
    this.lab = lab;
    this.contender = contender;
    this.tenantUser = users.tenantUser;
    this.infraUser = users.infraUser;
    this.services = this.observe({ client: lab.tenant.client, resource: SERVICES, namespace: lab.tenant.namespace });
    this.floor = contender.kind === 'floor' ? new Floor(lab, users, this.#ending.signal) : undefined;
  }

  observe<T extends KubeObject>(observed: Observed<T>): Observer<T> {
    return new Observer(observed, this.#ending.signal);
  }

  /** A replica of the contender, not yet started. */
  prepare(): Promise<Deployment> {
    const { kind, command } = this.contender;
    const slices = this.#options.slices && { enableEPSController: true, selectorless: true };
    const tuning = { flags: PEER_TUNING.flags, config: { loadBalancer: { ...PEER_TUNING.loadBalancer, ...slices } } };
    const { tenantUser, infraUser } = this;
    const webhook = kind === 'webhook' && 'unregistered';
    const options = { command, tenantUser, infraUser, webhook, wait: kind !== 'peer' } as const;
    return this.lab.prepareKubevirt({ ...options, ...(kind === 'peer' && tuning) });
  }

  /** Has the API server call a replica's webhook, if it has one, as the chart would. */
  async register({ webhook, process }: Deployment): Promise<void> {
    if (!webhook) return;
    await process.logged('serving', { server: 'webhook' });
    await this.lab.tenant.registerWebhook(webhook.url, webhook.authority.cert, { filtered: true });
  }

  /** Starts the contender. One Service shows that it works, and is all the warming that it gets. */
  async start(): Promise<Deployment | undefined> {
    const replica = this.floor ? undefined : await (await this.prepare()).start();
    if (replica) await this.register(replica);
    await this.patiently(this.serve(['first']));
    await pause(200);
    return replica;
  }

  /** Creates Services from 16 clients, and resolves when the user has seen the address of each. */
  async serve(names: string[], options?: ServiceOptions): Promise<void> {
    const provisioned: Promise<unknown>[] = [];
    await mapInParallel(names, async (name) => {
      const service = await this.lab.tenant.expose(name, options);
      if (this.floor) provisioned.push(this.floor.provision(service));
    });
    await untilSeen(Promise.all(provisioned), Promise.all(names.map((name) => this.addressed(name))));
  }

  /** Deletes a Service, and resolves when it is gone. */
  async remove(name: string): Promise<void> {
    const service = await this.lab.tenant.services.get(name);
    await this.lab.tenant.services.delete(service.metadata);
    await this.floor?.remove(service);
    await this.services.until(name, (seen) => !seen);
  }

  addressed(name: string): Promise<unknown> {
    return this.services.until(name, (service) => addressesOf(service).length > 0);
  }

  time(metric: Metric, work: () => Promise<unknown>): Promise<void> {
    return this.#bench.time(metric, this.contender.name, work);
  }

  /** Times `work` on each item alone, letting the servers come to rest in between. */
  async timeEach<T>(metric: Metric, items: T[], work: (item: T) => Promise<unknown>): Promise<void> {
    for (const item of items) {
      await pause(50);
      await this.time(metric, () => work(item));
    }
  }

  patiently<T>(work: Promise<T>): Promise<T> {
    return this.#bench.patiently('setting up', work);
  }

  record(metric: Metric, value: number): void {
    this.#bench.record(metric, this.contender.name, value);
  }

  recordPeakMemory(metric: Metric, replica: Deployment | undefined): void {
    this.#bench.recordPeakMemory(metric, this.contender.name, replica?.process.pid);
  }

  /** What the contender has asked of both API servers since `forgetRequests`, but for Leases and renewed watches. */
  requests(users = [this.tenantUser, this.infraUser]): ApiRequest[] {
    return users
      .flatMap((user) => user.requests())
      .filter(({ verb, resource }) => verb !== 'watch' && resource !== 'leases');
  }

  /** Waits for two seconds without a request, so that Events and retries are counted, or for at most twenty. */
  async untilQuiet(): Promise<void> {
    for (let attempt = 0; attempt < 10; attempt++) {
      const before = this.requests().length;
      await pause(2000);
      if (this.requests().length === before) return;
    }
  }

  forgetRequests(): void {
    for (const { server } of [this.lab.tenant, this.lab.infra]) server.forgetRequests();
  }

  async #end(): Promise<void> {
    this.#ending.abort();
    // SIGTERM lets Node write a CPU profile.
    const isPeer = this.contender.kind === 'peer';
    await Promise.all(this.lab.products.splice(0).map((process) => (isPeer ? process.kill() : process.stop())));
    await this.lab.tenant.unregisterWebhooks();
    await this.lab.tenant.releaseLeases();
  }
}
