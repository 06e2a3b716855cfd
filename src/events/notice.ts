import type { Reason } from './reasons/catalogue.ts';

/** Something that a user is told. It becomes an Event and, while it holds for a Service, part of that Service's condition. */
export interface Notice {
  reason: Reason;
  /** Names the cause and the fix. It holds no credential, and nothing that changes from one attempt to the next. */
  message: string;
}

/** The notices without those that repeat an earlier one's message. */
export function distinctNotices(notices: Notice[]): Notice[] {
  return notices.filter((notice, at) => notices.findIndex(({ message }) => message === notice.message) === at);
}
