import type { RequestHandler, Response } from 'express';

const KIB = 1024;
/** This fits an object and its old version, at the API server's limit of 3 MiB each, and the review around them. */
const MAX_BODY_BYTES = 7 * KIB * KIB;
/** Parsing `[[[[…` takes fifty times its size in memory, so the number of values has a limit of its own. */
const MAX_VALUES = 100_000;
/** A review of up to this size, as nearly all are, is always read. Larger ones share `SHARED_BYTES`. */
const OWN_BYTES = 64 * KIB;
const SHARED_BYTES = 16 * KIB * KIB;

export function refuse(response: Response, status: number, why: string): void {
  response.status(status).type('text').send(`${why}\n`);
}

/** Parses a JSON body. `express.json` would read an oversized body to its end, and has no limit on the bodies in flight. */
export function jsonBody(): RequestHandler {
  let shared = 0;
  return (request, response, next) => {
    const tooLarge = (): void => refuse(response, 413, `the body is larger than ${MAX_BODY_BYTES} bytes`);
    if (Number(request.headers['content-length']) > MAX_BODY_BYTES) return tooLarge();
    const chunks: Buffer[] = [];
    let size = 0;
    let borrowed = 0;
    response.on('close', () => (shared -= borrowed));

    const onData = (chunk: Buffer): void => {
      chunks.push(chunk);
      size += chunk.length;
      if (size <= OWN_BYTES) return;
      borrowed += chunk.length;
      shared += chunk.length;
      if (size <= MAX_BODY_BYTES && shared <= SHARED_BYTES) return;
      request.off('data', onData).off('end', onEnd);
      chunks.length = 0;
      shared -= borrowed;
      borrowed = 0;
      if (size > MAX_BODY_BYTES) tooLarge();
      else refuse(response, 429, 'too many large bodies are being read at once');
    };
    const onEnd = (): void => {
      const body = Buffer.concat(chunks.splice(0));
      if (hasTooManyValues(body)) return refuse(response, 413, `the body has more than ${MAX_VALUES} values`);
      try {
        request.body = JSON.parse(body.toString());
      } catch {
        return refuse(response, 400, 'the body is not JSON');
      }
      next();
    };
    request.on('data', onData).on('end', onEnd);
  };
}

/** Counts the characters that can start a JSON value. It also counts those inside strings, so it may overestimate. */
function hasTooManyValues(body: Buffer): boolean {
  if (body.length <= MAX_VALUES) return false;
  let count = 0;
  for (const mark of Buffer.from('[{,')) {
    for (let at = body.indexOf(mark); at >= 0 && count <= MAX_VALUES; at = body.indexOf(mark, at + 1)) count++;
  }
  return count > MAX_VALUES;
}
