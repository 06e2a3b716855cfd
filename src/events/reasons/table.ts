export interface ReasonEntry {
  /** The type of the Event. It is Warning unless stated. */
  type?: 'Normal';
  /** The cause and its effect, in Markdown. */
  meaning: string;
  /** What the user should do, in Markdown. */
  fix: string;
}

/** Reasons by their UpperCamelCase names. */
export type ReasonTable = Record<string, ReasonEntry>;
