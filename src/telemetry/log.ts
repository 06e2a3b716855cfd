import { destination, pino, stdTimeFunctions, type Logger } from 'pino';

export type { Logger };

/** JSON lines on stderr, which leaves stdout to the commands that print results. */
export function createLogger(level: 'silent' | 'warn' | 'info' | 'debug' | 'trace'): Logger {
  return pino(
    { level, base: null, timestamp: stdTimeFunctions.isoTime, formatters: { level: (label) => ({ level: label }) } },
    destination(2),
  );
}
