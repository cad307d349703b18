// A run as callers see it, and what is stored to make that view.

import type { StepErrorCode } from "../../core/errors.js";
import type { Labels } from "../../core/flow/labels.js";
import type { WaitKind } from "../../core/kinds.js";
import type { Decision, OpenIssue } from "../../core/state/notes.js";
import type { Values } from "../../core/values/copy.js";
import type { JsonSchema } from "../../core/values/json.js";
import type { Wait } from "../../core/waits/wait.js";
import type { Summary } from "../audit/history.js";
import type { StoredHistory } from "../audit/stored-history.js";
import { listLabels } from "../storage/runs/label-rows.js";
import { findError, type Status } from "../storage/runs/run-rows.js";
import type { StoredRun } from "../storage/runs/run-store.js";

export type RunStatus = Status;
export const ENDED: readonly RunStatus[] = ["completed", "cancelled", "rolled_back"];
export const STATUSES: readonly RunStatus[] = [
  "queued",
  "running",
  "waiting",
  "completed",
  "failed",
  "cancelled",
  "rolled_back",
];

/** An ended run never goes forwards. A failed one can. */
export function hasEnded(status: RunStatus): boolean {
  return ENDED.includes(status);
}

/** Something that a run waits for: a person, an event or a time. */
export interface Question {
  id: string;
  kind: WaitKind;
  step: string;
  question: string;
  shown: Values;
  /** What an answer must look like. */
  schema: JsonSchema;
  askedAt: string;
  /** When a sleep ends, or a deadline passes. */
  dueAt?: string;
  /** Who may answer. */
  role?: string;
  /** The subject of the events that it takes. */
  subject?: string;
  /** For an approval that needs several people: how many, and those who have accepted so far. */
  needed?: number;
  acceptedBy?: string[];
}

export interface Run<Result = Values> {
  id: string;
  workflow: string;
  tenant: string;
  createdAt: string;
  updatedAt: string;
  status: RunStatus;
  /** The newest value of each of its workflow's `labels` that has had one. */
  labels: Labels;
  /** Some agent ran its rules, not a model. */
  offline: boolean;
  /** Tokens, over all the run's replies. `cached` is part of `input`. `cost` is in US dollars, if every reply has a price. */
  usage: { input: number; output: number; cached: number; cost?: number };
  result?: Result;
  decisions: Decision[];
  openIssues: OpenIssue[];
  /** `failures` counts each step's failed attempts. `undone` is there once a rollback has begun. */
  progress: {
    completed: string[];
    running: string[];
    remaining: string[];
    failures: Record<string, number>;
    undone?: string[];
  };
  waiting: Question[];
  error?: { code: StepErrorCode; step: string; message: string };
  /** The run that this one is a rerun of. */
  rerunOf?: string;
  /** The rerun that took its place. */
  replacedBy?: string;
}

/** A step, or its undo, starting or ending. It carries no values. A step that ends with a result is on disk by then. */
export type RunEvent =
  | { type: "step_start"; runId: string; step: string; undo?: true }
  | {
      type: "step_end";
      runId: string;
      step: string;
      status: "completed" | "needs_review" | "failed" | "waiting" | "interrupted";
      durationMs?: number;
      reused?: boolean;
      undo?: true;
    };

export interface RunState extends StoredHistory {
  /** The hash of the workflow's spec when the run last went on. */
  shape: string;
  /** Hashes of the input as given and as parsed, to recognise the same `start` again. */
  input: string[];
  /** Idempotency keys come from the seed, which a rerun inherits, and from a salt for each step that must differ. */
  seed: string;
  salts: [step: string, salt: string][];
  rerun?: { id: string; thread: number; forced: string[]; keepAnswers?: boolean };
  replacedBy?: string;
  /** It belongs to the user who talks to it. `opening` is where its input holds their first message, if it does. */
  chat?: { opening?: { field: string; messageId: string } };
  /** Its replies are stored as they are written, for a listener in another process. */
  isHeard?: boolean;
  /** From a chat's stop, at this `seq`, until its user's next turn: by step, the message that was being written. */
  stopped?: { seq: number; said: Record<string, string> };
  /** The thread of `runs.compile()` that began it, and the execution of another graph's node that it belongs to. */
  turn?: { thread: string; caller?: string };
  /** What a rerun of format 10 or before knew of earlier runs' effects. */
  effects?: { runId: string; step: string; key?: string; tool?: string }[];
  /** The audit's `seq` when the run last came to rest, with every branch and item ended or waiting. */
  restedAt?: number;
  /** The audit's `seq` each time a worker has taken the run up, since it was last given up in good order. */
  takenUpAt?: number[];
  /** What format 1 stored in place of `history`. It is dropped when the run goes on. */
  summary?: unknown;
  result?: Values;
  error?: Run["error"];
  /**
   * From a failure until `resume`: what does not run, while answers, events and times take other branches on. Each is
   * the path of a node that failed, or the prefix of an item that is to start again.
   */
  held?: string[];
  /** The keys that were undone before a rerun of format 10 or before began. */
  undone?: string[];
  /** Set for good once a rollback has begun. `cause` is the error that the run had then. */
  rollback?: { cause?: Run["error"] };
}

export type RunRecord = StoredRun<RunState>;

export function toQuestion(wait: Wait): Question {
  const { id, kind, step, question, shown, schema, askedAt, dueAt, role, event, needed, acceptedBy } = wait;
  return {
    ...{ id, kind, step, question, shown, schema, askedAt: new Date(askedAt).toISOString() },
    ...(dueAt !== undefined && { dueAt: new Date(dueAt).toISOString() }),
    ...(role !== undefined && { role }),
    ...(event?.subject !== undefined && { subject: event.subject }),
    ...(needed && { needed, acceptedBy }),
  };
}

export function toRun(record: RunRecord, summary: Summary, running: string[], waits: Wait[]): Run {
  const { id, workflow, tenant, createdAt, updatedAt, status, state } = record;
  const { offline, usage, decisions, openIssues, completed, failures } = summary;
  const remaining = summary.remaining.filter((step) => !running.includes(step));
  const error = findError(status, state);
  return {
    ...{ id, workflow, tenant, createdAt, updatedAt, status, offline, usage: { ...usage, cached: usage.cached ?? 0 } },
    ...(status === "completed" && { result: state.result }),
    labels: listLabels(record.labels),
    decisions,
    openIssues,
    progress: { completed, running, remaining, failures, ...(state.rollback && { undone: summary.undone ?? [] }) },
    waiting: waits.toSorted((a, b) => Number(a.rank > b.rank) - Number(a.rank < b.rank)).map(toQuestion),
    ...(error && { error }),
    ...(state.rerun && { rerunOf: state.rerun.id }),
    ...(state.replacedBy && { replacedBy: state.replacedBy }),
  };
}

export const hasLabels = ({ labels }: Run): boolean => Object.keys(labels).length > 0;

/** Whether it is the dollars of its budget, and not the tokens, that have stopped the run. */
export function isOverCost({ error }: Run): boolean {
  return error?.code === "over_budget" && error.message.includes("the run has cost $");
}
