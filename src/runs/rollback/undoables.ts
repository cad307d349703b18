// What a run may have done to the world and has not undone, from its audit and the saved starts of its unfinished steps.

import { type AuditEntry, loadAudit } from "../../audit/entries.js";
import type { Values } from "../../serialization/copy.js";
import type { StepInputs } from "../../steps/attempts/attempts.js";
import type { ErrorEntry, StepEntry } from "../../steps/recorder.js";
import type { Driver } from "../../storage/driver.js";
import { selectProgress } from "../../storage/runs/progress-rows.js";
import { findStep, type WorkflowDefinition } from "../../workflow/definition.js";
import { qualifyName } from "../../workflow/paths.js";
import { listQualifiedSteps, type Shape, type StepShape } from "../../workflow/shape.js";
import type { RunRecord } from "../run.js";

/** The saved progress of a step with an undo. It is on disk before the step's body runs. */
export interface StepStart {
  type: "undoable";
  key: string;
  given: StepInputs;
  /** The audit's last entry at the time. */
  seq: number;
}

/** One step's work under one key. */
export interface Undoable {
  path: string;
  /** Absent if the step had no undo when it ran, and its body never asked for its key. */
  key: string | undefined;
  given: StepInputs;
  /** Absent if the step failed or was cut short. */
  output?: Values | undefined;
  /** The workflow as it was when the step ran. */
  shape: Shape;
}

type Starts = [path: string, start: StepStart][];

const stepsByName = new WeakMap<Shape, Map<string, StepShape>>();

export function findStepShape(shape: Shape, path: string): StepShape | undefined {
  if (!stepsByName.has(shape)) stepsByName.set(shape, new Map(listQualifiedSteps(shape.flow)));
  return stepsByName.get(shape)?.get(qualifyName(path));
}

function readGiven({ input = {}, refs = {} }: StepEntry | ErrorEntry): StepInputs {
  const values = Object.fromEntries(Object.entries(input).filter(([name]) => !Object.hasOwn(refs, name)));
  return { values, refs, variant: undefined };
}

/** An attempt that `maxInputTokens` stopped never reached the step's body. */
const hasBegun = ({ attempt, code }: ErrorEntry): boolean =>
  attempt !== undefined && code !== "over_budget" && code !== "undo_failed";

/** In the order in which they ended. */
function foldUndoables(audit: AuditEntry[], starts: Starts): Undoable[] {
  // A step that is tried again under its key is the same work. Under another key, after a deploy, it is more work.
  const undoables = new Map<string, Undoable>();
  const add = (undoable: Undoable): void => {
    undoables.delete(undoable.path);
    undoables.delete(undoable.key ?? undoable.path);
    undoables.set(undoable.key ?? undoable.path, undoable);
  };
  const shapes = audit.filter((entry) => "shape" in entry);
  const findShape = (seq: number): Shape => shapes.findLast((entry) => entry.seq <= seq)?.shape as Shape;
  for (const entry of audit) {
    const mayHaveActed = entry.kind === "step" ? entry.status !== "failed" : entry.kind === "error" && hasBegun(entry);
    if (!mayHaveActed) continue;
    const { step: path, idempotencyKey: key, output, seq } = entry as StepEntry & AuditEntry;
    add({ path, key, given: readGiven(entry as StepEntry), output, shape: findShape(seq) });
  }
  for (const [path, { key, given, seq }] of starts) {
    if (!undoables.has(key)) add({ path, key, given, shape: findShape(seq) });
  }
  for (const entry of audit) {
    if (entry.kind === "undo" && !undoables.delete(entry.undoes)) undoables.delete(entry.step);
  }
  return [...undoables.values()];
}

export async function loadStarts(driver: Driver, thread: number): Promise<Starts> {
  const progress = (await driver.read(() => selectProgress(driver, thread))) as Map<string, StepStart[]>;
  return [...progress].flatMap(([path, records]) =>
    records.filter(({ type }) => type === "undoable").map((start): Starts[number] => [path, start]),
  );
}

/** In the order in which to undo them. A step counts if it had an undo when it ran, or has one now. */
export function listUndoables(audit: AuditEntry[], starts: Starts, definition?: WorkflowDefinition): Undoable[] {
  const undoables = foldUndoables(audit, starts)
    .filter(({ path, shape }) => findStepShape(shape, path)?.undo || (definition && findStep(definition, path)?.undo))
    .reverse();
  return [...undoables.filter(({ output }) => !output), ...undoables.filter(({ output }) => output)];
}

export async function loadUndoables(
  driver: Driver,
  { thread }: RunRecord,
  definition?: WorkflowDefinition,
): Promise<Undoable[]> {
  const starts = await loadStarts(driver, thread);
  return listUndoables(await loadAudit(driver, thread, true), starts, definition);
}
