// Whether an unfinished run can go on under changed code.
import type { LoopRecord } from "../../agents/transcript.js";
import { StepError } from "../../core/errors.js";
import { findStep, listDefinitions, type WorkflowDefinition } from "../../core/flow/definition.js";
import { formatPrefix, listLoops } from "../../core/flow/paths.js";
import type { StepStart } from "../../core/steps/undo.js";
import type { Values } from "../../core/values/copy.js";
import { filterEntries, loadAudit, storedSpec } from "../audit/entries.js";
import { Replay } from "../audit/replay.js";
import { loadLedger } from "../effects/stored-ledger.js";
import { chooseUndoCode } from "../effects/undo.js";
import type { RunRecord, RunState } from "../runs/run.js";
import { hasCheckpoints } from "../storage/checkpointer/rows.js";
import { selectProgress } from "../storage/runs/progress-rows.js";
import type { RunStore } from "../storage/runs/run-store.js";
import { loadKeptEvents } from "../storage/waits/event-rows.js";
import { loadWaits } from "../storage/waits/wait-rows.js";
import { Changed, checkInput, checkPath } from "./changed-flow.js";
import { checkKeptEvent, checkOutput, checkWait } from "./changed-waits.js";
import { findValueFault } from "./stored-values.js";

/** `replace` leaves a workflow's spec as it was. */
function hasSwappedWait(root: WorkflowDefinition): boolean {
  return listDefinitions(root).some(({ elements }) =>
    [...elements.values()].some((step) => "writes" in step && step.replaced && step.kind !== "step"),
  );
}

/** A step of another kind would drop the calls, the questions or the start that this one has saved. */
function checkBegun(definition: WorkflowDefinition, path: string, records: unknown[]): void {
  const types = (records as (StepStart | LoopRecord)[]).map(({ type }) => type);
  const was = types.includes("calls") ? "agent" : types.includes("undoable") ? "step" : undefined;
  const step = findStep(definition, path);
  if (was && step && (step.kind !== was || (was === "agent" && step.replaced)))
    throw new Changed(
      `${was === "agent" ? "the agent" : "the step"} "${path}" has begun its work, and is now another kind of step`,
    );
}

/** A past round pins no code, but a run that rolls back when it fails must still be able to undo what that round did. */
async function checkPastEffects(
  store: RunStore<RunState>,
  record: RunRecord,
  { pastRounds }: Replay,
  versions: WorkflowDefinition[],
): Promise<void> {
  if (pastRounds.size === 0) return;
  const { ledger } = await loadLedger(record, { store, versions });
  const isPast = (path: string): boolean =>
    listLoops(path).some(([loop, at]) => pastRounds.has(formatPrefix(loop, at)));
  const chosen = await chooseUndoCode(
    ledger.listToRollBack().filter(([{ step }]) => isPast(step)),
    versions,
  );
  if (chosen instanceof StepError)
    throw new Changed(`it rolls back if it fails, and this code cannot undo "${chosen.step}"`);
}

/** Why the run cannot go on under this definition, if it cannot. An undo may come from any of `versions`. */
export async function findIncompatibility(
  store: RunStore<RunState>,
  record: RunRecord,
  definition: WorkflowDefinition,
  versions: WorkflowDefinition[],
): Promise<string | undefined> {
  const [{ driver }, { thread, state, updatedAt }] = [store, record];
  if (state.shape === storedSpec(definition.spec).hash && !hasSwappedWait(definition)) return undefined;
  const waits = await loadWaits(driver, thread);
  const progress = await driver.read(() => selectProgress(driver, thread));
  const audit = await loadAudit(driver, thread, true);
  const active = [...waits.filter(({ open }) => open).map(({ step }) => step), state.error?.step ?? ""];
  const replay = new Replay(audit, active);
  const { positions } = replay.history;
  const started = await hasCheckpoints(driver, thread);
  const merged = new Set(filterEntries(audit, "merge").map(({ step, field }) => `${step}:${field}`));
  const drafts = new Map<string, Values>();
  for (const { step, output } of filterEntries(audit, "step"))
    if (positions.get(step)?.status === "draft") drafts.set(step, output);
  // An answer that the engine has acted on no longer needs its question, and a loop's calls keep theirs whatever
  // becomes of the agent's writes.
  const pending = waits.filter(({ kind, step, part }) => {
    if (kind === "conflict") return !merged.has(`${step}:${part}`);
    const { status, choice } = positions.get(step) ?? {};
    return kind !== "tool" && status !== "completed" && choice !== "done";
  });
  try {
    const needed = (started ? checkPath : checkInput)(replay, definition);
    const deploy = { definition, old: replay.spec };
    for (const [path, records] of progress)
      if (positions.get(path)?.status !== "completed") checkBegun(definition, path, records);
    for (const wait of pending) await checkWait(deploy, wait);
    for (const [path, draft] of drafts) await checkOutput(deploy, path, "review", draft);
    for (const { event } of await loadKeptEvents(driver, thread, Date.parse(updatedAt)))
      await checkKeptEvent(deploy, event);
    for (const [{ value }, { owner, field, old }] of needed) {
      const fault = await findValueFault(owner, field, value, old);
      if (fault) return fault;
    }
    if (definition.onFailure) await checkPastEffects(store, record, replay, versions);
    return undefined;
  } catch (error) {
    if (error instanceof Changed) return error.message;
    throw error;
  }
}

// Old code for old runs.

/** Newest first. */
export const listVersions = (newest: WorkflowDefinition): WorkflowDefinition[] => [newest, ...newest.previous];

/**
 * The newest of a workflow's definitions under which the run can go on. If there is none, the newest of all, as for a
 * rollback, which chooses the code of each undo by itself.
 */
export async function chooseDefinition(
  store: RunStore<RunState>,
  record: RunRecord,
  newest: WorkflowDefinition,
): Promise<WorkflowDefinition> {
  if (newest.previous.length === 0 || record.state.rollback) return newest;
  for (const definition of listVersions(newest))
    if (!(await findIncompatibility(store, record, definition, listVersions(newest)))) return definition;
  return newest;
}
