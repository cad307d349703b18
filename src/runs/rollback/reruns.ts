// What undo means to a rerun: work that was undone is gone, and work that was not must not be done twice.

import type { AuditEntry } from "../../audit/entries.js";
import type { Driver } from "../../storage/driver.js";
import { loadUndoneKeys } from "../../storage/runs/undone-keys.js";
import type { WorkflowDefinition } from "../../workflow/definition.js";
import type { Effect } from "../rerun/effects.js";
import type { RunState } from "../run.js";
import { listUndoables, loadStarts } from "./undoables.js";

export interface Standing {
  /** The earlier run's audit, without its rollback and the work that was undone. */
  audit: AuditEntry[];
  effects: Effect[];
  /** Keys that no step may have again. */
  undone: string[];
}

export function dropUndone(audit: AuditEntry[], undone: string[]): AuditEntry[] {
  const keys = new Set(undone);
  const paths = new Set(audit.flatMap((entry) => (entry.kind === "undo" ? [entry.step] : [])));
  return audit.filter((entry) => {
    if (entry.kind !== "step" && entry.kind !== "error") return entry.kind !== "undo";
    // A step that ran before it had an undo may have left no key.
    const { idempotencyKey: key } = entry as { idempotencyKey?: string };
    return key === undefined ? !paths.has(entry.step) : !keys.has(key);
  });
}

/** What still stands of an earlier run. `state` carries what the runs before that one left. */
export async function loadStanding(
  driver: Driver,
  earlier: { id: string; thread: number },
  audit: AuditEntry[],
  state: Pick<RunState, "seed" | "effects" | "undone">,
  definition?: WorkflowDefinition,
): Promise<Standing> {
  const keys = new Set([...(state.undone ?? []), ...(await loadUndoneKeys(driver, state.seed))]);
  const own = listUndoables(audit, await loadStarts(driver, earlier.thread), definition)
    .filter(({ key, output }) => key ?? output)
    .map(({ path, key }): Effect => ({ runId: earlier.id, step: path, key }));
  const effects = [...(state.effects ?? []), ...own].filter(({ key }) => key === undefined || !keys.has(key));
  return { audit: dropUndone(audit, [...keys]), effects, undone: [...keys] };
}
