import * as http from 'node:http';
import * as https from 'node:https';

export interface Timeouts {
  /** The limit on the whole exchange, including the reply's body. */
  totalMs?: number;
  /** How long the server may send nothing. This suits a reply that can rightly take long. 0 means no limit. */
  silenceMs?: number;
}

const MIB = 2 ** 20;
const DEFAULT_MAX_REPLY_MIB = 64;

/**
 * Sends one request, and resolves when the reply's headers have come. The caller must then read the reply to its end.
 * A timeout that strikes after that is raised by the reply's stream.
 */
export function request(
  options: https.RequestOptions,
  body: string | Buffer | undefined,
  { totalMs, silenceMs }: Timeouts,
): Promise<http.IncomingMessage> {
  return new Promise((resolve, reject) => {
    let reply: http.IncomingMessage | undefined;
    const { request: send } = options.protocol === 'https:' ? https : http;
    const outgoing = send(silenceMs ? { ...options, timeout: silenceMs } : options, (head) => resolve((reply = head)));
    const giveUp = (ms: number): void => {
      const error = new Error(`timed out after ${ms / 1000} s`);
      closeIdleConnections(options.agent);
      // A request that has no connection yet would raise the error only once it gets one.
      reject(error);
      (reply ?? outgoing).destroy(error);
    };
    if (totalMs) {
      const timer = setTimeout(giveUp, totalMs, totalMs);
      outgoing.on('close', () => clearTimeout(timer));
    }
    if (silenceMs) outgoing.on('timeout', () => giveUp(silenceMs));
    outgoing.on('error', reject).end(body);
  });
}

/** Gives each chunk of a reply to `onChunk`. If `onChunk` throws, the connection is closed and the promise rejects. */
export function readChunks(reply: http.IncomingMessage, onChunk: (chunk: Buffer) => void): Promise<void> {
  return new Promise((resolve, reject) => {
    reply.on('error', reject).on('end', resolve);
    reply.on('data', (chunk: Buffer) => {
      try {
        if (!reply.destroyed) onChunk(chunk);
      } catch (error) {
        reject(error);
        reply.destroy();
      }
    });
  });
}

/** A reply's whole body. It is refused past `maxMiB`, so that a broken server cannot fill the process's memory. */
export async function readBody(reply: http.IncomingMessage, maxMiB = DEFAULT_MAX_REPLY_MIB): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  await readChunks(reply, (chunk) => {
    size += chunk.length;
    if (size > maxMiB * MIB) throw new Error(`the reply is larger than the limit of ${maxMiB} MiB`);
    chunks.push(chunk);
  });
  return chunks[0]?.length === size ? chunks[0] : Buffer.concat(chunks, size);
}

/** When one connection has died in silence, the idle ones have too, and each would cost a request its whole timeout. */
function closeIdleConnections(agent: https.RequestOptions['agent']): void {
  if (agent instanceof http.Agent) for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
}
