import assert from 'node:assert/strict';
import { PEER_TUNING } from '../../bench/kubevirt/contenders.ts';
import { readyCondition } from '../../src/plans/service-status.ts';
import { messageOf } from '../../src/lib/errors.ts';
import type { User } from '../cluster.ts';
import { Random } from '../faults/random.ts';
import { INFRA_GRANTS } from '../grants.ts';
import type { Lab } from '../lab.ts';
import type { Product } from '../product.ts';
import { eventually } from '../waits.ts';
import { editsUnderGo, harmlessEdits } from './edits.ts';
import { planScenario, type Scenario } from './scenario.ts';
import { Site } from './site.ts';
import { Witness } from './witness.ts';

/** A tenant cluster and an infra namespace, in which seeds run one after another. */
export interface Lane {
  index: number;
  lab: Lab;
  tenantUser: User;
}

/** Each is a program and its first arguments. */
export interface Providers {
  go: string[];
  underkube: string[];
}

export interface Outcome {
  seed: number;
  scenario: Scenario;
  /** What changed or did not come to pass. A seed that passes has none. */
  failures: string[];
  exceptions: Map<string, Set<string>>;
  history: string[];
}

/** Serves a random tenant with the Go provider, swaps to underkube and back, and watches for any change. */
export async function runSeed(lane: Lane, seed: number, providers: Providers): Promise<Outcome> {
  const random = new Random(`swap ${seed}`);
  const scenario = planScenario(random, lane.index);
  // Edits keep the scenario current, and a report shows how it began.
  const original = structuredClone(scenario);
  const over = new AbortController();
  const witness = new Witness(lane.lab, scenario, over.signal);
  const swap = new Swap(new Site(lane.lab, scenario, witness), random, providers);
  const problems: string[] = [];
  try {
    await swap.run(lane.tenantUser);
  } catch (error) {
    problems.push(`${witness.phase}: ${messageOf(error)}`);
  }
  over.abort();
  const failures = [...witness.changes, ...problems];
  return { seed, scenario: original, failures, exceptions: witness.exceptions, history: swap.history };
}

class Swap {
  readonly history: string[] = [];
  readonly #site: Site;
  readonly #random: Random;
  readonly #providers: Providers;
  #args: string[] = [];
  #provider: Product | undefined;

  constructor(site: Site, random: Random, providers: Providers) {
    this.#site = site;
    this.#random = random;
    this.#providers = providers;
  }

  /** It stops after the first phase in which something changed, since what follows would only repeat that. */
  async run(tenantUser: User): Promise<void> {
    const { witness } = this.#site;
    const phases = {
      'under Go': () => this.#serveWithGo(tenantUser),
      'in the swap': () => this.#swap(),
      'in the edits after the swap': () => this.#edit(),
      'on the way back': () => this.#goBack(),
    };
    for (const [phase, play] of Object.entries(phases)) {
      witness.phase = phase;
      await play();
      if (witness.changes.length > 0) return;
    }
  }

  async #serveWithGo(tenantUser: User): Promise<void> {
    const site = this.#site;
    const { lab, scenario } = site;
    const goGrants = scenario.loadBalancer.enableEPSController ? INFRA_GRANTS.cozystack : INFRA_GRANTS.upstream;
    const grants = [...goGrants, ...(scenario.hasChartGrants ? INFRA_GRANTS.full : [])];
    const [infraUser] = await Promise.all([lab.infra.user(grants, { groups: [] }), site.populate()]);
    const config = { loadBalancer: { ...PEER_TUNING.loadBalancer, ...scenario.loadBalancer } };
    this.#args = (await lab.prepareKubevirt({ tenantUser, infraUser, config, flags: PEER_TUNING.flags })).args;

    this.#start('go');
    if (site.hasThirdPartySlices) await site.writeThirdPartySlices();
    await this.#until(() => site.checkServedByGo());
    for (let count = this.#random.between(1, 5); count > 0; count--) {
      const edits = editsUnderGo(site, this.#random.pick(scenario.services), this.#random);
      this.history.push(`under Go, ${await this.#random.pick(edits)()}`);
    }
    await site.witness.quiet();
    await this.#until(() => site.checkServedByGo());
    site.witness.takeBaseline();
  }

  async #swap(): Promise<void> {
    const { lab, scenario, witness } = this.#site;
    await this.#provider?.stop();
    // The Go provider does not give up its Lease. A Lease short enough to wait for would be lost on a busy machine.
    await lab.tenant.releaseLeases();
    this.#start('underkube');
    await this.#until(() => {
      for (const planned of scenario.services) {
        assert.ok(readyCondition(witness.observe(planned).service), `${planned.name} has no condition`);
      }
    });
    await witness.quiet();
  }

  async #edit(): Promise<void> {
    const site = this.#site;
    for (let count = this.#random.between(1, 4); count > 0; count--) {
      const edits = harmlessEdits(site, this.#random.pick(site.scenario.services));
      this.history.push(`under underkube, ${await this.#random.pick(edits)()}`);
    }
    if (this.#random.chance(25)) {
      this.history.push('underkube restarts');
      await this.#provider?.stop();
      this.#start('underkube');
    }
    await this.#checkServing();
  }

  async #goBack(): Promise<void> {
    await this.#provider?.stop();
    this.#start('go');
    await this.#checkServing();
  }

  /** A new port on every Service shows that the provider serves, and that it has had its turn at each mirror. */
  async #checkServing(): Promise<void> {
    const site = this.#site;
    await Promise.all(site.scenario.services.map((planned) => site.addPort(planned)));
    await this.#until(() => site.checkPorts());
    await site.witness.quiet();
    this.#checkAlive();
  }

  /** Both providers get the same flags, config and credentials. */
  #start(which: keyof Providers): void {
    this.#provider = this.#site.lab.launch(this.#args, { command: this.#providers[which] });
  }

  /** Waits until `check` stops throwing, or until the seed has failed anyway. */
  async #until(check: () => void): Promise<void> {
    await eventually(() => this.#site.witness.changes.length > 0 || !this.#provider?.running || check());
    this.#checkAlive();
  }

  #checkAlive(): void {
    assert.ok(this.#provider?.running, `the provider exited:\n${this.#provider?.tail()}`);
  }
}
