/** Says what is being done now. Only the latest is ever shown, so it can be called for each object. */
export type Progress = (doing: string) => void;

export interface Terminal {
  isTTY?: boolean;
  columns?: number;
  write(text: string): unknown;
}

const QUIET_MS = 1_000;
const ERASE_LINE = '\r\u001B[K';

/** Runs `work`, and shows its progress once it has taken a second: in place on a terminal, else a line now and then. */
export async function withProgress<T>(terminal: Terminal, work: (progress: Progress) => Promise<T>): Promise<T> {
  const started = performance.now();
  let doing = 'Connecting';
  let nextAt = QUIET_MS;
  const timer = setInterval(() => {
    const elapsed = performance.now() - started;
    if (elapsed < nextAt) return;
    const line = `${doing} (${Math.round(elapsed / 1000)} s)`;
    nextAt = elapsed + (terminal.isTTY ? 1 : 5_000);
    terminal.write(terminal.isTTY ? ERASE_LINE + line.slice(0, (terminal.columns || 80) - 1) : `${line}\n`);
  }, 200);
  try {
    return await work((text) => (doing = text));
  } finally {
    clearInterval(timer);
    if (terminal.isTTY && nextAt > QUIET_MS) terminal.write(ERASE_LINE);
  }
}
