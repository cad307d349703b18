import type { WorkflowSpec } from "../../core/flow/spec.js";
import type { OpenIssue } from "../../core/state/notes.js";
import type {
  CallEntry,
  ErrorEntry,
  MergeEntry,
  ModelEntry,
  RouteEntry,
  StepEntry,
  ToolEntry,
  UndoEntry,
} from "../../core/steps/recorder.js";
import type { Values } from "../../core/values/copy.js";
import { hashText } from "../../core/values/parts.js";
import type { AnswerEntry, DeadlineEntry, EventEntry, WithdrawalEntry } from "../../core/waits/entries.js";
import type { Driver } from "../storage/driver.js";
import { type AuditRange, readAudit } from "../storage/runs/audit-rows.js";

export interface StartEntry {
  kind: "start";
  workflow: string;
  input: Values;
  /** The input as it was given, for the fields that a schema transforms: a rerun parses these if the schema has changed. */
  given?: Values;
  shape: WorkflowSpec;
  rerunOf?: string;
}

/** The run went on under changed code. */
export interface DeployEntry {
  kind: "deploy";
  shape: WorkflowSpec;
}

/** From here on the run only undoes. */
export interface RollbackEntry {
  kind: "rollback";
}

export interface EndEntry {
  kind: "end";
  status: "completed" | "cancelled" | "rolled_back";
  output?: Values;
  /** One for each effect that stands, and is not on a completed run's path. */
  openIssues?: OpenIssue[];
}

export type Entry =
  | StartEntry
  | DeployEntry
  | StepEntry
  | ModelEntry
  | ToolEntry
  | MergeEntry
  | RouteEntry
  | CallEntry
  | AnswerEntry
  | DeadlineEntry
  | EventEntry
  | WithdrawalEntry
  | ErrorEntry
  | RollbackEntry
  | UndoEntry
  | EndEntry;

interface Common {
  seq: number;
  at: string;
  hash: string;
  step?: string;
  input?: Values;
  output?: Values;
  reused?: boolean;
  by?: string;
}

export type AuditEntry = Entry & Common;
export type EntryOf<Kind extends Entry["kind"]> = Extract<AuditEntry, { kind: Kind }>;

export function filterEntries<Kind extends Entry["kind"]>(entries: AuditEntry[], ...kinds: Kind[]): EntryOf<Kind>[] {
  return entries.filter((entry): entry is EntryOf<Kind> => kinds.includes(entry.kind as Kind));
}

const stored = new WeakMap<WorkflowSpec, { text: string; hash: string }>();

/** A spec is stored as one text, made once for each workflow. */
export function storedSpec(spec: WorkflowSpec): { text: string; hash: string } {
  let known = stored.get(spec);
  if (!known) {
    const text = JSON.stringify(spec);
    known = { text, hash: hashText(text) };
    stored.set(spec, known);
  }
  return known;
}

/** Without values, entries lack `input`, `output`, `refs`, `claims` and `given`, and are far quicker to read. */
export async function loadAudit(
  driver: Driver,
  thread: number,
  withValues: boolean,
  range?: AuditRange,
): Promise<AuditEntry[]> {
  const entries = (await readAudit(driver, thread, withValues, range)) as Values[];
  for (const entry of entries) if (typeof entry.shape === "string") entry.shape = JSON.parse(entry.shape);
  return entries as unknown as AuditEntry[];
}

/** The specs that a run has had, oldest first. */
export function listSpecs(entries: AuditEntry[]): WorkflowSpec[] {
  return entries.flatMap((entry) => ("shape" in entry ? [entry.shape] : []));
}
