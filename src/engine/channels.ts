// What a graph holds, and how a write changes each part of it.

import { PREVIOUS_OUTPUTS } from "../core/flow/lifetimes.js";
import { type IssueChange, stillOpen } from "../core/state/notes.js";
import type { Values } from "../core/values/copy.js";

/** Channels that are Baton's own, and are left out of streams and of `getState`. */
export const HIDDEN = {
  /** Differs between runs. */
  seed: "__seed",
  /** The current round of each `repeat`. */
  rounds: "__rounds",
  /** Who wrote the fields that merge or that a round may clear. */
  writers: "__stamps",
  /** What finished branches hold for their join. */
  reports: "__reports",
  /** On a checkpointer: the outcome that won a `firstOf`, until the step of that wait has taken it. */
  won: "__won",
} as const;

/** Writing `undefined` empties any channel. */
export interface Channel {
  /** It must not throw: that would leave a thread unreadable. */
  reduce(current: unknown, write: unknown): unknown;
  /** The value before any write. */
  initial?: unknown;
}

const LAST_VALUE: Channel = { reduce: (_, write) => write };

const TABLE: Channel = { reduce: (table, write) => write && { ...(table as Values), ...(write as Values) } };

/** Each write is a list to append. */
export const LIST: Channel = {
  reduce: (list = [], write) => (write === undefined ? [] : (list as unknown[]).concat(write)),
  initial: Object.freeze([]),
};

const OPEN_ISSUES: Channel = { ...LIST, reduce: (list, write) => stillOpen(LIST.reduce(list, write) as IssueChange[]) };

export function createChannels(fields: string[], isRoot: boolean): Record<string, Channel> {
  return {
    ...Object.fromEntries(fields.map((name) => [name, LAST_VALUE])),
    decisions: LIST,
    // A subgraph keeps what it resolved, since the issue may be one of the outer graph's.
    openIssues: isRoot ? OPEN_ISSUES : LIST,
    [PREVIOUS_OUTPUTS]: LIST,
    [HIDDEN.seed]: LAST_VALUE,
    [HIDDEN.rounds]: TABLE,
    [HIDDEN.writers]: TABLE,
    [HIDDEN.reports]: LIST,
    [HIDDEN.won]: LAST_VALUE,
  };
}
