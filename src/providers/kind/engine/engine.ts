import { posix } from 'node:path';
import * as z from 'zod/mini';
import type { StringMap } from '../../../kube/objects.ts';
import { messageOf } from '../../../lib/errors.ts';
import { linesOf } from '../../../lib/lines.ts';
import { pause } from '../../../lib/time.ts';
import type { Logger } from '../../../telemetry/log.ts';
import { EngineError, isNotFound, type EngineCall, type EngineConnection, type EngineInfo } from './connection.ts';
import { parseListing, type Container, type ContainerSpec } from './containers.ts';
import { packFile, unpackFile } from './tar.ts';

const RECONNECT_MS = 1_000;
const FRAME_HEADER = 8;

/** Podman says `remove` where Docker says `destroy`. It says `cleanup` once it has freed a stopped container's addresses. */
const LIFECYCLE_ACTIONS = new Set(['start', 'die', 'destroy', 'remove', 'cleanup', 'pause', 'unpause', 'rename']);

const ContainerEvent = z.object({
  Action: z.string(),
  Actor: z.object({ ID: z.string(), Attributes: z.nullish(z.record(z.string(), z.string())) }),
});

const PullStep = z.object({
  id: z.optional(z.string()),
  status: z.optional(z.string()),
  error: z.optional(z.string()),
  errorDetail: z.optional(z.object({ message: z.optional(z.string()) })),
  progressDetail: z.nullish(z.object({ current: z.optional(z.number()), total: z.optional(z.number()) })),
});

export type PullStep = z.infer<typeof PullStep>;

/** The calls of the Docker Engine API that we use, in the form that Podman also takes. */
export class Engine {
  readonly #connection: EngineConnection;
  readonly #log: Logger;

  constructor(connection: EngineConnection, log: Logger) {
    this.#connection = connection;
    this.#log = log;
  }

  info(): Promise<EngineInfo> {
    return this.#connection.info();
  }

  /** Lists the containers that have all these labels, including stopped containers. Each label is `key` or `key=value`. */
  async containers(...labels: string[]): Promise<Container[]> {
    const query = { all: 'true', filters: JSON.stringify({ label: labels }) };
    return parseListing(await this.#json({ method: 'GET', path: '/containers/json', query }));
  }

  async container(id: string): Promise<Container | undefined> {
    const query = { all: 'true', filters: JSON.stringify({ id: [id] }) };
    return parseListing(await this.#json({ method: 'GET', path: '/containers/json', query }))[0];
  }

  async startedAt(id: string): Promise<string> {
    const details = await this.#inspect(id);
    return z.object({ State: z.object({ StartedAt: z.string() }) }).parse(details).State.StartedAt;
  }

  /** Resolves with the new container's ID. */
  async create(name: string, body: ContainerSpec): Promise<string> {
    const created = await this.#json({ method: 'POST', path: '/containers/create', query: { name }, body });
    return z.object({ Id: z.string() }).parse(created).Id;
  }

  async start(id: string): Promise<void> {
    await this.#connection.send({ method: 'POST', path: `/containers/${id}/start` });
  }

  async signal(id: string, signal: string): Promise<void> {
    await this.#connection.send({ method: 'POST', path: `/containers/${id}/kill`, query: { signal } });
  }

  /** Ends and removes a container, unless it is gone or someone else is removing it. */
  async remove(id: string): Promise<void> {
    try {
      await this.#connection.send({ method: 'DELETE', path: `/containers/${id}`, query: { force: 'true', v: 'true' } });
    } catch (error) {
      if (!isNotFound(error) && !messageOf(error).includes('already in progress')) throw error;
    }
  }

  async readFile(id: string, path: string): Promise<string> {
    const call: EngineCall = { method: 'GET', path: `/containers/${id}/archive`, query: { path } };
    return unpackFile(await this.#connection.send(call));
  }

  async writeFile(id: string, path: string, text: string): Promise<void> {
    const { dir, base } = posix.parse(path);
    const body = packFile(base, text);
    await this.#connection.send({ method: 'PUT', path: `/containers/${id}/archive`, query: { path: dir }, body });
  }

  /** Yields the lines that a container has logged. With `follow`, it also yields new lines until the container ends or that signal aborts. */
  async *logs(id: string, follow?: AbortSignal): AsyncGenerator<string> {
    const query = { stdout: 'true', stderr: 'true', follow: String(Boolean(follow)) };
    const call: EngineCall = { method: 'GET', path: `/containers/${id}/logs`, query };
    yield* linesOf(
      payloadsOf(await this.#connection.stream(follow ? { ...call, timeoutMs: 0, signal: follow } : call)),
    );
  }

  async hasImage(image: string): Promise<boolean> {
    try {
      await this.#connection.send({ method: 'GET', path: `/images/${image}/json` });
      return true;
    } catch (error) {
      if (isNotFound(error)) return false;
      throw error;
    }
  }

  /** `image` needs a tag or a digest: without one, the engine would pull every tag. */
  async *pull(image: string, signal: AbortSignal): AsyncGenerator<PullStep> {
    const call: EngineCall = { method: 'POST', path: '/images/create', query: { fromImage: image }, signal };
    for await (const line of linesOf(await this.#connection.stream(call))) {
      const step = PullStep.parse(JSON.parse(line));
      // The engine has already sent the status 200, so it reports a failure in the body.
      const failure = step.errorDetail?.message ?? step.error;
      if (failure) throw new EngineError(500, failure);
      yield step;
    }
  }

  /**
   * Until `signal` aborts, calls `changed` with the labels and `name` of each container that starts, stops or goes.
   * It calls `changed` with no argument when the event stream opens or breaks, because events may have been missed.
   */
  async watch(changed: (attributes?: StringMap) => void, signal: AbortSignal): Promise<void> {
    const query = { filters: JSON.stringify({ type: ['container'] }) };
    while (!signal.aborted) {
      let wasOpen = false;
      try {
        const events = await this.#connection.stream({ method: 'GET', path: '/events', query, timeoutMs: 0, signal });
        wasOpen = true;
        changed();
        for await (const line of linesOf(events)) {
          const { Action, Actor } = ContainerEvent.parse(JSON.parse(line));
          if (!LIFECYCLE_ACTIONS.has(Action)) continue;
          // Docker sends an event before its listings show the change. Inspecting the container blocks until they do.
          const tell = (): void => changed(Actor.Attributes ?? {});
          void this.#inspect(Actor.ID).then(tell, tell);
        }
      } catch (error) {
        if (!signal.aborted) this.#log.debug({ error: messageOf(error) }, 'cannot watch containers');
      }
      if (wasOpen && !signal.aborted) changed();
      await pause(RECONNECT_MS, signal);
    }
  }

  #inspect(id: string): Promise<unknown> {
    return this.#json({ method: 'GET', path: `/containers/${id}/json` });
  }

  async #json(call: EngineCall): Promise<unknown> {
    return JSON.parse((await this.#connection.send(call)).toString());
  }
}

/** The engine sends a container's output in frames. The last four bytes of a frame's header are the length of its payload. */
async function* payloadsOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let held = Buffer.alloc(0);
  for await (const chunk of chunks) {
    held = Buffer.concat([held, chunk]);
    while (held.length >= FRAME_HEADER && held.length >= FRAME_HEADER + held.readUInt32BE(4)) {
      const end = FRAME_HEADER + held.readUInt32BE(4);
      yield held.subarray(FRAME_HEADER, end);
      held = held.subarray(end);
    }
  }
}
