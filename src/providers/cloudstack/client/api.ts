import { setMaxListeners } from 'node:events';
import * as z from 'zod/mini';
import { pause } from '../../../lib/time.ts';
import { CloudStackError, isUnknownId, statedPageLimit } from './errors.ts';
import type { Connection, Lifetime, Parameters } from './connection.ts';
import { Id, type ResourceKind } from './resources.ts';

const JOB_TIMEOUT_MS = 300_000;
const FIRST_POLL_MS = 50;
const SLOWEST_POLL_MS = 2000;

const Accepted = z.object({ jobid: Id });
const Job = z.object({ jobstatus: z.coerce.number(), jobresult: z.prefault(z.record(z.string(), z.unknown()), {}) });

/** Lists resources and runs asynchronous jobs in the configured account or project. */
export class CloudStackApi {
  readonly connection: Connection;
  readonly #lifetime: Lifetime;

  constructor(connection: Connection, lifetime: Lifetime = {}) {
    this.connection = connection;
    this.#lifetime = lifetime;
    // Every request and every wait listens to the signal, and many Services are reconciled at once.
    if (lifetime.signal) setMaxListeners(Infinity, lifetime.signal);
  }

  async call<T>(command: string, parameters: Parameters, schema: z.ZodMiniType<T>): Promise<T> {
    return parse(command, schema, await this.connection.send(command, parameters, this.#lifetime));
  }

  async *pages<T extends { id: string }>(kind: ResourceKind<T>, filter: Parameters = {}): AsyncGenerator<T[]> {
    const { connection } = this;
    const scope = { listall: true, projectid: connection.config.projectId, ...kind.parameters };
    const { pageSize: pagesize } = connection;
    const seen = new Set<string>();
    for (let page = 1; ; page++) {
      let body: Record<string, unknown>;
      try {
        body = await connection.send(kind.command, { ...scope, ...filter, page, pagesize }, this.#lifetime);
      } catch (error) {
        const limit = statedPageLimit(error);
        if (!(limit > 0 && limit < pagesize)) throw error;
        connection.pageSize = limit;
        return yield* this.pages(kind, filter);
      }
      // One command ignores paging, and pages shift under a listing, so an item can come twice.
      const items = parse(kind.command, z.array(kind.schema), body[kind.key] ?? []);
      const fresh = items.filter(({ id }) => !seen.has(id) && seen.add(id));
      yield fresh;
      const done = body.count === undefined ? items.length < pagesize : seen.size >= Number(body.count);
      if (done || fresh.length === 0) return;
    }
  }

  async list<T extends { id: string }>(kind: ResourceKind<T>, filter?: Parameters): Promise<T[]> {
    const all: T[] = [];
    for await (const page of this.pages(kind, filter)) all.push(...page);
    return all;
  }

  /** Returns undefined only when the server says that it has no such object. */
  async find<T extends { id: string }>(kind: ResourceKind<T>, id: string): Promise<T | undefined> {
    try {
      return (await this.list(kind, { id })).find((item) => item.id === id);
    } catch (error) {
      if (isUnknownId(error, id)) return undefined;
      throw error;
    }
  }

  /** Runs an asynchronous command to its end, and returns its result. */
  async run(command: string, parameters: Parameters): Promise<Record<string, unknown>> {
    const { jobid } = await this.call(command, parameters, Accepted);
    const deadline = performance.now() + JOB_TIMEOUT_MS;
    for (let wait = FIRST_POLL_MS; performance.now() < deadline; wait = Math.min(wait * 2, SLOWEST_POLL_MS)) {
      await pause(wait, this.#lifetime.signal);
      const { jobstatus, jobresult } = await this.#poll(command, jobid);
      if (jobstatus === 0) continue;
      if (jobstatus === 1 && String(jobresult.success) !== 'false') return jobresult;
      const text = typeof jobresult.errortext === 'string' ? jobresult.errortext : 'its job failed';
      const code = Number(jobresult.errorcode ?? 530);
      throw new CloudStackError(command, code, this.connection.redact(text), { inJob: true });
    }
    throw new Error(`CloudStack has not finished ${command} after ${JOB_TIMEOUT_MS / 1000} s`);
  }

  /** As `run`, for a command whose result is the object that it made or changed. */
  async write<T>(kind: ResourceKind<T>, command: string, parameters: Parameters): Promise<T> {
    return parse(command, kind.schema, Object.values(await this.run(command, parameters))[0]);
  }

  /** A refused poll is not thrown as a CloudStackError, because callers would take it for a refusal of the running command. */
  async #poll(command: string, jobid: string): Promise<z.output<typeof Job>> {
    try {
      return await this.call('queryAsyncJobResult', { jobid }, Job);
    } catch (error) {
      if (!(error instanceof CloudStackError)) throw error;
      throw new Error(`the outcome of ${command} is unknown. ${error.message}`, { cause: error });
    }
  }
}

function parse<T>(command: string, schema: z.ZodMiniType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const field = result.error.issues[0]?.path.findLast((part) => typeof part === 'string') ?? 'result';
  throw new Error(`CloudStack's reply to ${command} has no usable ${field}`);
}
