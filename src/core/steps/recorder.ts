// What steps tell a durable run, and ask of it. A compiled graph has a recorder only if it keeps a journal.

import type { StepErrorCode } from "../errors.js";
import type { Claim } from "../state/field.js";
import type { Decision, OpenIssue } from "../state/notes.js";
import type { Values } from "../values/copy.js";
import type { Delegated, Handoff } from "./handoff.js";

export type Executor = "code" | "model" | "offline" | "human" | "event" | "timer";

export interface TokenUse {
  input: number;
  output: number;
  /** The part of `input` that a provider's cache served. */
  cached?: number;
  /** In US dollars. Absent unless every reply's model has a price. */
  cost?: number;
}

/** By a model's name, in US dollars for a million tokens. */
export type Prices = Record<string, { input: number; cached?: number; output: number }>;

/** What a request did not hold of its agent's conversation and loop. */
export interface LeftOut {
  /** How many of the oldest messages. */
  messages: number;
  /** How many of the oldest results in the other messages were sent as references. */
  results: number;
  /** The ids of the calls whose results were sent as a start and an end. */
  shortened: string[];
}

export interface StepEntry {
  kind: "step";
  step: string;
  input: Values;
  output: Values;
  /** `"failed"` only under `onError: "continue"`; any other failure leaves `error` entries alone. */
  status: Handoff["status"];
  reason?: string;
  decisions?: Decision[];
  openIssues?: OpenIssue[];
  resolves?: string[];
  /** What its sub-agents decided and left open, which a reuse of its result brings along. */
  delegated?: Delegated;
  confidence?: number;
  executor: Executor;
  /** Who sent the event that it took. */
  by?: string;
  attempts: number;
  startedAt: string;
  durationMs: number;
  tokens?: TokenUse;
  checkpointId: string;
  /** Absent when the result must never be reused. */
  version?: string;
  reused?: boolean;
  /** The `seq` of the entry, in the earlier run, whose result this is. */
  reusedFrom?: number;
  /** A hash of the source text that gave the result. */
  source?: string;
  /** Present when the step can have an effect, or its body asked for it. */
  idempotencyKey?: string;
  /** For an effect: a number that is higher the later it started. */
  order?: number;
  /** For a step that can have an effect: a hash of the items around it, by which a rerun knows it once it has moved. */
  item?: string;
  /** The values behind the references in `input`, and the ones that were loaded. */
  refs?: Values;
  loaded?: string[];
  /** Large inputs that the body never touched. */
  unused?: string[];
}

export interface ModelEntry {
  kind: "model";
  step: string;
  attempt: number;
  model?: string;
  /** The reply: its text, tool calls, refusal and finish reason. */
  output: Values;
  leftOut?: LeftOut;
  tokens: TokenUse;
  durationMs: number;
}

/** One start of a tool call. */
export interface ToolEntry {
  kind: "tool";
  step: string;
  attempt: number;
  tool: string;
  /** The same for each start of one call. */
  callKey?: string;
  /** The idempotency key of its step. */
  stepKey?: string;
  /** See `StepEntry`. */
  order?: number;
  item?: string;
  /** What the code said of its tool at the time. */
  readOnly?: boolean;
  undoable?: boolean;
  /** For a sub-agent: its call's part of a path, such as `research[0]`. */
  delegatedTo?: string;
  /** Who let it run, when it needed approval. */
  approvedBy?: string;
  /** All who approved it, if there were several. `approvedBy` is the last. */
  approvers?: string[];
  /** It was started, and stopped short of a result. It may have had its effect. */
  interrupted?: boolean;
  input: Values;
  /** `{ result }`, or `{ error }` when the call failed. */
  output: Values;
  tokens: TokenUse;
  durationMs: number;
}

export interface MergeEntry {
  kind: "merge";
  /** The join or `forEach` that merged. */
  step: string;
  field: string;
  strategy: string;
  claims: Claim[];
  output: Values;
  decisions?: Decision[];
  openIssues?: OpenIssue[];
}

/** A called workflow has begun. A `route` entry ends it. */
export interface CallEntry {
  kind: "call";
  step: string;
  workflow: string;
  /** By the called workflow's own fields, as it parsed them. */
  input: Values;
  /** The inputs that took their defaults, each with its schema's fingerprint. */
  defaulted: Values;
  /** For a sub-agent: the idempotency key of its agent. */
  stepKey?: string;
}

/** The way a `branch`, a `repeat`, a `forEach` or a call went. */
export interface RouteEntry {
  kind: "route";
  step: string;
  /** A branch's case; a machine's next state or `"(end)"`; `"again"` or `"done"` after a round; `"done"` after all items or a call. */
  choice: string;
  input?: Values;
  /** What a `forEach` collected, or a call or a `firstOf` wrote. */
  output?: Values;
  items?: number;
  /** For a `firstOf`: see `StepEntry`. */
  item?: string;
}

/** One failed attempt. */
export interface ErrorEntry {
  kind: "error";
  step: string;
  code: StepErrorCode;
  message: string;
  attempt?: number;
  executor?: Executor;
  idempotencyKey?: string;
  order?: number;
  item?: string;
  input?: Values;
  /** The values behind the references in `input`, for a step with an undo. */
  refs?: Values;
  startedAt?: string;
  durationMs?: number;
  /** From a handoff whose status was `"failed"`. */
  decisions?: Decision[];
  openIssues?: OpenIssue[];
  /** The items that a `forEach` past its `maxFailures` will start again. */
  restarted?: number[];
  /** The claims of a merge that failed. */
  field?: string;
  claims?: Claim[];
}

/** One finished undo. Its failed attempts are `error` entries with the code `undo_failed`. */
export interface UndoEntry {
  kind: "undo";
  step: string;
  /** The tool, if it undid a call. */
  tool?: string;
  undoes: string;
  idempotencyKey: string;
  /** A code step's, as the undo was given them. */
  input?: Values;
  output?: Values;
  attempts: number;
  startedAt: string;
  durationMs: number;
}

export type StagedEntry = StepEntry | MergeEntry | RouteEntry | CallEntry;

export interface Recorder {
  started(path: string, isUndo?: boolean): void;
  /** The step stopped short of a result. One that has a result ends when its entry is stored. */
  stopped(path: string, status: "failed" | "waiting" | "interrupted", isUndo?: boolean): void;
  /** Resolves once the undo is on disk. */
  undone(entry: UndoEntry): Promise<void>;
  /** Something that happened, whether or not its step goes on to finish. */
  note(entry: ModelEntry | ToolEntry | ErrorEntry): void;
  /** The defaults that an earlier run gave a call with the same input. */
  findDefaults(path: string, supplied: Values, defaulted: Values): Values | undefined;
  /** A number higher than any given before in this run, whatever the clock does. */
  tick(): number;
}

export interface ThrownCall {
  tool: string;
  args: Values;
  key: string;
}

export function addTokens(sum: TokenUse | undefined, more: TokenUse): TokenUse {
  const parts = sum ? [sum, more] : [more];
  const total = (key: keyof TokenUse): number => parts.reduce((all, part) => all + (part[key] ?? 0), 0);
  const priced = parts.filter(({ input, output, cost }) => input + output > 0 || cost !== undefined);
  const hasCost = priced.length > 0 && priced.every(({ cost }) => cost !== undefined);
  return {
    input: total("input"),
    output: total("output"),
    ...(parts.some(({ cached }) => cached !== undefined) && { cached: total("cached") }),
    ...(hasCost && { cost: total("cost") }),
  };
}
