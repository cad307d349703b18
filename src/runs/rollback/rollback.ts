// Rolls back a run that this process owns. Each undo is on disk before the next begins, so any owner can go on.

import { errorMessage, StepError } from "../../errors.js";
import { describeInputs, elapsedMs, runAttempts } from "../../steps/attempts/attempts.js";
import type { StepDefinition } from "../../steps/contract.js";
import { RunAborted, type Runtime, recordError, timestamp } from "../../steps/runtime.js";
import { deriveUndoKey, toUndoStep } from "../../steps/undo.js";
import type { Driver } from "../../storage/driver.js";
import { saveUndoneKey } from "../../storage/runs/undone-keys.js";
import { traceUndo } from "../../tracing/trace-step.js";
import { findDefinition, findStep, parseContexts, type WorkflowDefinition } from "../../workflow/definition.js";
import type { RunRecorder } from "../execution/recorder.js";
import type { RunRecord, RunState, RunStatus } from "../run.js";
import { chooseUndoCode } from "./compatibility.js";
import { loadUndoables, type Undoable } from "./undoables.js";

type RollbackRuntime = Runtime & { recorder: RunRecorder; givenContext: unknown };

/** A run with this state never runs forwards again. */
export function beginRollback({ status, state }: Pick<RunRecord, "status" | "state">): RunState {
  const { error, result: _, ...kept } = state;
  return { rollback: status === "failed" ? { cause: error } : {}, ...kept };
}

/** Each step to undo with the code to undo it, or else the error of the first that has none. */
async function planUndos(
  driver: Driver,
  record: RunRecord,
  versions: WorkflowDefinition[],
): Promise<[Undoable, WorkflowDefinition][] | StepError> {
  const plan: [Undoable, WorkflowDefinition][] = [];
  for (const undoable of await loadUndoables(driver, record, versions[0])) {
    const code = await chooseUndoCode(undoable, versions);
    if (code instanceof StepError) return code;
    plan.push([undoable, code]);
  }
  return plan;
}

/** Why none of a workflow's versions can undo one of the run's steps, if that is so. */
export async function findUndoObstacle(
  driver: Driver,
  record: RunRecord,
  versions: WorkflowDefinition[],
): Promise<string | undefined> {
  const plan = await planUndos(driver, record, versions);
  return plan instanceof StepError ? plan.message : undefined;
}

/** The call has parsed its context only for the code that it began with. */
async function findContext(path: string, code: WorkflowDefinition, runtime: RollbackRuntime): Promise<unknown> {
  const { contexts, givenContext } = runtime;
  if (contexts?.has(code.contextSchema)) return contexts.get(code.contextSchema);
  try {
    return (await parseContexts(code, givenContext)).context;
  } catch (error) {
    const message = `The undo of "${path}" cannot run under its previous code. ${errorMessage(error)}`;
    throw recordError(runtime, new StepError("undo_failed", path, message));
  }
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
  const owner = findDefinition(definition, path) as WorkflowDefinition;
  const { sensitive } = owner;
  const context = await findContext(path, owner, runtime);
  const execution = { path, runtime: { ...runtime, context }, read, sensitive, contested: [], seed: "", isUndo: true };
  const [startedAt, began] = [timestamp(runtime), performance.now()];
  recorder.started(path);
  try {
    const { attempts } = await traceUndo(step, execution, given.values, async () => {
      const { error, metadata } = await runAttempts(undo, undo.body, execution, given);
      if (error) throw error;
      return { attempts: metadata.attempts, output: {} };
    });
    await saveKey(undoes);
    await recorder.undone({
      ...{ kind: "undo", step: path, undoes, idempotencyKey: deriveUndoKey(undoes), input: describeInputs(given) },
      ...(output && { output }),
      ...{ attempts, startedAt, durationMs: elapsedMs(began) },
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
  versions: WorkflowDefinition[],
  runtime: RollbackRuntime,
): Promise<[RunStatus, Partial<RunState>]> {
  const saveKey = (key: string): Promise<void> => saveUndoneKey(driver, record.thread, record.state.seed, key);
  try {
    const plan = await planUndos(driver, record, versions);
    // A rollback that a failure began has had no call to refuse.
    if (plan instanceof StepError) throw recordError(runtime, plan);
    for (const [undoable, code] of plan) await runUndo(undoable, code, runtime, saveKey);
  } catch (error) {
    if (error instanceof RunAborted) return ["queued", {}];
    if (!(error instanceof StepError)) throw error;
    return ["failed", { error: { code: error.code, step: error.step, message: error.message } }];
  }
  runtime.recorder.note({ kind: "end", status: "rolled_back" });
  return ["rolled_back", {}];
}
