import { StringDecoder } from 'node:string_decoder';

/** The longest lines are watch events, and an API server takes no object over 3 MiB. */
const MAX_LINE_LENGTH = 16 * 2 ** 20;

/** Splits UTF-8 into lines, wherever its chunks were cut. */
export class LineSplitter {
  /** The text that has come since the last line feed. */
  unfinished = '';
  readonly #decoder = new StringDecoder();

  /** The lines that this chunk completes. Throws when a line grows past the limit. */
  push(chunk: Buffer): string[] {
    const lines = this.#decoder.write(chunk).split('\n');
    lines[0] = this.unfinished + lines[0];
    this.unfinished = lines.pop() ?? '';
    if (this.unfinished.length > MAX_LINE_LENGTH)
      throw new Error(`a line is longer than ${MAX_LINE_LENGTH} characters`);
    return lines;
  }
}

/** The lines of a stream that are not blank, including a last one with no line feed. */
export async function* linesOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const splitter = new LineSplitter();
  for await (const chunk of chunks) yield* splitter.push(chunk).filter((line) => line.trim());
  if (splitter.unfinished.trim()) yield splitter.unfinished;
}
