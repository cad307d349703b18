// A rollback: whether one can begin, and how the process that owns the run carries it out.
import { StepError } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { RunAborted, type Runtime } from "../../core/steps/runtime.js";
import type { RunEffects } from "../effects/run-effects.js";
import { loadLedger } from "../effects/stored-ledger.js";
import { chooseUndoCode } from "../effects/undo.js";
import type { RunRecorder } from "../execution/recorder.js";
import type { RunStore } from "../storage/runs/run-store.js";
import type { RunRecord, RunState, RunStatus } from "./run.js";

/** A run with this state never runs forwards again. */
export function beginRollback({ status, state }: Pick<RunRecord, "status" | "state">): RunState {
  const { error, result: _, ...kept } = state;
  return { rollback: status === "failed" || state.replacedBy || state.held ? { cause: error } : {}, ...kept };
}

export interface RollbackPlan {
  /** The first step to undo. */
  next: string | undefined;
  /** Whether any of the run's effects has an undo, even one that has run. */
  hasUndos: boolean;
  /** Why none of the workflow's versions can undo one of them, if that is so. */
  obstacle: string | undefined;
}

export async function planRollback(
  store: RunStore<RunState>,
  record: RunRecord,
  versions: WorkflowDefinition[],
): Promise<RollbackPlan> {
  const { ledger } = await loadLedger(record, { store, versions });
  const effects = ledger.listToRollBack();
  const chosen = await chooseUndoCode(effects, versions);
  return {
    next: effects[0]?.[0].step,
    hasUndos: ledger.view().some(({ undoable }) => undoable),
    obstacle: chosen instanceof StepError ? chosen.message : undefined,
  };
}

/** Gives the status and the change of state with which to give the run up. */
export async function rollBack(
  runtime: Runtime & { recorder: RunRecorder; effects: RunEffects },
): Promise<[RunStatus, Partial<RunState>]> {
  try {
    await runtime.effects.undoAll(runtime);
  } catch (error) {
    if (error instanceof RunAborted) return ["queued", {}];
    if (!(error instanceof StepError)) throw error;
    return ["failed", { error: { code: error.code, step: error.step, message: error.message } }];
  }
  const openIssues = await runtime.effects.nameStanding(true);
  runtime.recorder.note({ kind: "end", status: "rolled_back", ...(openIssues.length > 0 && { openIssues }) });
  return ["rolled_back", {}];
}
