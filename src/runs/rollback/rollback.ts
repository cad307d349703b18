// Rolls back a run that this process owns. Each undo is on disk before the next begins, so any owner can go on.

import { BatonError, StepError } from "../../errors.js";
import { describeInputs, elapsedMs, runAttempts } from "../../steps/attempts.js";
import type { StepDefinition } from "../../steps/contract.js";
import { RunAborted, type Runtime, recordError } from "../../steps/runtime.js";
import { deriveUndoKey, toUndoStep } from "../../steps/undo.js";
import type { Driver } from "../../storage/driver.js";
import { saveUndoneKey } from "../../storage/undone-keys.js";
import { findDefinition, findStep, type WorkflowDefinition } from "../../workflow/definition.js";
import type { RunRecorder } from "../recorder.js";
import type { RunRecord, RunState, RunStatus } from "../run.js";
import { findUndoObstacle } from "./compatibility.js";
import { loadUndoables, type Undoable } from "./undoables.js";

type RollbackRuntime = Runtime & { recorder: RunRecorder };

/** A run with this state never runs forwards again. */
export function beginRollback({ status, state }: Pick<RunRecord, "status" | "state">): RunState {
  const { error, result: _, ...kept } = state;
  return { rollback: status === "failed" ? { cause: error } : {}, ...kept };
}

export async function checkRollback(driver: Driver, record: RunRecord, definition: WorkflowDefinition): Promise<void> {
  const obstacle = await findUndoObstacle(await loadUndoables(driver, record, definition), definition);
  if (!obstacle) return;
  const fault = "cannot be rolled back under the changed workflow";
  throw new BatonError("workflow_changed", `The run "${record.id}" ${fault}: ${obstacle.message}`);
}

async function runUndo(
  undoable: Undoable,
  definition: WorkflowDefinition,
  runtime: RollbackRuntime,
  saveKey: (key: string) => Promise<void>,
): Promise<void> {
  const { path, given, output } = undoable;
  const { recorder } = runtime;
  const step = findStep(definition, path) as StepDefinition;
  const undoes = undoable.key ?? recorder.keyFor(path, given);
  const undo = toUndoStep(step, undoes, output);
  const read = (name: string): unknown => output?.[name];
  const { sensitive, contextSchema } = findDefinition(definition, path) as WorkflowDefinition;
  const context = runtime.contexts?.get(contextSchema);
  const execution = { path, runtime: { ...runtime, context }, read, sensitive, contested: [], seed: "", isUndo: true };
  const [startedAt, began] = [new Date().toISOString(), performance.now()];
  recorder.started(path);
  try {
    const { error, metadata } = await runAttempts(undo, undo.body, execution, given);
    if (error) throw error;
    await saveKey(undoes);
    await recorder.undone({
      ...{ kind: "undo", step: path, undoes, idempotencyKey: deriveUndoKey(undoes), input: describeInputs(given) },
      ...(output && { output }),
      ...{ attempts: metadata.attempts, startedAt, durationMs: elapsedMs(began) },
    });
  } catch (error) {
    recorder.stopped(path, error instanceof StepError ? "failed" : "interrupted");
    throw error;
  }
}

/** Gives the status and the change of state with which to give the run up. */
export async function rollBack(
  driver: Driver,
  record: RunRecord,
  definition: WorkflowDefinition,
  runtime: RollbackRuntime,
): Promise<[RunStatus, Partial<RunState>]> {
  const saveKey = (key: string): Promise<void> => saveUndoneKey(driver, record.thread, record.state.seed, key);
  try {
    const undoables = await loadUndoables(driver, record, definition);
    // A rollback that a failure began has had no call to refuse.
    const obstacle = await findUndoObstacle(undoables, definition);
    if (obstacle) throw recordError(runtime, new StepError("undo_failed", obstacle.step, `Step ${obstacle.message}`));
    for (const undoable of undoables) await runUndo(undoable, definition, runtime, saveKey);
  } catch (error) {
    if (error instanceof RunAborted) return ["queued", {}];
    if (!(error instanceof StepError)) throw error;
    return ["failed", { error: { code: error.code, step: error.step, message: error.message } }];
  }
  runtime.recorder.note({ kind: "end", status: "rolled_back" });
  return ["rolled_back", {}];
}
