// A step that kills or freezes its process would otherwise do so to every worker in turn, for ever.

import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { loadAudit } from "../audit/entries.js";
import type { RunRepository } from "../runs/repository.js";
import { closeStartedCalls } from "../runs/repository.js";
import { planRollback } from "../runs/rollback.js";
import type { RunRecord, RunState } from "../runs/run.js";
import type { Work } from "../storage/driver.js";
import { saveFailure } from "../storage/notice-rows.js";

/** From here on a worker runs only one such run at a time, so that the others are not blamed for its crashes. */
export const SUSPECT_CRASHES = 3;
export const MOST_CRASHES = 10;

/** The state with which a worker takes a run. The attempts are cleared when the run is released in good order. */
export function recordAttempt({ state, seq }: RunRecord): RunState {
  return { ...state, takenUpAt: [...(state.takenUpAt ?? []), seq].slice(-MOST_CRASHES) };
}

/** How many workers have been lost since the run last got any further. Too few to matter count as none. */
export async function countCrashes({ connection }: RunRepository, { thread, state }: RunRecord): Promise<number> {
  const attempts = state.takenUpAt ?? [];
  if (attempts.length < SUSPECT_CRASHES) return 0;
  const entries = await loadAudit(connection.store.driver, thread, false);
  const progress =
    entries.findLast(({ kind }) => ["step", "route", "merge", "rollback", "undo"].includes(kind))?.seq ?? 0;
  return attempts.filter((seq) => seq >= progress).length;
}

export async function failForCrashes(
  records: RunRepository,
  record: RunRecord,
  { onFailure }: WorkflowDefinition,
): Promise<void> {
  const { store } = records.connection;
  const { takenUpAt: _, ...state } = record.state;
  const plan = state.rollback && (await planRollback(store, record, []));
  const step = plan?.next ?? (await records.view(record)).progress.remaining[0] ?? "";
  const next = state.rollback ? "undo is that of" : "step is";
  const message =
    `${MOST_CRASHES} workers in a row died or froze before any step of the run finished; its next ${next} "${step}". ` +
    "Look for a step that runs out of memory, ends the process or blocks it for 10 minutes, and then resume the run.";
  const error = { code: state.rollback ? "undo_failed" : "step_failed", step, message } as const;
  const entries = [{ kind: "error", ...error }];
  const delivery = (): Work<boolean> => saveFailure(record, error);
  await store.transition(
    record,
    onFailure === "rollback" && !state.rollback
      ? {
          status: "queued",
          owner: null,
          state: { ...state, rollback: { cause: error } },
          entries: [...entries, { kind: "rollback" }],
          delivery,
          dropWaits: true,
          tidy: () => closeStartedCalls(store.driver, record.thread),
        }
      : { status: "failed", owner: null, state: { ...state, error }, entries, delivery },
  );
}
